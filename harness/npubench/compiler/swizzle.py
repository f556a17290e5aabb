"""The XOR swizzle of a row-major buffer, and the chain of patterns that walks a swizzled one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npubench.compiler.errors import IllegalError
from npubench.compiler.pattern import Dims, Pattern, volume

Indices = NDArray[np.int64]

_SPREAD_BITS = 1024  # rows are short if one vector from each row of a line adds up to this


class Swizzle(NamedTuple):
    """XORs the column with the row's bits under `mask`, shifted left (right if negative)."""

    columns: int
    mask: int
    shift: int

    def stored(self, addresses: Indices) -> Indices:
        """Where the elements with these row-major addresses lie."""
        rows, columns = np.divmod(addresses, self.columns)
        bits = rows & self.mask
        moved: Indices = columns ^ (bits << self.shift if self.shift > 0 else bits >> -self.shift)
        return addresses - columns + moved


def swizzle_for(
    columns: int,
    element_bits: int,
    line_bytes: int,
    vector_bits: int,
    access: int = 1,
    most_bits: int | None = None,
) -> Swizzle | None:
    """Moves whole vectors, so that a column visits every bank of a line. None for short rows.

    `access` elements are read at once, and at most `most_bits` bits of the column change.
    """
    rows_per_line = max(1, 8 * line_bytes // element_bits // columns)
    if rows_per_line * vector_bits >= _SPREAD_BITS:
        return None
    group = vector_bits // element_bits
    if not 1 <= group <= columns:
        raise IllegalError(
            f"an xor swizzle moves groups of {vector_bits} bits, "
            f"and a row of {columns} {element_bits}-bit elements holds none"
        )
    if access > group:
        raise IllegalError(
            f"an xor swizzle keeps {group} elements together, and an access takes {access}"
        )
    bits = _log2(columns) - _log2(group)
    bits = bits if most_bits is None else min(bits, most_bits)
    if bits and columns % (group << bits):
        raise IllegalError(
            f"an xor swizzle permutes {(vector_bits << bits) // 8} bytes at a time, "
            f"so it would leave a row of {columns * element_bits // 8} bytes"
        )
    slow = _log2(rows_per_line)
    return Swizzle(columns, mask=(1 << bits) - 1 << slow, shift=_log2(group) - slow)


def _log2(number: int) -> int:
    return number.bit_length() - 1


def chain(addresses: Indices, dimensions: int) -> Iterator[Pattern]:
    """Patterns that visit the addresses in turn. A swap is a negative stride, which no BD has."""
    while addresses.size:
        pattern = _longest_prefix(addresses, dimensions)
        yield pattern
        addresses = addresses[pattern.length :]


def _longest_prefix(addresses: Indices, dimensions: int) -> Pattern:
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
