"""The vector multiplier, and the adder that follows it some cycles later.

Products are summed in float64, which holds those of every integer mode exactly.
"""

from typing import Any

import numpy as np

from npubench.simulator.processor.state import MAX_PRODUCTS, VECTOR, ZEROS
from npubench.simulator.processor.units import modes
from npubench.simulator.processor.units.file import refuse, set_word, unpack
from npubench.simulator.processor.units.jit import Record, compiled, inlined, unsigned, wide
from npubench.simulator.processor.units.modes import INDICES, SHAPES, Layout
from npubench.simulator.processor.units.simd import (
    bf16_8,
    integers_8,
    multiply_add,
    put,
    reals_4,
    reals_8,
)

PRODUCTS_BYTES = 8 * MAX_PRODUCTS  # in the result, the mode follows them
_GROUP = 8
_BFP16_SCALES = 2.0 ** (np.arange(256) - 133)


@inlined
def _unpack_operand(
    core: Record, row: int, at: int, size: int, count: int, bits: int, signed: bool
) -> None:
    """Into a row of `core.reals`. A mode may read more than `size` bytes, and then gets zeros."""
    lanes = core.reals[row]
    if bits == modes.BF16:
        present = min(count, size >> 1)
        for i in range(present >> 3):
            put(lanes, 8 * i, bf16_8(core.u2, (at >> 1) + 8 * i))
    elif bits == 8 and signed:
        present = min(count, size)
        for i in range(present >> 3):
            put(lanes, 8 * i, reals_8(core.i1, at + 8 * i))
    elif bits == 16 and signed:
        present = min(count, size >> 1)
        for i in range(present >> 3):
            put(lanes, 8 * i, reals_8(core.i2, (at >> 1) + 8 * i))
    else:
        present = min(count, 8 * size // bits)
        unpack(core, 0, at, present, bits, signed)
        for i in range(present >> 3):
            put(lanes, 8 * i, reals_8(core.integers[0], 8 * i))
    for i in range(present >> 3, count >> 3):
        put(lanes, 8 * i, reals_8(core.f8, ZEROS))


@compiled
def _unpack_bfp16(
    core: Record, a: int, a_exponents: int, b: int, b_exponents: int, mode: int
) -> None:
    left, right, mantissas = core.reals[0], core.reals[1], core.integers[1]
    unpack(core, 0, a, VECTOR, 8, mode & modes.A_SIGNED != 0)
    unpack(core, 1, b, VECTOR, 8, mode & modes.B_SIGNED != 0)
    for group in range(_GROUP):
        start = group * _GROUP
        a_scale = _BFP16_SCALES[core.u1[a_exponents + group]]
        b_scale = _BFP16_SCALES[core.u1[b_exponents + group]]
        put(left, start, multiply_add(reals_8(core.integers[0], start), a_scale, 0.0))
        for i in range(_GROUP):
            right[i * _GROUP + group] = mantissas[start + i] * b_scale


@inlined
def _by_8_columns(core: Record, at: int, rows: int, terms: int) -> None:
    left, right = core.reals[0], core.reals[1]
    for row in range(rows):
        total = reals_8(core.f8, ZEROS)
        for term in range(terms):
            total = multiply_add(reals_8(right, 8 * term), left[row * terms + term], total)
        put(core.f8, at + 8 * row, total)


@inlined
def _by_4_columns(core: Record, at: int, rows: int, terms: int) -> None:
    left, right = core.reals[0], core.reals[1]
    for row in range(rows):
        total = reals_4(core.f8, ZEROS)
        for term in range(terms):
            total = multiply_add(reals_4(right, 4 * term), left[row * terms + term], total)
        put(core.f8, at + 4 * row, total)


@inlined
def _sum_products(core: Record, at: int, shape: Any) -> None:
    left, right = core.reals[0], core.reals[1]
    lanes, terms, layout = wide(shape[modes.LANES]), wide(shape[modes.TERMS]), shape[modes.LAYOUT]
    if layout == Layout.BY_8X8.value:
        _by_8_columns(core, at, lanes >> 3, 8)
    elif layout == Layout.BY_4X8.value:
        _by_8_columns(core, at, lanes >> 3, 4)
    elif layout == Layout.BY_2X8.value:
        _by_8_columns(core, at, lanes >> 3, 2)
    elif layout == Layout.BY_8X4.value:
        _by_4_columns(core, at, lanes >> 2, 8)
    elif layout == Layout.BY_4X4.value:
        _by_4_columns(core, at, lanes >> 2, 4)
    elif layout == Layout.LANES.value:
        for eighth in range(lanes >> 3):
            i = 8 * eighth
            total = multiply_add(reals_8(left, i), reals_8(right, i), 0.0)
            if terms == 2:
                total = multiply_add(reals_8(left, lanes + i), reals_8(right, lanes + i), total)
            put(core.f8, at + i, total)
    else:
        for lane in range(lanes):
            start, lane_total = shape[modes.FIRST_INDEX] + lane * terms, 0.0
            for term in range(terms):
                pair = INDICES[unsigned(start + term)]
                lane_total += left[pair[0]] * right[pair[1]]
            core.f8[at + lane] = lane_total


@compiled
def multiply(
    core: Record,
    operation: Record,
    result: int,
    a: int,
    b: int,
    mode: int,
    a_exponents: int,
    b_exponents: int,
) -> None:
    """The operation's `mode` is a `Family`. Its `length` is that of A, and `constant` that of B."""
    shape = SHAPES[unsigned(operation.mode), mode >> modes.SHAPE_SHIFT & modes.SHAPE_MASK]
    if not shape[modes.LANES]:
        refuse(core, mode)
        return
    a_bits, b_bits = wide(shape[modes.A_BITS]), wide(shape[modes.B_BITS])
    if a_bits == modes.BFP16:
        _unpack_bfp16(core, a, a_exponents, b, b_exponents, mode)
    else:
        a_count, b_count = wide(shape[modes.A_COUNT]), wide(shape[modes.B_COUNT])
        a_size, b_size = wide(operation.length), wide(operation.constant)
        _unpack_operand(core, 0, a, a_size, a_count, a_bits, mode & modes.A_SIGNED != 0)
        _unpack_operand(core, 1, b, b_size, b_count, b_bits, mode & modes.B_SIGNED != 0)
    _sum_products(core, result >> 3, shape)
    set_word(core, result + PRODUCTS_BYTES, mode)
    core.multiplies += wide(shape[modes.LANES]) * wide(shape[modes.TERMS])


@inlined
def accumulate(
    core: Record, operation: Record, result: int, first: int, second: int, products: int, mode: int
) -> None:
    """The operation's `constant` has the negations that the instruction makes by itself."""
    mode ^= wide(operation.constant)
    size = wide(operation.length)
    if mode & modes.ZERO_FIRST:
        first = ZEROS
    first_factor = -1 if mode & modes.NEGATE_FIRST else 1
    second_factor = -1 if mode & modes.NEGATE_SECOND else 1
    product_factor = -1 if mode & modes.NEGATE_PRODUCT else 1
    if mode & modes.SHIFT_FIRST and not operation.mode:
        first_factor <<= 16
    if mode & modes.NEGATE_PRODUCT and products == ZEROS:
        refuse(core, mode)  # sources disagree on what this bit does to a plain sum
    elif operation.mode:
        for eighth in range(size >> 5):
            i = 8 * eighth
            total = multiply_add(reals_8(core.f8, (products >> 3) + i), product_factor, 0)
            total = multiply_add(reals_8(core.f4, (first >> 2) + i), first_factor, total)
            if second != ZEROS:
                total = multiply_add(reals_8(core.f4, (second >> 2) + i), second_factor, total)
            put(core.f4, (result >> 2) + i, total)
    elif mode & modes.FLOAT_ACCUMULATOR:
        refuse(core, mode)
    elif mode & modes.WIDE_ACCUMULATOR:
        for eighth in range(size >> 6):
            i = 8 * eighth
            sums = multiply_add(integers_8(core.f8, (products >> 3) + i), product_factor, 0)
            sums = multiply_add(integers_8(core.i8, (first >> 3) + i), first_factor, sums)
            if second != ZEROS:
                sums = multiply_add(integers_8(core.i8, (second >> 3) + i), second_factor, sums)
            put(core.i8, (result >> 3) + i, sums)
    else:
        for eighth in range(size >> 5):
            i = 8 * eighth
            total = multiply_add(reals_8(core.f8, (products >> 3) + i), product_factor, 0)
            total = multiply_add(reals_8(core.i4, (first >> 2) + i), first_factor, total)
            if second != ZEROS:
                total = multiply_add(reals_8(core.i4, (second >> 2) + i), second_factor, total)
            put(core.i4, (result >> 2) + i, total)
