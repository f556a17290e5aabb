"""Chooses the pieces in which a pack, unpack or copy passes through L2."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

from npubench.compiler.descriptors import RING_BDS, descriptors_for, fits
from npubench.compiler.errors import IllegalError
from npubench.compiler.options import Options, Side
from npubench.compiler.pack.regions import Region, regions_of
from npubench.compiler.padding import padding_fields
from npubench.compiler.passes.l2_layout import (
    XOR_ROW_BYTES,
    check_xor_row,
    laid_out,
    lay_out_pattern,
)
from npubench.compiler.passes.transposition import choose_order, permuted
from npubench.compiler.pattern import divisors
from npubench.compiler.program import Buffer
from npubench.npu.device import DEVICES, WORD, Kind
from npubench.workloads.operations import Pack

_PIECES_PER_COLUMN = 4  # so that reading one overlaps writing another
_SMALLEST_PIECE = 2 << 10  # bytes
_LARGEST_PIECE = 64 << 10


@dataclass(frozen=True)
class PackPlan:
    """Regions after the first are ragged edges, or the rest of an axis with no useful divisor."""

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
        plan = self.plan
        largest, *others = regions_of(plan.pack, pads=not plan.unpacks)
        if len(others) > plan.columns:
            raise IllegalError(f"its ragged edges need a column each, {len(others)} in all")
        edges = [self._grown(edge, sharers=2) for edge in others]
        whole = self._grown(largest, sharers=2 if edges else 1)
        is_cut_well = 4 * prod(whole.piece) > self.budget or prod(whole.counts) <= plan.columns
        if is_cut_well or len(edges) == plan.columns:
            return whole, *edges
        options = [(whole,), *self._with_remainder(whole)]
        best = min(options, key=lambda parts: len(parts) * sum(prod(p.counts) for p in parts))
        return *best, *edges

    def _with_remainder(self, whole: Region) -> Iterator[tuple[Region, ...]]:
        """For each axis, a main region whose size has good divisors, and the remainder."""
        for index, (axis, extent) in enumerate(zip(whole.axes, whole.piece, strict=True)):
            room = min(axis.size, extent * self.budget // prod(whole.piece))
            rest = axis.size % (1 << room.bit_length() - 1)
            if extent < axis.size and rest:
                main = axis.size - rest
                before, after = whole.axes[:index], whole.axes[index + 1 :]
                first, second = (
                    self._grown(whole._replace(axes=(*before, axis._replace(size=size), *after)), 2)
                    for size in (main, rest)
                )
                yield (
                    first,
                    second._replace(
                        plain_base=whole.plain_base + main * axis.plain,
                        packed_base=whole.packed_base + main * axis.packed,
                    ),
                )

    def _grown(self, region: Region, sharers: int) -> Region:
        axes, row_bytes = region.axes, WORD
        if self.plan.asked.l2_layout == "xor":
            check_xor_row(axes[-1].size * self.element_bytes)
            row_bytes = XOR_ROW_BYTES
        piece = (*(1 for _ in axes[1:]), row_bytes // self.element_bytes)
        # A piece is whole from its first padded axis inwards.
        padded = next((index for index, axis in enumerate(axes) if axis.zeros), len(axes))
        region = region._replace(piece=(*piece[:padded], *(axis.size for axis in axes[padded:])))
        if region.zeros:
            padding_fields(region.zeros, self.element_bytes)  # names the limit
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
            if region.zeros:
                padding_fields(region.zeros, size)
            laps = [lay_out_pattern(pattern, buffer, layout) for pattern in in_l2]
        except IllegalError:
            return False
        bds = max(sum(len(descriptors_for(p, size, Kind.MEM)) for p in lap) for lap in laps)
        copies, room = sharers * plan.depth, DEVICES[plan.asked.device].l2_bytes
        return copies * bds <= RING_BDS and copies * buffer.footprint * size <= room
