"""The native kernels' cycles, and our designs beside mlir-aie's, all on the simulator.

The comparison needs NPUBENCH_PUBLIC_BINARIES, as tests/toolchains/test_public_binaries.py does.
"""

import json
import os
from collections.abc import Iterator
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import npubench

# Device, input type and kernel; the multiplications a cycle of the instruction that it uses.
PEAKS = {
    ("npu1", "bf16", "native"): 128,
    ("npu1", "i8", "native"): 256,
    ("npu1", "i16", "native"): 64,
    ("npu1", "i32", "native"): None,
    ("npu4", "bf16", "native_bfp16"): 512,
    ("npu4", "bf16", "native"): 64,
    ("npu4", "i8", "native"): 512,
    ("npu4", "i16", "native"): 128,
    ("npu4", "i32", "native"): None,
}
TYPES = {"int8": "i8", "int16": "i16", "int32": "i32"}


def row_of(**keys: object) -> Any:
    with TemporaryDirectory() as scratch:
        row = npubench.run({"workload": [keys]}, backend="sim", results=scratch).iloc[0]
    if row.status != "ok":
        raise SystemExit(f"{row.workload}: {row.status}: {row.detail}")
    return row


def kernel_lines() -> Iterator[str]:
    yield "| Device | `dtype` | `kernel` | Block (MxNxK) | Cycles | Products a cycle | Of peak |"
    yield "|---|---|---|---|---|---|---|"
    for (device, dtype, kernel), peak in PEAKS.items():
        tile = {"shape": "64x64x64", "tile": "64x64x64", "grid": "1x1"}
        row = row_of(device=device, dtype=dtype, kernel=kernel, **tile)
        rate = 64**3 / row.kernel_cycles
        share = f"{rate / peak:.0%}" if peak else ""
        figures = f"{row.block} | {row.kernel_cycles:,} | {rate:.0f} | {share}"
        yield f"| {device} | {dtype} | `{kernel}` | {figures} |"


def comparison_lines(folder: Path) -> Iterator[str]:
    yield "| Matmul | Cores | Kernel cycles, ours / theirs | Modelled latency, ours / theirs |"
    yield "|---|---|---|---|"
    for pair in json.loads((folder / "public-binaries.json").read_text())["pairs"]:
        computes, cores = pair["computes"], pair["enabled_cores"]
        if computes["kind"] != "matmul" or computes["N"] == 1:
            continue
        m, k, n = computes["tile_mkn"]
        same = {
            "shape": "x".join(str(computes[size]) for size in "MNK"),
            "dtype": TYPES[computes["dtype_in"]],
            "out_dtype": TYPES[computes["dtype_out"]],
        }
        files = {
            key: str(folder / pair["id"] / Path(pair[key]["path"]).name)
            for key in ("xclbin", "insts")
        }
        theirs = row_of(**same, **files)
        grid = f"{min(cores, 4)}x{max(cores // 4, 1)}"
        ours = row_of(**same, device=pair["device"], grid=grid)
        # Cycles compare only for one tile. Each design is timed with its own.
        on_their_tile = row_of(**same, device=pair["device"], grid=grid, tile=f"{m}x{n}x{k}")
        assert prod(map(int, ours.grid.split("x"))) == cores
        cycles = f"{on_their_tile.kernel_cycles:,} / {theirs.kernel_cycles:,}"
        cycles += f" = {on_their_tile.kernel_cycles / theirs.kernel_cycles:.2f}"
        title = f"{same['dtype']} {same['shape']} on {pair['device']}"
        yield f"| {title} | {cores} | {cycles} | {ours.latency_us / theirs.latency_us:.2f} |"


if __name__ == "__main__":
    print(*kernel_lines(), sep="\n")
    if public := os.environ.get("NPUBENCH_PUBLIC_BINARIES"):
        print("", *comparison_lines(Path(public)), sep="\n")
