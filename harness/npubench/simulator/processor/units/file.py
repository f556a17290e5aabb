"""Reading and writing the register file: words, bytes and lanes."""

from typing import Any

from npubench.simulator.processor.state import FRAMES, WORD_MASK, Fault
from npubench.simulator.processor.units.jit import Record, compiled, inlined, unsigned, wide
from npubench.simulator.processor.units.simd import bytes_4, bytes_8, bytes_32, integers_8, put


@inlined
def place(offset: int, frame: int) -> int:
    return int(wide(offset) + (frame if offset >= FRAMES else 0))


@inlined
def word(core: Record, at: int) -> int:
    return int(wide(core.u4[unsigned(at >> 2)]))


@inlined
def set_word(core: Record, at: int, value: int) -> None:
    core.u4[unsigned(at >> 2)] = value & WORD_MASK


@inlined
def sign_extended(value: int, bits: int) -> int:
    sign = 1 << (bits - 1)
    return ((value & (2 * sign - 1)) ^ sign) - sign


@inlined
def refuse(core: Record, mode: int) -> None:
    core.fault, core.fault_value = Fault.UNSUPPORTED.value, mode


@inlined
def copy(to: Any, at: int, source: Any, start: int, size: int) -> None:
    """Between arrays of bytes. The size is 1, 2, 4, 8, 16 or a multiple of 32."""
    if size >= 32:
        while size > 0:
            size -= 32
            put(to, at + size, bytes_32(source, start + size))
    elif size == 4:
        put(to, at, bytes_4(source, start))
    elif size >= 8:
        put(to, at, bytes_8(source, start))
        put(to, at + size - 8, bytes_8(source, start + size - 8))
    elif size:
        to[at] = source[start]
        to[at + size - 1] = source[start + size - 1]


@compiled
def unpack(core: Record, row: int, at: int, count: int, bits: int, signed: bool) -> None:
    """Reads integers into a row of `core.integers`. `count` is a multiple of 8."""
    lanes = core.integers[row]
    if bits == 4:
        for i in range(count):
            nibble = wide(core.u1[at + (i >> 1)]) >> (4 * (i & 1)) & 15
            lanes[i] = sign_extended(nibble, 4) if signed else nibble
        return
    for i in range(0, count, 8):
        if bits == 8:
            eight = integers_8(core.i1, at + i) if signed else integers_8(core.u1, at + i)
        elif bits == 16:
            start = (at >> 1) + i
            eight = integers_8(core.i2, start) if signed else integers_8(core.u2, start)
        elif bits == 32:
            start = (at >> 2) + i
            eight = integers_8(core.i4, start) if signed else integers_8(core.u4, start)
        else:
            eight = integers_8(core.i8, (at >> 3) + i)
        put(lanes, i, eight)


@compiled
def pack(core: Record, at: int, count: int, bits: int) -> None:
    """Writes the low bits of each integer in the first row of `core.integers`."""
    lanes = core.integers[0]
    if bits == 4:
        for i in range(count >> 1):
            core.u1[at + i] = (lanes[2 * i] & 15) | (lanes[2 * i + 1] & 15) << 4
        return
    for i in range(0, count, 8):
        eight = integers_8(lanes, i)
        if bits == 8:
            put(core.i1, at + i, eight)
        elif bits == 16:
            put(core.i2, (at >> 1) + i, eight)
        elif bits == 32:
            put(core.i4, (at >> 2) + i, eight)
        else:
            put(core.i8, (at >> 3) + i, eight)
