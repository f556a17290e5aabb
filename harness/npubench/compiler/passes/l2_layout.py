"""`l2_layout`: spreads the rows of L2 tiles over the banks, by a wider pitch or by a swizzle."""

from dataclasses import replace
from functools import lru_cache
from itertools import islice

from npubench.compiler.descriptors import LIMITS, RING_BDS
from npubench.compiler.errors import IllegalError, VerificationError
from npubench.compiler.pattern import Dims, Pattern, fold, separate
from npubench.compiler.program import ROLES, Buffer, Program
from npubench.compiler.swizzle import Swizzle, chain, swizzle_for
from npubench.npu.device import L2_BANK_WIDTH, Kind

XOR_ROW_BYTES = 2 * L2_BANK_WIDTH  # the shortest row with a pair to swap, and the cheapest in BDs


def lay_out_l2(program: Program, layout: str) -> Program:
    """The swizzle is for buffers that are filled from DRAM: a join has too few BDs for it."""
    fillers = {c.target.buffer: c.source.buffer for c in program.connections.values()}
    changed = {
        name: laid_out(buffer, layout)
        for name, buffer in program.buffers.items()
        if buffer.kind is Kind.MEM
        and (layout != "xor" or program.buffers[fillers[name]].kind is Kind.SHIM)
    }
    connections = dict(program.connections)
    for name in connections:
        for role in ROLES:
            end = connections[name].end(role)
            if end.buffer in changed:
                lap = lay_out_pattern(end.lap[0], changed[end.buffer], layout)
                connections[name] = connections[name].with_lap(role, lap)
    return replace(program, buffers={**program.buffers, **changed}, connections=connections)


def laid_out(buffer: Buffer, layout: str) -> Buffer:
    if layout == "padded":
        return buffer._replace(row_padding=L2_BANK_WIDTH // buffer.element_bytes)
    return buffer


def lay_out_pattern(pattern: Pattern, buffer: Buffer, layout: str) -> tuple[Pattern, ...]:
    """The patterns that visit the same elements, in the same order, once they have moved."""
    if layout == "padded":
        return (_padded(pattern, buffer.row, buffer.row + buffer.row_padding),)
    if layout == "xor":
        return _swizzled(pattern, pair_swap(buffer.row, buffer.element_bytes))
    return (pattern,)


def _padded(pattern: Pattern, row: int, pitch: int) -> Pattern:
    dims: Dims = ()
    for size, stride in pattern.dims:
        parts = ((size, stride),)
        if 0 < stride < row < size * stride:
            across_rows = separate(parts, row // stride)
            if across_rows is None:
                raise VerificationError(f"{pattern} does not keep to rows of {row}")
            dims += tuple((n, s // row * pitch) for n, s in across_rows[0]) + across_rows[1]
        else:
            dims += ((size, stride // row * pitch + stride % row),)
    return Pattern(pattern.base // row * pitch + pattern.base % row, fold(dims))


def pair_swap(row: int, element_bytes: int) -> Swizzle:
    """The swizzle of one bit: odd rows swap neighbouring groups of a bank's width."""
    swizzle = swizzle_for(row, 8 * element_bytes, XOR_ROW_BYTES, 8 * L2_BANK_WIDTH, most_bits=1)
    if swizzle is None or not swizzle.mask:
        raise IllegalError(
            f"l2_layout = xor swaps pairs of {L2_BANK_WIDTH}-byte groups, "
            f"and a tile row of {row * element_bytes} bytes holds no pair"
        )
    return swizzle


@lru_cache(maxsize=256)
def _swizzled(pattern: Pattern, swizzle: Swizzle) -> tuple[Pattern, ...]:
    patterns = chain(swizzle.stored(pattern.addresses()), LIMITS[Kind.MEM].dimensions)
    ring = tuple(islice(patterns, RING_BDS + 1))
    if len(ring) > RING_BDS:
        raise IllegalError(
            f"l2_layout = xor needs more than a memory-tile channel's {RING_BDS} BDs "
            f"for {pattern} over rows of {swizzle.columns} elements"
        )
    return ring
