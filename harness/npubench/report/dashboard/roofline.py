"""Where matmuls stand against the limits of the timing model."""

from collections.abc import Sequence
from math import prod
from typing import Any

from npubench.analysis.ranking import Record
from npubench.npu.device import DEVICES
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel
from npubench.simulator.profile import default_profile


def intensity(row: Record) -> float | None:
    """Operations for each byte of DRAM traffic, or without a count of that, of the tensors."""
    if not (row["gops"] and row["latency_us"]) or row["kernel_repeats"] not in (None, 1):
        return None
    if traffic := (row["bytes_read"] or 0) + (row["bytes_written"] or 0):
        return float(row["gops"] * row["latency_us"] * 1000 / traffic)
    return row["gops"] / row["gb_per_s"] if row["gb_per_s"] else None


def roofs(rows: Sequence[Record]) -> list[dict[str, Any]]:
    """For each device, kernel and type in use: its largest grid's rate, and DRAM's."""
    cores: dict[tuple[str, str, str], int] = {}
    for row in rows:
        if (
            intensity(row)
            and row["grid"]
            and row["device"] in DEVICES
            and row["kernel"] in [*Kernel]
        ):
            key = row["device"], row["kernel"], row["dtype"]
            cores[key] = max(cores.get(key, 0), prod(map(int, row["grid"].split("x"))))
    found = []
    for (device, kernel, dtype), number in cores.items():
        profile = default_profile(device)
        if macs := profile.core.rate(Kernel(kernel), DType(dtype)):
            found.append(
                {
                    "device": device,
                    "name": f"{number} cores, {kernel} {dtype}",
                    "gops": 2 * macs * number * profile.clock_mhz / 1000,
                    "gb_per_s": profile.dram.both_ways_gbps,
                }
            )
    return found
