"""The constants of a profile that a fit may move, and how a fitted profile is written."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from npubench.calibration.subject import Subject
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel
from npubench.simulator.profile import Profile

_RATES = "core.macs_per_cycle"
_RATE_DOUBT = 0.3
_DIGITS = 3
_ROUNDING = 0.01  # between two constants that are each rounded to those digits


class Knob(NamedTuple):
    """Constants that one factor scales. A doubt is the standard deviation of its logarithm."""

    constants: tuple[str, ...]
    doubt: float


CLOCK = Knob(("clock_mhz",), 0.25)  # the rates that follow the clock move with it
_DISPATCH = "firmware.dispatch_us", "firmware.batched_dispatch_us"
_BANDWIDTH = "dram.one_way_gbps", "dram.both_ways_gbps"

# How far the published figures may be off for every device alike, since their parts are alike.
SHARED_KNOBS = (
    Knob(("shim.run_ns",), 0.3),
    Knob(("shim.page_ns",), 0.7),
    Knob(("dram.run_ns",), 0.7),
    Knob(("dram.channel_gbps",), 0.3),
    Knob(("dram.page_ns",), 0.5),
    Knob(("core.accumulated_bytes_per_cycle",), 0.3),
)
# How far one device may be from that.
DEVICE_KNOBS = (
    Knob(_DISPATCH, 0.08),  # measured directly
    Knob(("firmware.batched_dispatch_us",), 0.15),
    Knob(("firmware.patch_ns",), 0.7),
    Knob(("firmware.token_ns",), 0.3),
    Knob(("shim.port_gbps",), 0.2),
    Knob(("shim.page_ns",), 0.2),
    Knob(_BANDWIDTH, 0.1),  # measured directly
    Knob(("dram.channel_gbps",), 0.3),
    Knob(("dram.page_ns",), 0.2),
)
# How far one machine may be from others with the same device: in its software and its memory.
MACHINE_KNOBS = (
    Knob(_DISPATCH, 0.25),
    Knob(_BANDWIDTH, 0.1),
    Knob(("dram.channel_gbps",), 0.3),
    Knob(("shim.page_ns", "dram.page_ns"), 0.25),
)


def rate_knobs(subjects: Iterable[Subject]) -> list[Knob]:
    """One for each kernel and type whose rate these subjects take from the profile."""
    names = {
        f"{_RATES}.{subject.keys['kernel']}.{subject.keys['dtype']}"
        for subject in subjects
        if subject.keys.get("kernel_repeats") and not subject.conditions.macs_per_cycle
    }
    return [Knob((name,), _RATE_DOUBT) for name in sorted(names)]


def value_of(profile: Profile, constant: str) -> float:
    value: Any = profile
    if constant.startswith(_RATES):
        *_, kernel, dtype = constant.split(".")
        value = profile.core.rate(Kernel(kernel), DType(dtype))
    else:
        for name in constant.split("."):
            value = getattr(value, name)
    return float(value)


def with_values(profile: Profile, values: Mapping[str, float]) -> Profile:
    table = profile.model_dump()
    for constant, value in values.items():
        *sections, name = constant.split(".")
        place = table
        for section in sections:
            place = place.setdefault(section, {})
        place[name] = value
    return Profile.model_validate(table)


def rounded(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}")


def profile_text(profile: Profile, base: Profile, sources: Mapping[str, str], source: str) -> str:
    """Lists what differs from `base`. `source` is said of each constant not in `sources`."""
    at_its_clock = base.at_clock(profile.clock_mhz).model_dump(mode="json", exclude={"processors"})
    inherited = dict(_flat(at_its_clock), clock_mhz=base.clock_mhz, ratio_error=None)
    lines = [f'extends = "{base.name}"']
    listed = [
        (*constant.rpartition(".")[::2], value, sources.get(constant, source))
        for constant, value in _flat(profile.model_dump(mode="json", exclude={"name"}))
        if not _is_alike(value, inherited.get(constant, []))
    ]
    listed.sort(key=lambda entry: entry[0] != "")
    for section, entries in groupby(listed, key=lambda entry: entry[0]):
        lines += ["", f"[{section}]"] if section else []
        for _, name, value, origin in entries:
            is_number = isinstance(value, int | float)
            lines.append(
                f"{name} = {value:g} # {origin}" if is_number else f"{name} = {json.dumps(value)}"
            )
    return "\n".join(lines) + "\n"


def _is_alike(value: Any, other: Any) -> bool:
    if isinstance(value, float) and isinstance(other, float):
        return math.isclose(value, other, rel_tol=_ROUNDING)
    return bool(value == other)


def _flat(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
