"""`linalg.pack` as a copy between two patterns with the same sizes."""

from collections.abc import Sequence

from npubench.compiler.errors import IllegalError
from npubench.compiler.pattern import Pattern, dense


def pack_patterns(
    plain: Pattern,
    inner_tiles: Sequence[int],
    inner_dims_pos: Sequence[int],
    outer_dims_perm: Sequence[int],
) -> tuple[Pattern, Pattern]:
    """The plain and the packed end, both in the packed tensor's order.

    Any one permutation of both ends' dimensions pairs the same addresses.
    """
    outer = list(plain.dims)
    inner = []
    for position, tile in zip(inner_dims_pos, inner_tiles, strict=True):
        size, stride = plain.dims[position]
        if size % tile:
            raise IllegalError(
                f"inner tile {tile} does not divide dimension {position} of size {size}, and a "
                f"DMA-only pack adds no padding: pad that dimension to {size + -size % tile}"
            )
        outer[position] = size // tile, stride * tile
        inner.append((tile, stride))
    dims = (*(outer[d] for d in outer_dims_perm or range(len(outer))), *inner)
    return Pattern(plain.base, dims), Pattern(0, dense(size for size, _ in dims))
