"""The scalar unit."""

import math
from enum import IntEnum

import numpy as np

from npubench.simulator.processor.state import WORD_MASK
from npubench.simulator.processor.units.file import set_word, sign_extended, word
from npubench.simulator.processor.units.jit import Record, compiled, inlined, wide


class Scalar(IntEnum):
    """Functions of the words `a`, `b` and `c`. Some give a second word, after the first."""

    ADD = 0  # a + b + c, and the carry
    SUBTRACT = 1  # a + ~b + c, and the carry: it is set when nothing was borrowed
    AND = 2
    OR = 3
    XOR = 4
    EQUAL = 5
    NOT_EQUAL = 6
    LESS = 7
    NOT_LESS = 8
    BELOW = 9  # unsigned
    NOT_BELOW = 10
    SHIFT_LOGICAL = 11
    SHIFT_ARITHMETIC = 12
    MULTIPLY_ADD = 13  # c + a * b
    MULTIPLY_SUBTRACT = 14
    SELECT = 15  # a if c is not zero, else b
    SIGN_EXTEND = 16  # from b bits
    ABSOLUTE = 17  # and whether a was negative
    LEADING_ZEROS = 18
    LEADING_SIGNS = 19
    ONES = 20
    DIVIDE_STEP = 21  # remainder a, divisor b, dividend and quotient c; gives the new a and c
    CYCLES = 22


class ScalarFloat(IntEnum):
    FROM_FIXED = 0  # a, with b bits after the point
    TO_FIXED = 1
    RECIPROCAL = 2
    ROOT = 3
    RECIPROCAL_ROOT = 4


@compiled
def _shifted(value: int, count: int) -> int:
    """To the right if the count is negative."""
    count = sign_extended(count, 32)
    return int(wide(value) << min(count, 32) if count >= 0 else value >> min(-count, 32))


@compiled
def _leading_zeros(value: int) -> int:
    count = 32
    while value:
        value >>= 1
        count -= 1
    return count


@inlined
def _compare(function: int, a: int, b: int) -> bool:
    if function == Scalar.EQUAL.value:
        return a == b
    if function == Scalar.NOT_EQUAL.value:
        return a != b
    if function == Scalar.LESS.value:
        return sign_extended(a, 32) < sign_extended(b, 32)
    if function == Scalar.NOT_LESS.value:
        return sign_extended(a, 32) >= sign_extended(b, 32)
    if function == Scalar.BELOW.value:
        return a < b
    return a >= b


@compiled
def scalar(core: Record, function: int, result: int, a: int, b: int, c: int) -> None:
    b &= WORD_MASK
    value = second = 0
    if function == Scalar.ADD.value:
        value = a + b + c
        second = value >> 32
    elif function == Scalar.SUBTRACT.value:
        value = a + (b ^ WORD_MASK) + c
        second = value >> 32
    elif function == Scalar.AND.value:
        value = a & b
    elif function == Scalar.OR.value:
        value = a | b
    elif function == Scalar.XOR.value:
        value = a ^ b
    elif function <= Scalar.NOT_BELOW.value:
        value = 1 if _compare(function, a, b) else 0
    elif function == Scalar.SHIFT_LOGICAL.value:
        value = _shifted(a, b)
    elif function == Scalar.SHIFT_ARITHMETIC.value:
        value = _shifted(sign_extended(a, 32), b)
    elif function == Scalar.MULTIPLY_ADD.value:
        value = c + a * b
    elif function == Scalar.MULTIPLY_SUBTRACT.value:
        value = c - a * b
    elif function == Scalar.SELECT.value:
        value = a if c else b
    elif function == Scalar.SIGN_EXTEND.value:
        value = sign_extended(a, b)
    elif function == Scalar.ABSOLUTE.value:
        value, second = abs(sign_extended(a, 32)), a >> 31
    elif function == Scalar.LEADING_ZEROS.value:
        value = _leading_zeros(a)
    elif function == Scalar.LEADING_SIGNS.value:
        value = _leading_zeros(a ^ WORD_MASK if a >> 31 else a)
    elif function == Scalar.ONES.value:
        while a:
            a &= a - 1
            value += 1
    elif function == Scalar.DIVIDE_STEP.value:
        value, second = (a << 1 | c >> 31) & WORD_MASK, c << 1
        if value >= b:
            value, second = value - b, second | 1
    else:
        value = core.bundles + core.stalls
        second = value >> 32
    set_word(core, result, value)
    set_word(core, result + 4, second)


@compiled
def saturated_word(value: float) -> int:
    """Of a whole number. NaN gives 0."""
    return 0 if math.isnan(value) else int(min(max(value, -(2.0**31)), 2.0**31 - 1))


@compiled
def power_of_two(exponent: int) -> float:
    """The exponent has 6 bits and a sign among them."""
    return float(wide(1) << (exponent & 31)) / (2.0**32 if exponent & 32 else 1.0)


@compiled
def scalar_float(core: Record, function: int, result: int, a: int, point: int) -> None:
    """`a` is a place."""
    scale = power_of_two(point)
    value = np.float64(core.f4[a >> 2])
    if function == ScalarFloat.TO_FIXED.value:
        set_word(core, result, saturated_word(np.rint(value * scale)))
    elif function == ScalarFloat.FROM_FIXED.value:
        core.f4[result >> 2] = sign_extended(word(core, a), 32) / scale
    elif function == ScalarFloat.RECIPROCAL.value:
        core.f4[result >> 2] = 1 / value
    elif function == ScalarFloat.ROOT.value:
        core.f4[result >> 2] = np.sqrt(value)
    else:
        core.f4[result >> 2] = 1 / np.sqrt(value)
