"""A pack's index space as boxes: the whole tiles, and those that the tensor fills only in part."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from npubench.compiler.descriptors import to_words
from npubench.compiler.pattern import Pattern, dense, pack_patterns
from npubench.compiler.program import Zeros
from npubench.workloads.operations import Pack, Shape


class Axis(NamedTuple):
    """An index of the copy, with its stride in each tensor."""

    size: int
    plain: int
    packed: int
    zeros: int = 0  # that follow it in the packed tensor


class Region(NamedTuple):
    """A box of the index space, cut into equal pieces. Axes are in the packed tensor's order."""

    axes: tuple[Axis, ...]
    piece: Shape
    plain_base: int = 0
    packed_base: int = 0

    @property
    def counts(self) -> Shape:
        return tuple(axis.size // size for axis, size in zip(self.axes, self.piece, strict=True))

    @property
    def plain(self) -> Pattern:
        strides = (axis.plain for axis in self.axes)
        return Pattern(self.plain_base, tuple(zip(self.piece, strides, strict=True)))

    @property
    def packed(self) -> Pattern:
        strides = (axis.packed for axis in self.axes)
        return Pattern(self.packed_base, tuple(zip(self._padded, strides, strict=True)))

    @property
    def zeros(self) -> Zeros | None:
        return None if self._padded == self.piece else Zeros(self.piece, self._padded)

    @property
    def _padded(self) -> Shape:
        return tuple(size + axis.zeros for axis, size in zip(self.axes, self.piece, strict=True))

    @property
    def in_l2(self) -> Pattern:
        """L2 holds a piece packed, and without its zeros."""
        return Pattern(0, dense(self.piece))


def regions_of(pack: Pack, pads: bool) -> list[Region]:
    """The largest first, and not yet cut. Unless it `pads`, the rest of a tile is passed over."""
    rank, order = len(pack.shape), pack.outer_dims_perm or range(len(pack.shape))
    strides = (stride for _, stride in dense(pack.shape))
    whole = Pattern(0, tuple(zip(pack.padded_shape, strides, strict=True)))
    plain, packed = pack_patterns(
        whole, pack.inner_tiles, pack.inner_dims_pos, pack.outer_dims_perm
    )
    tiled = [Axis(*dim, step) for dim, (_, step) in zip(plain.dims, packed.dims, strict=True)]
    tiles = dict(zip(pack.inner_dims_pos, pack.inner_tiles, strict=True))
    regions = []
    for parts in product(*(_parts(pack.shape[d], tile) for d, tile in tiles.items())):
        axes, plain_base, packed_base = list(tiled), 0, 0
        for inner, (d, (first, count, filled)) in enumerate(zip(tiles, parts, strict=True), rank):
            outer = order.index(d)
            axes[outer] = axes[outer]._replace(size=count)
            axes[inner] = axes[inner]._replace(size=filled, zeros=pads * (tiles[d] - filled))
            plain_base += first * axes[outer].plain
            packed_base += first * axes[outer].packed
        region = Region(tuple(axes), tuple(axis.size for axis in axes), plain_base, packed_base)
        for pattern in (region.plain, region.packed):
            to_words(pattern, pack.dtype.bytes)  # names the rule, if no DMA can do this
        fused = _fused(axes)
        regions.append(region._replace(axes=fused, piece=tuple(axis.size for axis in fused)))
    return sorted(regions, key=lambda region: -region.packed.length)


def _parts(size: int, tile: int) -> Iterator[tuple[int, int, int]]:
    """The first tile, the number of tiles, and how much of each the tensor fills."""
    whole, rest = divmod(size, tile)
    if whole:
        yield 0, whole, tile
    if rest:
        yield whole, 1, rest


def _fused(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    """Without unit axes, and with neighbours fused where both tensors keep them together."""
    fused: list[Axis] = []
    for axis in (axis for axis in axes if axis.size + axis.zeros > 1):
        continuing = axis.size * axis.plain, axis.size * axis.packed, 0
        if fused and fused[-1][1:] == continuing:
            axis = axis._replace(size=axis.size * fused.pop().size)
        fused.append(axis)
    return tuple(fused) or (Axis(1, 1, 1),)
