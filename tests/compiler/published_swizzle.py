"""The published XOR swizzle of any width. The compiler's own is the case of one bit."""

from typing import NamedTuple

import numpy as np

from npubench.compiler.errors import IllegalError

_SPREAD_BITS = 1024  # rows are short if one vector from each row of a line adds up to this


class Swizzle(NamedTuple):
    """XORs the column with the row's bits under `mask`, shifted left (right if negative)."""

    columns: int
    mask: int
    shift: int

    def stored(self, addresses):
        """Where the elements with these row-major addresses lie."""
        rows, columns = np.divmod(addresses, self.columns)
        bits = rows & self.mask
        moved = columns ^ (bits << self.shift if self.shift > 0 else bits >> -self.shift)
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
