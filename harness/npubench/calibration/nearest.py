"""Compiles the design nearest to one that our compiler cannot express, and says what differs.

This is for predicting other people's designs. A sweep never changes a strategy.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from itertools import combinations
from math import prod

from npubench.compiler.errors import IllegalError
from npubench.compiler.matmul.plan import round_up
from npubench.compiler.options import Options
from npubench.compiler.pipeline import Design, compile_design
from npubench.matrix.keys import as_text, cells
from npubench.npu.device import CORE_ROWS, DEVICES
from npubench.npu.kernels import block_shape
from npubench.workloads.operations import Matmul, Operation

_MOST_TRIPS = 10**8  # of all cores together: a few minutes of simulation


def compile_nearest(operation: Operation, asked: Options) -> tuple[Design, list[str]]:
    """Raises the first IllegalError if nothing near is legal."""
    if not isinstance(operation, Matmul):
        return compile_design(operation, asked), []
    options = _in_whole_units(operation, asked)
    try:
        design, reason = compile_design(operation, options), ""
    except IllegalError as refusal:
        design, reason = _with_concessions(operation, options, refusal), f" ({refusal})"
    trips = prod(design.padded_shape) // prod(design.options.tile or ())
    if trips > _MOST_TRIPS:
        raise IllegalError(f"{trips:,} tile products would take too long to simulate")
    changes = ", ".join(_differences(asked, design.options))
    return design, [f"nearest design: {changes}{reason}"] if changes else []


def _in_whole_units(matmul: Matmul, asked: Options) -> Options:
    """A grid that the device has, a tile of whole blocks, and an L2 block of whole tiles."""
    grid = asked.grid and (
        min(asked.grid[0], CORE_ROWS),
        min(asked.grid[1], DEVICES[asked.device].columns),
    )
    if asked.tile is None:
        return replace(asked, grid=grid)
    m, n, k = map(round_up, asked.tile, block_shape(asked.device, matmul.dtype))
    rows, columns = grid or (1, 1)
    l2_m = _whole(asked.l2_m, rows * m, matmul.m)
    l2_n = _whole(asked.l2_n, columns * n, matmul.n)
    l2_k = _whole(asked.l2_k, k, matmul.k)
    return replace(asked, grid=grid, tile=(m, n, k), l2_m=l2_m, l2_n=l2_n, l2_k=l2_k)


def _whole(extent: int | None, unit: int, size: int) -> int | None:
    return extent and min(max(1, round(extent / unit)) * unit, round_up(size, unit))


def _with_concessions(matmul: Matmul, options: Options, refusal: IllegalError) -> Design:
    """As few as will do, and of those the mildest."""
    tried = {options}
    for count in range(1, len(_CONCESSIONS) + 1):
        for chosen in combinations(_CONCESSIONS, count):
            candidate = options
            for concede in chosen:
                candidate = _in_whole_units(matmul, concede(candidate))
            if candidate not in tried:
                tried.add(candidate)
                with suppress(IllegalError):
                    return compile_design(matmul, candidate)
    raise refusal


def _halve_tile(axis: str, options: Options) -> Options:
    """DRAM is read as before, since the L2 block stays."""
    if options.tile is None:
        return options
    sizes = zip("mnk", options.tile, strict=True)
    m, n, k = (-(-size // 2) if name == axis else size for name, size in sizes)
    return replace(options, tile=(m, n, k))


_CONCESSIONS: tuple[Callable[[Options], Options], ...] = (
    partial(_halve_tile, "k"),
    lambda options: replace(options, depth_c=1),
    lambda options: replace(options, l2_k=None),
    lambda options: replace(options, depth_ab=1),
    lambda options: replace(options, l2_m=None),
    lambda options: replace(options, l2_n=None),
    partial(_halve_tile, "m"),
    partial(_halve_tile, "n"),
)


def _differences(asked: Options, built: Options) -> Iterator[str]:
    for name in (field.name for field in fields(Options)):
        wanted, got = getattr(asked, name), getattr(built, name)
        if wanted is not None and wanted != got:
            new, old = (as_text(cells({name: value})[name]) for value in (got, wanted))
            yield f"{name} {new} for {old}"
