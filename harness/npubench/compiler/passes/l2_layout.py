"""`l2_layout`: spreads the rows of L2 tiles over the banks, by a wider pitch or by a swizzle."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from npubench.compiler.descriptors import LIMITS, RING_BDS
from npubench.compiler.errors import IllegalError, VerificationError
from npubench.compiler.pattern import Dims, Pattern, fold, separate, volume
from npubench.compiler.program import ROLES, Buffer, Program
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
        return _swizzled(pattern, buffer.row, buffer.element_bytes)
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


def check_xor_row(row_bytes: int) -> None:
    if row_bytes % XOR_ROW_BYTES:
        raise IllegalError(
            f"l2_layout = xor swaps pairs of {L2_BANK_WIDTH}-byte groups, "
            f"and a tile row of {row_bytes} bytes is not made of whole pairs"
        )


@lru_cache(maxsize=256)
def _swizzled(pattern: Pattern, row: int, element_bytes: int) -> tuple[Pattern, ...]:
    """Odd rows swap neighbouring groups of a bank's width."""
    check_xor_row(row * element_bytes)
    addresses = pattern.addresses()
    stored = addresses ^ addresses // row % 2 * (L2_BANK_WIDTH // element_bytes)
    patterns = chain(stored, LIMITS[Kind.MEM].dimensions)
    ring = tuple(islice(patterns, RING_BDS + 1))
    if len(ring) > RING_BDS:
        raise IllegalError(
            f"l2_layout = xor needs more than a memory-tile channel's {RING_BDS} BDs "
            f"for {pattern} over rows of {row} elements"
        )
    return ring


def chain(addresses: NDArray[np.int64], dimensions: int) -> Iterator[Pattern]:
    """Patterns that visit the addresses in turn. A swap is a negative stride, which no BD has."""
    while addresses.size:
        pattern = _longest_prefix(addresses, dimensions)
        yield pattern
        addresses = addresses[pattern.length :]


def _longest_prefix(addresses: NDArray[np.int64], dimensions: int) -> Pattern:
    """Takes each dimension as far as it goes, from the innermost out."""
    dims: Dims = ()
    while len(dims) < dimensions and 2 * volume(dims) <= addresses.size:
        block = volume(dims)
        blocks = addresses[: addresses.size // block * block].reshape(-1, block)
        stride = int(blocks[1, 0] - blocks[0, 0])
        follows = (np.diff(blocks, axis=0) == stride).all(axis=1)
        size = len(blocks) if follows.all() else 1 + int(follows.argmin())
        if stride <= 0 or size == 1:
            break
        dims = ((size, stride), *dims)
    return Pattern(int(addresses[0]), dims)
