"""A few primitives in the host's vector instructions, which numba does not find for short loops.

These definitions run under NUMBA_DISABLE_JIT=1. Those that are compiled are in `intrinsics.py`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Lanes = Any  # a few numbers in one of the host's registers, or else in a small array
Reader = Callable[[Any, int], Lanes]

READERS: dict[Reader, tuple[int, type]] = {}  # how many elements each gives, and of which type


def _reader(count: int, dtype: type) -> Reader:
    def read(array: Any, at: int) -> Lanes:
        return array[at : at + count].astype(dtype)

    READERS[read] = count, dtype
    return read


bytes_4, bytes_8, bytes_32 = (_reader(count, np.uint8) for count in (4, 8, 32))
integers_8 = _reader(8, np.int64)
reals_4, reals_8 = _reader(4, np.float64), _reader(8, np.float64)


def put(array: Any, at: int, lanes: Lanes) -> None:
    """An integer that does not fit wraps."""
    array[at : at + len(lanes)] = lanes if array.dtype.kind == "f" else lanes.astype(np.int64)


def bf16_8(halves: Any, at: int) -> Lanes:
    """Reads bf16 from an array of uint16, as float32."""
    return (halves[at : at + 8].astype(np.uint32) << 16).view(np.float32)


def multiply_add(lanes: Lanes, factor: Any, addend: Any) -> Lanes:
    """`factor` and `addend` are lanes or scalars. Whether it rounds once or twice is the host's."""
    return lanes * factor + addend
