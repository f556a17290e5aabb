"""The constants of a profile that a fit may move, and how a fitted profile is written."""

import json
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


class Knob(NamedTuple):
    """Constants that one factor scales. A doubt is the standard deviation of its logarithm."""

    constants: tuple[str, ...]
    doubt: float


CLOCK = Knob(("clock_mhz",), 0.25)
_DISPATCH = "firmware.dispatch_us", "firmware.batched_dispatch_us"
_BANDWIDTH = "dram.one_way_gbps", "dram.both_ways_gbps"

# How far a device may be from the published figures.
DEVICE_KNOBS = (
    *(Knob((constant,), 0.3) for constant in _DISPATCH),
    Knob(("firmware.patch_ns",), 1.0),
    Knob(("firmware.wait_ns", "firmware.token_ns"), 0.5),
    Knob(("shim.port_gbps",), 0.3),
    Knob(("shim.run_ns",), 0.3),
    Knob(("shim.page_ns",), 0.7),
    Knob(_BANDWIDTH, 0.1),  # measured directly
    Knob(("dram.run_ns",), 0.7),
    Knob(("dram.aliasing_penalty",), 0.7),
    Knob(("dram.page_ns",), 0.5),
    Knob(("core.accumulated_bytes_per_cycle",), 0.3),
)
# How far one machine may be from others with the same device.
MACHINE_KNOBS = (
    Knob(_DISPATCH, 0.2),
    Knob(("shim.run_ns",), 0.25),
    Knob(_BANDWIDTH, 0.25),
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
    inherited = dict(_flat(base.model_dump(mode="json", exclude={"processors"})))
    lines = [f'extends = "{base.name}"']
    listed = [
        (*constant.rpartition(".")[::2], value, sources.get(constant, source))
        for constant, value in _flat(profile.model_dump(mode="json", exclude={"name"}))
        if value not in (inherited.get(constant), [])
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


def _flat(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
