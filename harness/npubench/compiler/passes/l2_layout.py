"""`l2_layout`: spreads the rows of L2 tiles over the banks, by a wider pitch or by a swizzle."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from npubench.compiler.descriptors import LIMITS
from npubench.compiler.errors import IllegalError, VerificationError
from npubench.compiler.pattern import Dims, Pattern, fold, separate, volume
from npubench.compiler.program import ROLES, Buffer, Program
from npubench.npu.device import L2_BANK_WIDTH, RESOURCES, Kind

_RING_BDS = RESOURCES[Kind.MEM].bds // 2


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
    row_bytes = buffer.row * buffer.element_bytes
    if layout == "xor" and row_bytes % (2 * L2_BANK_WIDTH):
        raise IllegalError(
            f"l2_layout = xor swaps pairs of {L2_BANK_WIDTH}-byte groups, "
            f"and a tile row of {row_bytes} bytes is not made of such pairs"
        )
    return buffer


def lay_out_pattern(pattern: Pattern, buffer: Buffer, layout: str) -> tuple[Pattern, ...]:
    """The patterns that visit the same elements, in the same order, once they have moved."""
    if layout == "padded":
        return (_padded(pattern, buffer.row, buffer.row + buffer.row_padding),)
    if layout == "xor":
        return _swizzled(pattern, buffer.row, L2_BANK_WIDTH // buffer.element_bytes)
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


def xor_column(row: NDArray[np.int64], column: NDArray[np.int64], group: int) -> NDArray[np.int64]:
    """Where an element is stored in its row: odd rows swap neighbouring groups."""
    return column ^ (row & 1) * group


@lru_cache(maxsize=256)
def _swizzled(pattern: Pattern, row: int, group: int) -> tuple[Pattern, ...]:
    """A swap is a negative stride, which no BD has. So a chain of BDs takes the addresses."""
    rows, columns = np.divmod(pattern.addresses(), row)
    addresses = rows * row + xor_column(rows, columns, group)
    chain: list[Pattern] = []
    while addresses.size:
        if len(chain) == _RING_BDS:
            raise IllegalError(
                f"l2_layout = xor needs more than a memory-tile channel's {_RING_BDS} BDs "
                f"for {pattern} over rows of {row} elements"
            )
        chain.append(_longest_prefix(addresses))
        addresses = addresses[chain[-1].length :]
    return tuple(chain)


def _longest_prefix(addresses: NDArray[np.int64]) -> Pattern:
    """Takes each dimension as far as it goes, from the innermost out."""
    dims: Dims = ()
    while len(dims) < LIMITS[Kind.MEM].dimensions and 2 * volume(dims) <= addresses.size:
        block = volume(dims)
        blocks = addresses[: addresses.size // block * block].reshape(-1, block)
        stride = int(blocks[1, 0] - blocks[0, 0])
        follows = (np.diff(blocks, axis=0) == stride).all(axis=1)
        size = len(blocks) if follows.all() else 1 + int(follows.argmin())
        if stride <= 0 or size == 1:
            break
        dims = ((size, stride), *dims)
    return Pattern(int(addresses[0]), dims)
