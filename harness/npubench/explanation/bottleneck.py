"""What bounds a case, found by running it again with each resource a little faster and slower.

If a resource that is 1% faster saves 0.6% of the time, then 60% of the time is spent waiting for
it. Unlike the time for which each is busy, these shares add up to the whole.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from npubench.npu.device import Kind
from npubench.simulator.engine.state import CONTROL, FIRST_CORE, channel_of
from npubench.simulator.machine import Launch
from npubench.simulator.profile import Profile

# Each resource's sections of a profile. A shim's port is part of the way to DRAM.
SECTIONS = {
    "control code": ("firmware",),
    "DRAM": ("dram", "shim"),
    "streams": ("dma",),
    "cores": ("core",),
}
_NUDGE = 0.04
# A profile's constants end in their units.
_DURATIONS = ("_ns", "_cycles")
_RATES = ("_gbps", "_per_cycle")


@dataclass(frozen=True)
class Bounds:
    """Shares of `launch.latency_us`. `busy` is that of the busiest unit of each resource."""

    launch: Launch
    dispatch: float
    shares: dict[str, float]
    busy: dict[str, float]

    @property
    def bound(self) -> str:
        return max(self.shares, key=self.shares.__getitem__)


def find_bounds(time: Callable[[Profile], Launch], profile: Profile) -> Bounds:
    launch = time(profile)
    dispatch = profile.firmware.dispatch_us / launch.latency_us
    effects = {}
    for resource, sections in SECTIONS.items():
        slower, faster = (time(stretched(profile, sections, 1 + x)) for x in (_NUDGE, -_NUDGE))
        effects[resource] = max(slower.latency_us - faster.latency_us, 0.0)
    total = sum(effects.values()) or 1.0
    shares = {resource: (1 - dispatch) * effect / total for resource, effect in effects.items()}
    busy_ns = launch.busy_ns
    on_chip = [
        a for a in np.flatnonzero(busy_ns[:FIRST_CORE]) if channel_of(int(a)).tile.kind is Kind.CORE
    ]
    busiest = {
        "control code": busy_ns[CONTROL],
        "DRAM": launch.dram_busy_ns,
        "streams": busy_ns[on_chip or slice(FIRST_CORE)].max(),
        "cores": busy_ns[FIRST_CORE:CONTROL].max(),
    }
    busy = {resource: min(ns / 1000 / launch.latency_us, 1.0) for resource, ns in busiest.items()}
    return Bounds(launch, dispatch, shares, busy)


def stretched(profile: Profile, sections: Iterable[str], factor: float) -> Profile:
    """The profile in which these sections' work takes `factor` times as long."""

    def scale(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: scale(name, inner) for key, inner in value.items()}
        if name.endswith(_DURATIONS):
            return value * factor
        return value / factor if name.endswith(_RATES) else value

    constants = profile.model_dump()
    for section in sections:
        constants[section] = {name: scale(name, v) for name, v in constants[section].items()}
    return Profile.model_validate(constants)
