"""Arithmetic, comparison and selection, lane by lane."""

from enum import IntEnum

from npubench.simulator.processor.state import VECTOR
from npubench.simulator.processor.units.file import pack, unpack, word
from npubench.simulator.processor.units.jit import Record, compiled, wide

BF16 = 1  # in place of a number of bits


class Function(IntEnum):
    ADD = 0
    SUBTRACT = 1
    ADD_OR_SUBTRACT = 2  # subtracts where the selector has a 1
    SELECT = 3  # takes the second operand there
    AND = 4
    OR = 5
    NOT = 6
    NEGATE = 7
    ABSOLUTE = 8
    MINIMUM = 9
    MAXIMUM = 10
    EXCESS = 11  # of the first operand over the second, or 0


class Test(IntEnum):
    """Sets one bit for each lane. An operation of one operand compares it with 0."""

    NONE = 0
    LESS = 1
    NOT_LESS = 2
    GREATER = 3
    EQUAL = 4


@compiled
def _rank(bf16: int) -> int:
    """An integer that sorts as the float does."""
    return -(bf16 & 0x7FFF) if bf16 & 0x8000 else bf16


@compiled
def _apply(function: int, a: int, b: int, less: bool, selected: int) -> int:
    if function == Function.ADD.value:
        return a + b
    if function == Function.SUBTRACT.value:
        return a - b
    if function == Function.ADD_OR_SUBTRACT.value:
        return a - b if selected else a + b
    if function == Function.SELECT.value:
        return b if selected else a
    if function == Function.AND.value:
        return a & b
    if function == Function.OR.value:
        return a | b
    if function == Function.NOT.value:
        return ~a
    if function == Function.NEGATE.value:
        return -a
    if function == Function.ABSOLUTE.value:
        return abs(a)
    if function == Function.MINIMUM.value:
        return a if less else b
    if function == Function.MAXIMUM.value:
        return b if less else a
    return 0 if less else a - b


@compiled
def _holds(test: int, a: int, b: int) -> bool:
    if test == Test.LESS.value:
        return a < b
    if test == Test.NOT_LESS.value:
        return a >= b
    if test == Test.GREATER.value:
        return a > b
    return a == b


@compiled
def lanewise(
    core: Record, operation: Record, result: int, a: int, b: int, selector: int, signed: bool
) -> None:
    """The test's bits follow the vector in the result."""
    floating = operation.length == BF16
    bits = 16 if floating else wide(operation.length)
    count = 8 * VECTOR // bits
    first, second = core.integers[0], core.integers[1]
    unpack(core, 0, a, count, bits, signed)
    unpack(core, 1, b, count, bits, signed)
    selection = wide(word(core, selector))
    if count > 32:
        selection |= wide(word(core, selector + 4)) << 32
    outcomes = wide(0)
    for i in range(count):
        x, y = first[i], second[i]
        x_rank, y_rank = (_rank(x), _rank(y)) if floating else (x, y)
        first[i] = _apply(operation.mode, x, y, x_rank < y_rank, selection >> i & 1)
        if _holds(operation.constant, x_rank, y_rank):
            outcomes |= wide(1) << i
    pack(core, result, count, bits)
    core.i8[(result + VECTOR) >> 3] = outcomes
