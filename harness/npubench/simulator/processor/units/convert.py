"""Changes of type: widening, shift-round-saturate, and the floating-point formats."""

from enum import IntEnum

import numpy as np

from npubench.simulator.processor.state import VECTOR, WORK
from npubench.simulator.processor.units.file import (
    pack,
    refuse,
    set_word,
    unpack,
    word,
)
from npubench.simulator.processor.units.jit import Record, compiled, inlined, wide
from npubench.simulator.processor.units.scalar import power_of_two, saturated_word
from npubench.simulator.processor.units.simd import bf16_8, put

_MAX_SHIFT = 59
_INFINITY = 0x7F80_0000
_SYMMETRIC = 3  # the saturation mode that leaves out the most negative number
_GROUP = 8  # lanes of bfp16 that share an exponent


class Rounding(IntEnum):
    """The values of `crRnd`."""

    DOWN = 0
    UP = 1
    TO_ZERO = 2
    FROM_ZERO = 3
    HALF_DOWN = 8
    HALF_UP = 9
    HALF_TO_ZERO = 10
    HALF_FROM_ZERO = 11
    HALF_TO_EVEN = 12
    HALF_TO_ODD = 13


class Conversion(IntEnum):
    BF16_TO_FLOAT32 = 0
    FLOAT32_TO_BF16 = 1
    FLOAT32_TO_BFP16 = 2  # the exponents follow the mantissas
    BF16_TO_INT32 = 3
    EXP2 = 4  # from float32 to bf16, like the next
    TANH = 5


@inlined
def _rounded(value: int, shift: int, mode: int) -> int:
    below = value >> shift
    rest, half = value - (below << shift), (1 << shift) >> 1
    if rest == 0:
        return below
    if mode >= Rounding.HALF_DOWN.value and rest != half:
        up = rest > half
    elif mode >= Rounding.HALF_TO_EVEN.value:
        up = (below & 1) != (mode & 1)
    elif mode & 2:
        up = (value < 0) != (mode & 1 == 1)
    else:
        up = mode & 1 == 1
    return below + 1 if up else below


@compiled
def _check_rounding(core: Record, mode: int) -> None:
    if Rounding.FROM_ZERO.value < mode < Rounding.HALF_DOWN.value or mode > 13:
        refuse(core, mode)


@compiled
def _saturated(value: int, bits: int, signed: bool, mode: int) -> int:
    if not mode & 1:
        return value
    if not signed:
        return min(max(value, 0), (1 << bits) - 1)
    most = (1 << (bits - 1)) - 1
    return min(max(value, -most if mode == _SYMMETRIC else -most - 1), most)


@compiled
def widen(
    core: Record,
    operation: Record,
    result: int,
    source: int,
    shift: int,
    signed: bool,
    doubled: int,
    saturation: int,
) -> None:
    """From `length` bytes of lanes of `mode` bits to `constant` bits. `doubled` doubles both."""
    narrow_bits, bits = wide(operation.mode) << doubled, wide(operation.constant) << doubled
    count = 8 * operation.length // narrow_bits
    lanes = core.integers[0]
    if shift > _MAX_SHIFT:
        refuse(core, shift)
        return
    unpack(core, 0, source, count, narrow_bits, signed)
    if shift:
        room = max(bits - shift, 1)
        for i in range(count):
            fitting = _saturated(lanes[i], room, True, saturation & 1)
            if fitting == lanes[i]:
                lanes[i] <<= shift
            else:
                most = ~(wide(-1) << (bits - 1))
                lanes[i] = most if lanes[i] > 0 else ~most
    pack(core, result, count, bits)


@compiled
def narrow(
    core: Record,
    operation: Record,
    result: int,
    source: int,
    shift: int,
    signed: bool,
    doubled: int,
    saturation: int,
    rounding: int,
) -> None:
    """The reverse of `widen`."""
    narrow_bits, bits = wide(operation.mode) << doubled, wide(operation.constant) << doubled
    count = 8 * operation.length // bits
    lanes = core.integers[0]
    _check_rounding(core, rounding)
    unpack(core, 0, source, count, bits, signed or bits >= 32)  # accumulators are signed
    if shift > _MAX_SHIFT:  # 60 to 63 stand for -4 to -1
        for i in range(count):
            lanes[i] = _saturated(lanes[i], _MAX_SHIFT, True, saturation) << (64 - shift)
        shift = 0
    if shift or saturation:
        for i in range(count):
            value = _rounded(lanes[i], shift, rounding)
            lanes[i] = _saturated(value, narrow_bits, signed, saturation)
    pack(core, result, count, narrow_bits)


@compiled
def _to_bf16(core: Record, result: int, source: int, count: int, rounding: int) -> None:
    for i in range(count):
        bits = word(core, source + 4 * i)
        sign, magnitude = bits >> 31, bits & 0x7FFF_FFFF
        if magnitude > _INFINITY:
            top = max(magnitude >> 16, (_INFINITY >> 16) + 1)  # a NaN stays one
        else:
            top = abs(_rounded(-magnitude if sign else magnitude, 16, rounding))
        core.u2[(result >> 1) + i] = sign << 15 | top


@compiled
def _align_group(core: Record, result: int, source: int, exponent: int, rounding: int) -> bool:
    """Writes a group's mantissas, and says whether they fit."""
    fits = True
    for i in range(_GROUP):
        bits = word(core, source + 4 * i)
        own = bits >> 23 & 0xFF
        mantissa = bits & 0x7F_FFFF | 1 << 23 if own else 0
        shift = min(17 + exponent - own, 32)
        value = _rounded(-mantissa if bits >> 31 else mantissa, shift, rounding)
        fits &= value < 128
        core.u1[result + i] = value & 0xFF
    return fits


@compiled
def _to_bfp16(core: Record, result: int, source: int, rounding: int) -> None:
    for group in range(VECTOR // _GROUP):
        mantissas, floats = result + group * _GROUP, source + 4 * group * _GROUP
        exponent = 0
        for i in range(_GROUP):
            exponent = max(exponent, word(core, floats + 4 * i) >> 23 & 0xFF)
        while not _align_group(core, mantissas, floats, exponent, rounding) and exponent < 0xFF:
            exponent += 1
        core.u1[result + VECTOR + group] = exponent


@compiled
def convert(core: Record, kind: int, result: int, source: int, count: int, control: int) -> None:
    """`control` is the rounding mode, or the number of bits that an int32 has after its point."""
    if kind == Conversion.BF16_TO_FLOAT32.value:
        for i in range(0, count, 8):
            put(core.f4, (result >> 2) + i, bf16_8(core.u2, (source >> 1) + i))
    elif kind == Conversion.BF16_TO_INT32.value:
        lanes, scale = core.reals[0], power_of_two(control)
        for i in range(0, count, 8):
            put(lanes, i, bf16_8(core.u2, (source >> 1) + i))
        for i in range(count):
            set_word(core, result + 4 * i, saturated_word(np.floor(lanes[i] * scale)))
    elif kind == Conversion.FLOAT32_TO_BFP16.value:
        _check_rounding(core, control)
        _to_bfp16(core, result, source, control)
    elif kind == Conversion.FLOAT32_TO_BF16.value:
        _check_rounding(core, control)
        _to_bf16(core, result, source, count, control)
    else:
        for i in range(count):
            value = np.float64(core.f4[(source >> 2) + i])
            value = np.exp2(value) if kind == Conversion.EXP2.value else np.tanh(value)
            core.f4[(WORK >> 2) + i] = value
        _to_bf16(core, result, WORK, count, Rounding.HALF_TO_EVEN.value)
