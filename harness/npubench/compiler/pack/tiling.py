"""Spreads the pieces of a pack, unpack or copy over the columns. No core takes part."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

from npubench.compiler.options import Options
from npubench.compiler.pack.pieces import PackPlan, Region, plan_pack
from npubench.compiler.program import Buffer, Connection, End, Node, Program, Tiled, Transfer, nest
from npubench.npu.device import MEM_ROW, SHIM_ROW, Kind, Tile
from npubench.workloads.operations import Pack, Shape
from npubench.workloads.storage import Storage


def tile_pack(pack: Pack, asked: Options, unpacks: bool = False) -> Iterator[Tiled]:
    """There is only one way, since the pieces are cut to fit."""
    plan = plan_pack(pack, asked, unpacks)
    used = min(plan.columns, max(prod(region.counts) for region in plan.regions))
    options = replace(asked, columns=asked.columns or used, depth_ab=plan.depth)
    shapes = (*pack.input_shapes, pack.output_shape)
    buffers = tuple(Storage(pack.dtype, shape, shape) for shape in shapes)
    yield Tiled(_program(plan), options, buffers, pack.shape)


def _program(plan: PackPlan) -> Program:
    """Each region has a lane in each column: one shim channel in, one out, and an L2 buffer."""
    pack = plan.pack
    buffers = {
        name: Buffer(Kind.SHIM, prod(pack.shape), pack.dtype.bytes, argument)
        for argument, name in enumerate(("input", "output"))
    }
    connections = {}
    body: list[Node] = []
    for channel, region in enumerate(plan.regions):
        pieces = prod(region.counts)
        columns = min(plan.columns, pieces)
        for column, share in enumerate(shares(pieces, columns)):
            lane = f"{('main', 'rest')[channel]}{column}"
            buffers[f"{lane}.l2"] = plan.l2_buffer(region)._replace(fills=len(share))
            mem, shim = End(f"{lane}.l2", (Tile(column, MEM_ROW),)), (Tile(column, SHIM_ROW),)
            connections[f"{lane}.fill"] = Connection(
                "copy" if plan.unpacks else "pack", End("input", shim, channel), mem
            )
            connections[f"{lane}.drain"] = Connection(
                "unpack" if plan.unpacks else "copy", mem, End("output", shim, channel)
            )
            body += _lane(lane, region, share, columns, unpack=plan.unpacks)
    return Program(buffers, connections, tuple(body))


def _lane(lane: str, region: Region, share: range, columns: int, unpack: bool) -> Iterator[Node]:
    fill, drain = f"{lane}.fill", f"{lane}.drain"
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
