"""Say which tiles of an output are wrong, and in which way."""

import numpy as np
from numpy.typing import NDArray

from npubench.workloads.operations import Computation, Dispatch, Matmul, Pack, Shape

Mask = NDArray[np.bool_]

_TILES_NAMED = 3  # of each kind
_UNKNOWN_MATMUL_TILE = (32, 32)
_UNTILED_RUN = 1024  # elements of a row that count as one tile of a copy


def describe_tiles(
    operation: Computation,
    output_tile: tuple[int, int] | None,
    *,
    wrong: Mask,
    unwritten: Mask,
    stale: Mask | None,
) -> str:
    """Such as `1 of 4 tiles. 1 stale: tile (0, 1) at rows 0-31, columns 32-63`."""
    tile = _tile_shape(operation, output_tile)
    failed = _any_in_tile(wrong, tile)
    kinds = {
        "never written": ~_any_in_tile(~unwritten, tile),
        "partly written": ~_any_in_tile(wrong & ~unwritten, tile),
    }
    if stale is not None:
        kinds["stale (from the launch before)"] = ~_any_in_tile(wrong & ~stale, tile)
    kinds["with wrong values"] = failed

    sentences = [f"{np.count_nonzero(failed):,} of {failed.size:,} tiles"]
    for kind, matches in kinds.items():
        found = np.flatnonzero(failed & matches)
        failed = failed & ~matches
        if found.size:
            first = np.transpose(np.unravel_index(found[:_TILES_NAMED], failed.shape)).tolist()
            names = [_name(operation, tile, index) for index in first]
            if found.size > _TILES_NAMED:
                names.append(f"and {found.size - _TILES_NAMED:,} more")
            sentences.append(f"{found.size:,} {kind}: {'; '.join(names)}")
    return ". ".join(sentences)


def _tile_shape(operation: Computation, output_tile: tuple[int, int] | None) -> Shape:
    """The extent of a tile along each axis of the output."""
    rank = len(operation.output_shape)
    inner: Shape
    if isinstance(operation, Matmul):
        inner = output_tile or _UNKNOWN_MATMUL_TILE
    elif isinstance(operation, Dispatch):
        inner = _UNKNOWN_MATMUL_TILE[-rank:]
    elif not operation.inner_tiles:
        inner = (_UNTILED_RUN,)
    elif operation.op == "pack":
        inner = operation.inner_tiles
    else:
        tiles = dict(zip(operation.inner_dims_pos, operation.inner_tiles, strict=True))
        inner = tuple(tiles.get(dim, 1) for dim in range(rank))
    return (1,) * (rank - len(inner)) + inner


def _any_in_tile(mask: Mask, tile: Shape) -> Mask:
    for axis, extent in reversed(list(enumerate(tile))):
        if extent > 1:
            mask = np.logical_or.reduceat(mask, np.arange(0, mask.shape[axis], extent), axis=axis)
    return mask


def _name(operation: Computation, tile: Shape, index: list[int]) -> str:
    ranges = []
    for position, extent, size in zip(index, tile, operation.output_shape, strict=True):
        first, last = position * extent, min((position + 1) * extent, size) - 1
        ranges.append(str(first) if first == last else f"{first}-{last}")
    if isinstance(operation, Matmul):
        axes = ("batch", "rows", "columns")[-len(ranges) :]
        place = ", ".join(f"{axis} {span}" for axis, span in zip(axes, ranges, strict=True))
    else:
        place = f"[{', '.join(ranges)}]"
        if isinstance(operation, Pack) and operation.op == "pack" and operation.inner_tiles:
            index = index[: len(operation.shape)]
    return f"tile ({', '.join(map(str, index))}) at {place}"
