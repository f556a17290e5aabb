"""Spreads the pieces of a pack, unpack or copy over the columns. No core takes part."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import prod
from typing import NamedTuple

from npubench.compiler.errors import IllegalError
from npubench.compiler.options import Options
from npubench.compiler.pack.pieces import PackPlan, plan_pack
from npubench.compiler.pack.regions import Region
from npubench.compiler.program import Buffer, Connection, End, Node, Program, Tiled, Transfer, nest
from npubench.npu.device import MEM_ROW, SHIM_ROW, Kind, Tile
from npubench.workloads.operations import Pack, Shape
from npubench.workloads.storage import plain_buffers


def tile_pack(pack: Pack, asked: Options, unpacks: bool = False) -> Iterator[Tiled]:
    """The NPU deals with ragged edges where it can, and otherwise the host."""
    if pack.padded_shape == pack.shape:
        yield _tiled(plan_pack(pack, asked, unpacks))
        return
    try:
        if not unpacks:
            _check_zeros_serve(pack, asked)
        yield _tiled(plan_pack(pack, asked, unpacks))
        reason = "its ragged edges do not fit a memory tile"
    except IllegalError as refusal:
        reason = str(refusal)
    whole = _tiled(plan_pack(replace(pack, shape=pack.padded_shape), asked, unpacks))
    work = "cuts the padding off the output" if unpacks else "pads the input"
    note = f"the host {work}, which is not timed: {reason}"
    yield whole._replace(buffers=pack.padded_by_host(), note=note)


def _check_zeros_serve(pack: Pack, asked: Options) -> None:
    if pack.padding_bits:
        raise IllegalError("a memory tile is used to pad only with zeros")
    if asked.l2_layout != "linear":
        raise IllegalError("a memory tile is used to pad only with l2_layout = linear")


def _tiled(plan: PackPlan) -> Tiled:
    lanes, asked = list(_lanes(plan)), plan.asked
    used = 1 + max(lane.column for lane in lanes)
    options = replace(asked, columns=asked.columns or used, depth_ab=plan.depth)
    return Tiled(_program(plan, lanes), options, plain_buffers(plan.pack), plan.pack.shape)


class _Lane(NamedTuple):
    """One shim channel in, one out, and an L2 buffer between them."""

    column: int
    channel: int
    region: Region
    share: range  # of the region's pieces
    sharers: int

    @property
    def name(self) -> str:
        return f"{('main', 'rest')[self.channel]}{self.column}"


def _lanes(plan: PackPlan) -> Iterator[_Lane]:
    """The first region has channel 0 of every column. The others share out the channels 1."""
    for channel, regions in enumerate((plan.regions[:1], plan.regions[1:])):
        column = 0
        for index, region in enumerate(regions):
            pieces = prod(region.counts)
            sharers = min(pieces, (plan.columns - column) // (len(regions) - index))
            for share in shares(pieces, sharers):
                yield _Lane(column, channel, region, share, sharers)
                column += 1


def _program(plan: PackPlan, lanes: Iterable[_Lane]) -> Program:
    buffers = {
        name: Buffer(Kind.SHIM, prod(shape), dtype.bytes, argument)
        for argument, (name, (shape, dtype)) in enumerate(
            zip(("input", "output"), plan.pack.tensors, strict=True)
        )
    }
    connections = {}
    body: list[Node] = []
    for lane in lanes:
        l2, shim = f"{lane.name}.l2", (Tile(lane.column, SHIM_ROW),)
        buffers[l2] = plan.l2_buffer(lane.region)._replace(fills=len(lane.share))
        mem = End(l2, (Tile(lane.column, MEM_ROW),))
        connections[f"{lane.name}.fill"] = Connection(
            "copy" if plan.unpacks else "pack", End("input", shim, lane.channel), mem
        )
        connections[f"{lane.name}.drain"] = Connection(
            "unpack" if plan.unpacks else "copy",
            mem._replace(zeros=lane.region.zeros),
            End("output", shim, lane.channel),
        )
        body += _transfers(lane, plan.unpacks)
    return Program(buffers, connections, tuple(body))


def _transfers(lane: _Lane, unpack: bool) -> Iterator[Node]:
    region, share, columns = lane.region, lane.share, lane.sharers
    fill, drain = f"{lane.name}.fill", f"{lane.name}.drain"
    rings = (
        Transfer(fill, "target", region.in_l2, circular=True),
        Transfer(drain, "source", region.in_l2, circular=True),
    )
    yield from nest([("piece", share)], rings)
    counts = region.counts
    # With an axis that the columns divide outermost, every share is a single box.
    outermost = next((axis for axis, count in enumerate(counts) if count % columns == 0), 0)
    order = [axis for axis, count in enumerate(counts) if count > 1]
    order.sort(key=lambda axis: axis != outermost)
    source, target = (
        (pattern, tuple((f"i{axis}", prod(pattern.dims[axis])) for axis in order))
        for pattern in ((region.packed, region.plain) if unpack else (region.plain, region.packed))
    )
    transfers = Transfer(fill, "source", *source), Transfer(drain, "target", *target)
    for box in boxes(share.start, share.stop, tuple(counts[axis] for axis in order)):
        yield from nest(zip((f"i{axis}" for axis in order), box, strict=True), transfers)


def shares(pieces: int, columns: int) -> list[range]:
    return [range(pieces * c // columns, pieces * (c + 1) // columns) for c in range(columns)]


def boxes(start: int, stop: int, counts: Shape) -> Iterator[tuple[range, ...]]:
    """A range of row-major positions, as loop nests: a ragged head, whole rows, a ragged tail."""
    if not counts:
        yield ()
        return
    row = prod(counts[1:])
    while start < stop:
        index, offset = divmod(start, row)
        if offset == 0 and stop - start >= row:
            yield range(index, stop // row), *map(range, counts[1:])
            start = stop // row * row
        else:
            end = min(row, stop - index * row)
            for inner in boxes(offset, end, counts[1:]):
                yield range(index, index + 1), *inner
            start = index * row + end
