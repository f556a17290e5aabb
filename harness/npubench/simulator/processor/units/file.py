"""Reading and writing the register file: words, bytes and lanes."""

from typing import Any

import numpy as np

from npubench.simulator.engine.jit import Record, compiled
from npubench.simulator.processor.state import FRAMES, WORD_MASK, WORK, Fault
from npubench.simulator.processor.units.simd import move_4, move_8, move_32

# Under NUMBA_DISABLE_JIT=1 too, arithmetic on what this gives is 64 bits wide and wraps.
wide: Any = np.int64


@compiled
def place(offset: int, frame: int) -> int:
    return int(wide(offset) + (frame if offset >= FRAMES else 0))


@compiled
def word(core: Record, at: int) -> int:
    return int(wide(core.u4[at >> 2]))


@compiled
def set_word(core: Record, at: int, value: int) -> None:
    core.u4[at >> 2] = value & WORD_MASK


@compiled
def sign_extended(value: int, bits: int) -> int:
    sign = 1 << (bits - 1)
    return ((value & (2 * sign - 1)) ^ sign) - sign


@compiled
def fail(core: Record, fault: int, value: int) -> None:
    core.fault, core.fault_value = fault, value


@compiled
def refuse(core: Record, mode: int) -> None:
    fail(core, Fault.UNSUPPORTED.value, mode)


@compiled
def copy(to: Any, at: int, source: Any, start: int, size: int) -> None:
    """Between arrays of bytes. A size above 32 is a multiple of it."""
    if size == 4:
        move_4(to, at, source, start)
    elif size >= 32:
        for offset in range(0, size, 32):
            move_32(to, at + offset, source, start + offset)
    elif size >= 8:
        move_8(to, at, source, start)
        move_8(to, at + size - 8, source, start + size - 8)
    elif size:
        to[at] = source[start]
        to[at + size - 1] = source[start + size - 1]


@compiled
def unpack(core: Record, lanes: Any, at: int, count: int, bits: int, signed: bool) -> None:
    """Reads integers into an array of int64 or float64. `count` is a multiple of 8."""
    if bits == 8:
        for i in range(0, count, 8):
            if signed:
                move_8(lanes, i, core.i1, at + i)
            else:
                move_8(lanes, i, core.u1, at + i)
    elif bits == 16:
        for i in range(0, count, 8):
            if signed:
                move_8(lanes, i, core.i2, (at >> 1) + i)
            else:
                move_8(lanes, i, core.u2, (at >> 1) + i)
    elif bits == 32:
        for i in range(0, count, 8):
            if signed:
                move_8(lanes, i, core.i4, (at >> 2) + i)
            else:
                move_8(lanes, i, core.u4, (at >> 2) + i)
    elif bits == 64:
        for i in range(0, count, 8):
            move_8(lanes, i, core.i8, (at >> 3) + i)
    else:
        for i in range(count):
            nibble = wide(core.u1[at + (i >> 1)]) >> (4 * (i & 1)) & 15
            lanes[i] = sign_extended(nibble, 4) if signed else nibble


@compiled
def pack(core: Record, at: int, lanes: Any, count: int, bits: int) -> None:
    """Writes the low bits of each int64."""
    if bits == 4:
        for i in range(count >> 1):
            core.u1[at + i] = (lanes[2 * i] & 15) | (lanes[2 * i + 1] & 15) << 4
        return
    for i in range(0, count, 8):
        if bits == 8:
            move_8(core.i1, at + i, lanes, i)
        elif bits == 16:
            move_8(core.i2, (at >> 1) + i, lanes, i)
        elif bits == 32:
            move_8(core.i4, (at >> 2) + i, lanes, i)
        else:
            move_8(core.i8, (at >> 3) + i, lanes, i)


@compiled
def bf16_to_float32(core: Record, to: int, at: int, count: int) -> None:
    for i in range(0, count, 8):
        move_8(core.u4, (to >> 2) + i, core.u2, (at >> 1) + i)
    lanes = core.u4[to >> 2 :]
    for i in range(count):
        lanes[i] <<= 16


@compiled
def unpack_bf16(core: Record, lanes: Any, at: int, count: int) -> None:
    bf16_to_float32(core, WORK, at, count)
    for i in range(0, count, 8):
        move_8(lanes, i, core.f4, (WORK >> 2) + i)
