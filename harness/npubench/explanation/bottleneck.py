"""What bounds a case, found by running it again with each resource a little faster and slower.

If a resource that is 1% faster saves 0.6% of the time, then 60% of the time is spent waiting for
it. Unlike the time for which each is busy, these shares add up to the whole.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from npubench.npu.channels import Channel
from npubench.npu.device import Kind, Tile
from npubench.simulator.machine import Launch, Machine
from npubench.simulator.profile import Profile

# Each resource's sections of a profile. A shim's port is part of the way to DRAM, and the rate of
# one of its channels is that of a stream.
SECTIONS = {
    "control code": ("firmware",),
    "DRAM": ("dram", "shim"),
    "streams": ("dma", "shim.channel_gbps"),
    "cores": ("core",),
}
_NUDGE = 0.04
# A profile's constants end in their units.
_DURATIONS = ("_ns", "_cycles")
_RATES = ("_gbps", "_per_cycle")


@dataclass(frozen=True)
class Bottleneck:
    """Shares of `launch.latency_us`. `busy` is that of the busiest unit of each resource."""

    launch: Launch
    dispatch: float
    shares: dict[str, float]
    busy: dict[str, float]

    @property
    def all_shares(self) -> dict[str, float]:
        return {**self.shares, "dispatch": self.dispatch}

    @property
    def bound(self) -> str:
        return max(self.all_shares, key=self.all_shares.__getitem__)


def find_bottleneck(machine: Machine, sizes: Sequence[int], timeline: bool) -> Bottleneck:
    profile, time = machine.profile, partial(machine.time_under, machine.interpret(sizes))
    launch = time(profile, timeline)
    dispatch = profile.firmware.dispatch_us / launch.latency_us
    effects = {}
    for resource, sections in SECTIONS.items():
        slower, faster = (time(stretched(profile, sections, 1 + x)) for x in (_NUDGE, -_NUDGE))
        effects[resource] = max(slower.latency_us - faster.latency_us, 0.0)
    total = sum(effects.values()) or 1.0
    shares = {resource: (1 - dispatch) * effect / total for resource, effect in effects.items()}
    channels = {agent: ns for agent, ns in launch.busy_ns.items() if isinstance(agent, Channel)}
    of_cores = [ns for channel, ns in channels.items() if channel.tile.kind is Kind.CORE]
    busiest = {
        "control code": launch.busy_ns.get("control code", 0),
        "DRAM": launch.dram_busy_ns,
        "streams": max(of_cores or channels.values(), default=0),
        "cores": max((ns for a, ns in launch.busy_ns.items() if isinstance(a, Tile)), default=0),
    }
    busy = {resource: min(ns / 1000 / launch.latency_us, 1.0) for resource, ns in busiest.items()}
    return Bottleneck(launch, dispatch, shares, busy)


def stretched(profile: Profile, sections: Iterable[str], factor: float) -> Profile:
    """The profile in which these sections' work takes `factor` times as long."""

    def scale(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: scale(name, inner) for key, inner in value.items()}
        if name.endswith(_DURATIONS):
            return value * factor
        return value / factor if name.endswith(_RATES) else value

    constants = profile.model_dump()
    named_apart = {part for parts in SECTIONS.values() for part in parts if "." in part}
    for part in sections:
        section, _, only = part.partition(".")
        table = constants[section]
        names = [only] if only else [n for n in table if f"{section}.{n}" not in named_apart]
        table |= {name: scale(name, table[name]) for name in names}
    return Profile.model_validate(constants)
