"""Tiles the user's own pattern: its inner part is one L2 fill, and its outer part is loops."""

from collections.abc import Iterator
from dataclasses import replace

from npubench.compiler.descriptors import to_words
from npubench.compiler.errors import IllegalError
from npubench.compiler.options import Options
from npubench.compiler.pack.tiling import boxes, shares
from npubench.compiler.pattern import Dims, Pattern, dense, divisors, fold, separate, volume
from npubench.compiler.program import Buffer, Connection, End, Node, Program, Tiled, Transfer, nest
from npubench.npu.device import DEVICES, MEM_ROW, SHIM_ROW, WORD, Kind, Tile
from npubench.workloads.operations import PatternTransfer
from npubench.workloads.places import address_order, may_overlap
from npubench.workloads.storage import plain_buffers

MAX_FILLS = 1 << 20

_LARGEST_FILL = 64 << 10  # bytes
_SMALL_FILL = 1 << 10  # below this, a memory tile's locks and BDs set the pace


def tile_transfer(transfer: PatternTransfer, asked: Options) -> Iterator[Tiled]:
    """One column unless more are asked for, since the question is what one DMA costs."""
    device, columns = DEVICES[asked.device], asked.columns or 1
    if columns > device.columns:
        raise IllegalError(f"columns = {columns}, and {device.name} has {device.columns}")
    if columns > 1 and transfer.direction == "write" and may_overlap(transfer.pattern.dims):
        raise IllegalError("this write may overlap itself, so several columns would race")
    size = transfer.dtype.bytes
    to_words(Pattern(transfer.pattern.base, transfer.pattern.dims), size)  # names the rule
    fill = transfer.l2_pattern.length if transfer.l2_pattern else _fill(transfer, asked)
    if (separated := separate(fold(transfer.pattern.dims), fill)) is None:
        raise IllegalError(
            f"a fill of {fill} elements must be the pattern's inner dimensions, "
            "or those and a divisor of the next"
        )
    if (fills := volume(separated[0])) > MAX_FILLS:
        raise IllegalError(
            f"the pattern takes {fills:,} fills of {fill * size} bytes, "
            f"over the limit of {MAX_FILLS:,}"
        )
    is_slow = fills > columns and fill * size < _SMALL_FILL and not transfer.l2_pattern
    note = f"its sizes allow L2 fills of only {fill * size} bytes" if is_slow else ""
    for depth in [asked.depth_ab] if asked.depth_ab else [2, 1]:
        program = _program(transfer, *separated, min(columns, fills), depth)
        options = replace(asked, columns=columns, depth_ab=depth)
        yield Tiled(program, options, plain_buffers(transfer), transfer.shape, note=note)


def _fill(transfer: PatternTransfer, asked: Options) -> int:
    """The most elements within 64 KiB and a column's share, or a larger fill if that is tiny."""
    size, sizes, inner = transfer.dtype.bytes, [], 1
    for extent, _ in reversed(fold(transfer.pattern.dims)):
        sizes += [inner * part for part in divisors(extent) if inner * part * size % WORD == 0]
        inner *= extent
    share = transfer.pattern.length // (asked.columns or 1)
    room = DEVICES[asked.device].l2_bytes // (asked.depth_ab or 2) // size
    usual = [n for n in sizes if n <= min(share, _LARGEST_FILL // size)]
    fill = max(usual, default=WORD // size)
    if fill * size < _SMALL_FILL:
        return min((n for n in sizes if fill < n <= min(share, room)), default=fill)
    return fill


def _program(
    transfer: PatternTransfer, outer: Dims, inner: Dims, columns: int, depth: int
) -> Program:
    size, fill = transfer.dtype.bytes, volume(inner)
    linear = as_given = in_order = Pattern(0, ((fill, 1),))
    if given := transfer.l2_pattern:
        as_given = Pattern(given.base, given.dims)
        in_order = Pattern(
            given.base, tuple(given.dims[axis] for axis in address_order(given.dims))
        )
    counts = tuple(count for count, _ in outer)
    variables = [f"i{axis}" for axis in range(len(outer))]
    own_steps = tuple(zip(variables, (stride for _, stride in outer), strict=True))
    dense_steps = tuple(zip(variables, (fill * step for _, step in dense(counts)), strict=True))
    legs = [
        (Pattern(transfer.pattern.base, inner), own_steps, as_given),
        (linear, dense_steps, in_order),
    ]
    (read, read_steps, into_l2), (write, write_steps, out_of_l2) = (
        legs if transfer.direction == "read" else legs[::-1]
    )
    buffers = {
        name: Buffer(Kind.SHIM, transfer.tensor_bytes[argument] // size, size, argument)
        for argument, name in enumerate(("input", "output"))
    }
    connections = {}
    body: list[Node] = []
    for column, share in enumerate(shares(volume(outer), columns)):
        l2, filling, draining = (f"main{column}.{part}" for part in ("l2", "fill", "drain"))
        elements = given.extent if given else fill
        buffers[l2] = Buffer(Kind.MEM, elements, size, fills=len(share), depth=depth)
        mem, shim = End(l2, (Tile(column, MEM_ROW),)), (Tile(column, SHIM_ROW),)
        connections[filling] = Connection(None, End("input", shim, 0), mem)
        connections[draining] = Connection(None, mem, End("output", shim, 0))
        rings = (
            Transfer(filling, "target", into_l2, circular=True),
            Transfer(draining, "source", out_of_l2, circular=True),
        )
        body += nest([("fill", share)], rings)
        in_dram = (
            Transfer(filling, "source", read, read_steps),
            Transfer(draining, "target", write, write_steps),
        )
        for box in boxes(share.start, share.stop, counts):
            body += nest(zip(variables, box, strict=True), in_dram)
    return Program(buffers, connections, tuple(body))
