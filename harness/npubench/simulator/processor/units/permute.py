"""Moving elements within and between vectors: shuffles, shifts, broadcasts and single lanes."""

import numpy as np
from numpy.typing import NDArray

from npubench.simulator.processor.state import VECTOR, WORK, ZEROS
from npubench.simulator.processor.units.file import copy, refuse, set_word, sign_extended, word
from npubench.simulator.processor.units.jit import Record, compiled, inlined, unsigned, wide
from npubench.simulator.processor.units.simd import bytes_8, put

_Order = NDArray[np.intp]  # for each byte of the result, a byte of the two sources, joined


def _transposed(bits: int, rows: int, columns: int) -> list[_Order]:
    """A matrix of two vectors has a mode for each half. Smaller ones repeat along the first."""
    matrices = np.arange(2 * VECTOR).reshape(-1, rows, columns, bits // 8)
    halves = matrices.swapaxes(1, 2).reshape(2, VECTOR)
    return list(halves if len(matrices) == 1 else halves[:1])


def _reversed(bits: int, count: int) -> list[_Order]:
    return [np.arange(VECTOR).reshape(-1, count, bits // 8)[:, ::-1].ravel()]


# In the order of the modes' numbers.
_ORDERS = np.concatenate(
    [
        *(_transposed(bits, 512 // bits, 2) for bits in (8, 16, 32, 64, 128, 256)),
        *(_transposed(bits, 2, 512 // bits) for bits in (128, 64, 32, 16, 8)),
        _transposed(512, 1, 2),
        _transposed(16, 16, 4),
        _transposed(16, 4, 16),
        _transposed(16, 8, 4),  # 28
        _transposed(16, 4, 8),
        _transposed(32, 8, 4),
        _transposed(32, 4, 8),
        _transposed(32, 4, 4),  # 34
        _transposed(8, 8, 8),
        _transposed(8, 16, 4),
        _transposed(8, 4, 16),
        _reversed(16, 2),  # 38
        _transposed(16, 4, 4),
        _transposed(16, 4, 2),
        _transposed(16, 2, 4),
        _transposed(16, 8, 2),
        _transposed(16, 2, 8),
        _transposed(16, 16, 2),
        _transposed(16, 2, 16),
        _transposed(8, 8, 4),
        _transposed(8, 4, 8),
        _transposed(32, 8, 2),  # 48, the first that only AIE2P has
        _transposed(32, 2, 8),
        _transposed(64, 4, 2),
        _transposed(64, 2, 4),
        _transposed(16, 8, 8),
        _reversed(32, 16),
        _reversed(8, 4),
    ]
).astype(np.uint8)
_KEEPS_PAIRS = (_ORDERS[:, 1::2] == _ORDERS[:, ::2] + 1).all(axis=1)
_PAIR_ORDERS = _ORDERS[:, ::2] // 2
_LAST_SOURCE_BYTE = _ORDERS.max(axis=1)
_MODE_MASK = 63


@inlined
def _join(core: Record, a: int, b: int) -> None:
    copy(core.u1, WORK, core.u1, a, VECTOR)
    copy(core.u1, WORK + VECTOR, core.u1, b, VECTOR)


@compiled
def shuffle(core: Record, result: int, a: int, b: int, size: int, mode: int, modes: int) -> None:
    """`size` is that of one source, or of two."""
    mode &= _MODE_MASK
    if mode >= modes or _LAST_SOURCE_BYTE[mode] >= size:
        refuse(core, mode)
        return
    _join(core, a, b)
    if _KEEPS_PAIRS[mode]:
        start = wide(unsigned(result >> 1))
        for i in range(VECTOR // 2):
            core.u2[start + i] = core.u2[WORK // 2 + wide(_PAIR_ORDERS[mode, i])]
    else:
        start = wide(unsigned(result))
        for i in range(VECTOR):
            core.u1[start + i] = core.u1[WORK + wide(_ORDERS[mode, i])]


@compiled
def shift(core: Record, result: int, a: int, b: int, count: int, step: int) -> None:
    """Drops `count` bytes from the front. With a `step`, `a` moves by 4 to 32 bytes instead."""
    count &= 2 * VECTOR - 1
    if step > 4:
        refuse(core, step)
        return
    _join(core, a, b)
    copy(core.u1, WORK + 2 * VECTOR, core.u1, ZEROS, VECTOR)
    copy(core.u1, result, core.u1, WORK + count, VECTOR)
    if step:
        for i in range(VECTOR - count):
            core.u1[result + i] = core.u1[WORK + (2 << step) + i]


@inlined
def _element(vector: int, index: int, size: int) -> int:
    return vector + (index * size & (VECTOR - 1))


@compiled
def broadcast(core: Record, result: int, vector: int, index: int, size: int) -> None:
    element = _element(vector, index, size)
    if size < 8:
        for i in range(8):
            core.u1[WORK + i] = core.u1[unsigned(element + (i & (size - 1)))]
        element, size = WORK, 8
    for offset in range(0, VECTOR, 8):
        put(core.u1, result + offset, bytes_8(core.u1, element + (offset & (size - 1))))


@compiled
def extract(core: Record, result: int, vector: int, index: int, size: int, signed: bool) -> None:
    set_word(core, result, 0)
    copy(core.u1, result, core.u1, _element(vector, index, size), size)
    if signed and size < 4:
        set_word(core, result, sign_extended(word(core, result), 8 * size))


@compiled
def insert(core: Record, result: int, vector: int, index: int, size: int, element: int) -> None:
    copy(core.u1, result, core.u1, vector, VECTOR)
    copy(core.u1, _element(result, index, size), core.u1, element, size)
