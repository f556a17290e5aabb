"""The multiplier's modes: which elements of A and B each lane of an accumulator sums.

A multiply reads its mode from a scalar register, whose fields are below.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ZERO_FIRST = 1 << 0  # the first accumulator counts as zero
SHAPE_SHIFT, SHAPE_MASK = 1, 0x7F  # accumulator type (2 bits), operand widths (2), variant (3)
WIDE_ACCUMULATOR = 1 << 1
FLOAT_ACCUMULATOR = 1 << 2
B_SIGNED, A_SIGNED = 1 << 8, 1 << 9
SHIFT_FIRST = 1 << 10  # by 16 bits, to the left
NEGATE_PRODUCT, NEGATE_FIRST, NEGATE_SECOND = 1 << 11, 1 << 12, 1 << 13

BF16 = 1  # in place of an operand's number of bits
BFP16 = 2


class Family(IntEnum):
    """The instructions that give a mode's number the same meaning."""

    AIE2_INTEGER = 0
    AIE2_BF16 = 1
    AIE2P_INTEGER = 2
    AIE2P_BF16 = 3
    AIE2P_BFP16 = 4


class Layout(IntEnum):
    """The shapes that have a quicker way than their indices."""

    OTHER = 0
    LANES = 1
    BY_8X8 = 2
    BY_8X4 = 3
    BY_4X8 = 4
    BY_4X4 = 5
    BY_2X8 = 6


class Shape(NamedTuple):
    """For each lane and each term of its sum, the index in A and the index in B."""

    a: NDArray[np.intp]
    b: NDArray[np.intp]
    layout: Layout = Layout.OTHER


def _matrix(m: int, k: int, n: int, channels: int = 1) -> Shape:
    """Row-major, with the channel innermost."""
    row, column, channel, term = np.indices((m, n, channels, k)).reshape(4, -1, k)
    quick = Layout.__members__.get(f"BY_{k}X{n}", Layout.OTHER) if channels == 1 else Layout.OTHER
    return Shape(
        (row * k + term) * channels + channel, (term * n + column) * channels + channel, quick
    )


def _lanes(count: int, terms: int) -> Shape:
    lane, term = np.indices((count, terms))
    return Shape(term * count + lane, term * count + lane, Layout.LANES)


def _convolution(outputs: int, taps: int, channels: int) -> Shape:
    output, channel, tap = np.indices((outputs, channels, taps)).reshape(3, -1, taps)
    return Shape((output + tap) * channels + channel, tap * channels + channel)


# By accumulator type, operand widths and variant: the bits of A and of B, and the shape.
_MODES: dict[Family, dict[tuple[int, int, int], tuple[int, int, Shape]]] = {
    Family.AIE2_INTEGER: {
        (0, 0, 0): (8, 4, _matrix(4, 16, 8)),
        (0, 1, 0): (8, 8, _matrix(4, 8, 8)),
        (0, 1, 1): (8, 8, _lanes(32, 2)),
        (0, 1, 2): (8, 8, _convolution(4, 4, 8)),
        (0, 1, 3): (8, 8, _convolution(8, 8, 4)),
        (0, 1, 4): (8, 8, _convolution(32, 8, 1)),
        (0, 2, 0): (16, 8, _matrix(4, 4, 8)),
        (0, 2, 1): (16, 8, _matrix(4, 4, 4, channels=2)),
        (0, 3, 0): (16, 16, _matrix(4, 2, 8)),
        (0, 3, 1): (16, 16, _lanes(32, 1)),
        (1, 0, 0): (32, 16, _matrix(4, 2, 4)),
        (1, 2, 0): (16, 8, _matrix(2, 8, 8)),
        (1, 2, 1): (16, 8, _matrix(4, 8, 4)),
        (1, 3, 0): (16, 16, _matrix(2, 4, 8)),
        (1, 3, 1): (16, 16, _matrix(4, 4, 4)),
        (1, 3, 2): (16, 16, _lanes(16, 2)),
        (1, 3, 3): (16, 16, _convolution(16, 4, 1)),
    },
    Family.AIE2_BF16: {
        (2, 3, 0): (BF16, BF16, _matrix(4, 8, 4)),
        (2, 3, 1): (BF16, BF16, _lanes(16, 2)),
    },
    Family.AIE2P_INTEGER: {
        (0, 0, 0): (8, 4, _matrix(4, 16, 16)),
        (0, 1, 0): (8, 8, _matrix(8, 8, 8)),
        (0, 1, 1): (8, 8, _lanes(64, 2)),
        (0, 1, 2): (8, 8, _convolution(8, 8, 8)),
        (0, 2, 0): (16, 8, _matrix(8, 4, 8)),
        (0, 3, 0): (16, 16, _matrix(8, 2, 8)),
        (0, 3, 1): (16, 16, _lanes(64, 1)),
        (1, 0, 0): (32, 16, _matrix(4, 2, 8)),
        (1, 3, 0): (16, 16, _matrix(4, 4, 8)),
        (1, 3, 1): (16, 16, _convolution(4, 4, 8)),
        (1, 3, 2): (16, 16, _lanes(32, 2)),
    },
    Family.AIE2P_BF16: {(2, 3, 1): (BF16, BF16, _lanes(64, 1))},
    # B is stored transposed, and is turned back as it is unpacked.
    Family.AIE2P_BFP16: {(2, 1, 0): (BFP16, BFP16, _matrix(8, 8, 8))},
}

# The columns of `SHAPES`. A mode that does not exist has no lanes.
LANES, TERMS, LAYOUT, A_BITS, B_BITS, A_COUNT, B_COUNT, FIRST_INDEX = range(8)


def _tables() -> tuple[NDArray[np.uint16], NDArray[np.uint8]]:
    shapes = np.zeros((len(Family), SHAPE_MASK + 1, FIRST_INDEX + 1), np.uint16)
    indices: list[NDArray[np.intp]] = []
    for family, modes in _MODES.items():
        for (accumulator, widths, variant), (a_bits, b_bits, (a, b, layout)) in modes.items():
            counts = [int(operand.max()) // 8 * 8 + 8 for operand in (a, b)]
            row = (*a.shape, layout, a_bits, b_bits, *counts, sum(map(len, indices)))
            shapes[family, accumulator | widths << 2 | variant << 4] = row
            indices.append(np.column_stack([a.ravel(), b.ravel()]))
    return shapes, np.concatenate(indices).astype(np.uint8)


SHAPES, INDICES = _tables()
