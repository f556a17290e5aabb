"""Chooses the pieces in which a pack, unpack or copy passes through L2."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

from npubench.compiler.descriptors import RING_BDS, descriptors_for, fits, to_words
from npubench.compiler.errors import IllegalError
from npubench.compiler.options import Options, Side
from npubench.compiler.passes.l2_layout import (
    XOR_ROW_BYTES,
    check_xor_row,
    laid_out,
    lay_out_pattern,
)
from npubench.compiler.passes.transposition import choose_order, permuted
from npubench.compiler.pattern import Pattern, dense, divisors, pack_patterns
from npubench.compiler.program import Buffer
from npubench.npu.device import DEVICES, WORD, Kind
from npubench.workloads.operations import Pack, Shape

_PIECES_PER_COLUMN = 4  # so that reading one overlaps writing another
_SMALLEST_PIECE = 2 << 10  # bytes
_LARGEST_PIECE = 64 << 10


class Axis(NamedTuple):
    """An index of the copy, with its stride in each tensor."""

    size: int
    plain: int
    packed: int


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
        return Pattern(self.packed_base, tuple(zip(self.piece, strides, strict=True)))

    @property
    def in_l2(self) -> Pattern:
        """L2 holds a piece packed."""
        return Pattern(0, dense(self.piece))


@dataclass(frozen=True)
class PackPlan:
    """A second region takes what is left over when an axis has no useful divisor."""

    pack: Pack
    asked: Options
    unpacks: bool  # the packed tensor is the input
    columns: int
    depth: int
    regions: tuple[Region, ...] = ()

    def l2_buffer(self, region: Region) -> Buffer:
        elements, size = prod(region.piece), self.pack.dtype.bytes
        return Buffer(Kind.MEM, elements, size, depth=self.depth, row=region.piece[-1])


def plan_pack(pack: Pack, asked: Options, unpacks: bool) -> PackPlan:
    device = DEVICES[asked.device]
    if asked.columns and asked.columns > device.columns:
        raise IllegalError(f"columns = {asked.columns}, and {device.name} has {device.columns}")
    plan = PackPlan(pack, asked, unpacks, asked.columns or device.columns, asked.depth_ab or 2)
    return replace(plan, regions=_Cutter(plan).regions())


def _axes(pack: Pack) -> tuple[Axis, ...]:
    """Without unit axes, and with neighbours fused where both tensors keep them together."""
    whole = Pattern(0, dense(pack.shape))
    plain, packed = pack_patterns(
        whole, pack.inner_tiles, pack.inner_dims_pos, pack.outer_dims_perm
    )
    to_words(plain, pack.dtype.bytes)  # names the rule, if no DMA can do this
    axes: list[Axis] = []
    for (size, in_plain), (_, in_packed) in zip(plain.dims, packed.dims, strict=True):
        if size > 1:
            if axes and axes[-1].plain == size * in_plain:
                size *= axes.pop().size
            axes.append(Axis(size, in_plain, in_packed))
    return tuple(axes) or (Axis(1, 1, 1),)


class _Cutter:
    """Grows a piece until it is large enough, or until some end would need a second BD."""

    def __init__(self, plan: PackPlan):
        self.plan = plan
        pack, asked = plan.pack, plan.asked
        self.element_bytes = pack.dtype.bytes
        self.side: Side = asked.unpack_transpose if plan.unpacks else asked.pack_transpose
        share = prod(pack.shape) * self.element_bytes // (plan.columns * _PIECES_PER_COLUMN)
        self.budget = min(max(share, _SMALLEST_PIECE), _LARGEST_PIECE) // self.element_bytes

    def regions(self) -> tuple[Region, ...]:
        whole = self._grown(_axes(self.plan.pack), sharers=1)
        if 4 * prod(whole.piece) > self.budget or prod(whole.counts) <= self.plan.columns:
            return (whole,)
        options = [(whole,), *self._ragged(whole)]
        return min(options, key=lambda parts: len(parts) * sum(prod(p.counts) for p in parts))

    def _ragged(self, whole: Region) -> Iterator[tuple[Region, ...]]:
        """For each axis, a main region whose size has good divisors, and the remainder."""
        for index, (axis, extent) in enumerate(zip(whole.axes, whole.piece, strict=True)):
            room = min(axis.size, extent * self.budget // prod(whole.piece))
            rest = axis.size % (1 << room.bit_length() - 1)
            if extent < axis.size and rest:
                main = axis.size - rest
                before, after = whole.axes[:index], whole.axes[index + 1 :]
                first, second = (
                    self._grown((*before, axis._replace(size=size), *after), sharers=2)
                    for size in (main, rest)
                )
                yield (
                    first,
                    second._replace(plain_base=main * axis.plain, packed_base=main * axis.packed),
                )

    def _grown(self, axes: tuple[Axis, ...], sharers: int) -> Region:
        row_bytes = WORD
        if self.plan.asked.l2_layout == "xor":
            check_xor_row(axes[-1].size * self.element_bytes)
            row_bytes = XOR_ROW_BYTES
        region = Region(axes, (*(1 for _ in axes[1:]), row_bytes // self.element_bytes))
        while True:
            steps = (larger for larger in self._larger(region) if self._fits(larger, sharers))
            if (larger := next(steps, None)) is None:
                return region
            region = larger

    def _larger(self, region: Region) -> Iterator[Region]:
        """Larger pieces, first those that lengthen the shorter of the two tensors' DRAM runs."""
        runs = []
        for pattern in (region.packed, region.plain):
            run = 1
            for index in sorted(range(len(region.axes)), key=lambda i: pattern.dims[i][1]):
                run *= region.piece[index]
                if region.piece[index] < region.axes[index].size:
                    runs.append((run, index))
                    run = self.budget  # the run ends here: later axes only add volume
        for index in dict.fromkeys(index for _, index in sorted(runs, key=lambda run: run[0])):
            extent = region.piece[index]
            room = extent * self.budget // prod(region.piece)
            sizes = [size for size in divisors(region.axes[index].size) if extent < size <= room]
            for size in sorted(sizes, key=lambda size: (size < 2 * extent, abs(size - 2 * extent))):
                piece = (*region.piece[:index], size, *region.piece[index + 1 :])
                yield region._replace(piece=piece)

    def _fits(self, region: Region, sharers: int) -> bool:
        """`sharers` regions have their buffers and BDs in one memory tile."""
        plan, size = self.plan, self.element_bytes
        layout = plan.asked.l2_layout
        ends = [(region.plain, Kind.SHIM), (region.in_l2, Kind.MEM)]
        source, target = ends[::-1] if plan.unpacks else ends
        order = choose_order(self.side, source, target, size)
        in_host = permuted(region.plain, order), region.packed
        if not all(fits(pattern, size, Kind.SHIM) for pattern in in_host):
            return False
        buffer = laid_out(plan.l2_buffer(region), layout)
        in_l2 = permuted(region.in_l2, order), region.in_l2
        if layout != "xor" and not fits(in_l2[0], size, Kind.MEM):
            return False
        try:
            laps = [lay_out_pattern(pattern, buffer, layout) for pattern in in_l2]
        except IllegalError:
            return False
        bds = max(sum(len(descriptors_for(p, size, Kind.MEM)) for p in lap) for lap in laps)
        copies, room = sharers * plan.depth, DEVICES[plan.asked.device].l2_bytes
        return copies * bds <= RING_BDS and copies * buffer.footprint * size <= room
