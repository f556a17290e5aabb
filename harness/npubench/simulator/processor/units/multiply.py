"""The vector multiplier, and the adder that follows it some cycles later.

Products are summed in float64, which holds those of every integer mode exactly.
"""

from typing import Any

import numpy as np

from npubench.simulator.engine.jit import Record, compiled
from npubench.simulator.processor.state import MAX_PRODUCTS, VECTOR, ZEROS
from npubench.simulator.processor.units import modes
from npubench.simulator.processor.units.file import refuse, set_word, unpack, unpack_bf16, wide
from npubench.simulator.processor.units.modes import INDICES, SHAPES, Layout
from npubench.simulator.processor.units.simd import (
    move_8,
    row_by_4x4,
    row_by_4x8,
    row_by_8x4,
    row_by_8x8,
)

PRODUCTS_BYTES = 8 * MAX_PRODUCTS  # in the result, the mode follows them
_GROUP = 8
_BFP16_SCALES = 2.0 ** (np.arange(256) - 133)
_SMALLEST_NORMAL = float(np.finfo(np.float32).smallest_normal)


@compiled
def _unpack_operand(
    core: Record, lanes: Any, at: int, size: int, count: int, bits: int, signed: bool
) -> None:
    """A register of `size` bytes may hold fewer elements than the mode reads. The rest are 0."""
    present = 8 * size // (16 if bits == modes.BF16 else bits) if count * 4 > size else count
    if bits == modes.BF16:
        unpack_bf16(core, lanes, at, min(count, present))
    else:
        unpack(core, lanes, at, min(count, present), bits, signed)
    for i in range(present, count, 8):
        move_8(lanes, i, core.f8, ZEROS)


@compiled
def _unpack_bfp16(
    core: Record, a: int, a_exponents: int, b: int, b_exponents: int, mode: int
) -> None:
    left, right = core.reals[0], core.reals[1]
    mantissas = core.reals[2]
    unpack(core, left, a, VECTOR, 8, mode & modes.A_SIGNED != 0)
    unpack(core, mantissas, b, VECTOR, 8, mode & modes.B_SIGNED != 0)
    for group in range(_GROUP):
        a_scale = _BFP16_SCALES[core.u1[a_exponents + group]]
        b_scale = _BFP16_SCALES[core.u1[b_exponents + group]]
        for i in range(_GROUP):
            left[group * _GROUP + i] *= a_scale
            right[i * _GROUP + group] = mantissas[group * _GROUP + i] * b_scale


@compiled
def _sum_products(core: Record, at: int, shape: Any) -> None:
    left, right = core.reals[0], core.reals[1]
    lanes, terms, layout = wide(shape[modes.LANES]), wide(shape[modes.TERMS]), shape[modes.LAYOUT]
    if layout == Layout.BY_8X8.value:
        for row in range(lanes >> 3):
            row_by_8x8(core.f8, at + 8 * row, left, 8 * row, right)
    elif layout == Layout.BY_8X4.value:
        for row in range(lanes >> 2):
            row_by_8x4(core.f8, at + 4 * row, left, 8 * row, right)
    elif layout == Layout.BY_4X8.value:
        for row in range(lanes >> 3):
            row_by_4x8(core.f8, at + 8 * row, left, 4 * row, right)
    elif layout == Layout.BY_4X4.value:
        for row in range(lanes >> 2):
            row_by_4x4(core.f8, at + 4 * row, left, 4 * row, right)
    elif layout == Layout.LANES.value and terms == 1:
        sums = core.f8[at:]
        for lane in range(lanes):
            sums[lane] = left[lane] * right[lane]
    else:
        indices = INDICES[shape[modes.FIRST_INDEX] :]
        for lane in range(lanes):
            total = 0.0
            for term in range(lane * terms, (lane + 1) * terms):
                total += left[indices[term, 0]] * right[indices[term, 1]]
            core.f8[at + lane] = total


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
    """The operation's `mode` is a `Family`. Its `size` is that of A, and `constant` that of B."""
    shape = SHAPES[operation.mode, mode >> modes.SHAPE_SHIFT & modes.SHAPE_MASK]
    if not shape[modes.LANES]:
        refuse(core, mode)
        return
    a_bits, b_bits = wide(shape[modes.A_BITS]), wide(shape[modes.B_BITS])
    if a_bits == modes.BFP16:
        _unpack_bfp16(core, a, a_exponents, b, b_exponents, mode)
    else:
        a_count, b_count = wide(shape[modes.A_COUNT]), wide(shape[modes.B_COUNT])
        a_signed, b_signed = mode & modes.A_SIGNED != 0, mode & modes.B_SIGNED != 0
        a_size, b_size = wide(operation.size), wide(operation.constant)
        _unpack_operand(core, core.reals[0], a, a_size, a_count, a_bits, a_signed)
        _unpack_operand(core, core.reals[1], b, b_size, b_count, b_bits, b_signed)
    _sum_products(core, result >> 3, shape)
    set_word(core, result + PRODUCTS_BYTES, mode)
    core.multiplies += wide(shape[modes.LANES]) * wide(shape[modes.TERMS])


@compiled
def _add_integers(
    sums: Any, first: Any, second: Any, products: Any, count: int, mode: int, bits: int
) -> None:
    first_factor = 0 if mode & modes.ZERO_FIRST else 1 << 16 if mode & modes.SHIFT_FIRST else 1
    if mode & modes.NEGATE_FIRST:
        first_factor = -first_factor
    # A number is negated by flipping its bits and adding one.
    flip_second = -1 if mode & modes.NEGATE_SECOND else 0
    flip_product = -1 if mode & modes.NEGATE_PRODUCT else 0
    mask = (1 << 32) - 1 if bits == 32 else -1
    for i in range(count):
        total = wide(first[i]) * first_factor - flip_second - flip_product
        total += (wide(second[i]) ^ flip_second) + (wide(products[i]) ^ flip_product)
        sums[i] = total & mask


@compiled
def _add_floats(sums: Any, first: Any, second: Any, products: Any, count: int, mode: int) -> None:
    first_sign = -1.0 if mode & modes.NEGATE_FIRST else 1.0
    second_sign = -1.0 if mode & modes.NEGATE_SECOND else 1.0
    product_sign = -1.0 if mode & modes.NEGATE_PRODUCT else 1.0
    for i in range(count):
        total = first_sign * np.float64(first[i]) + second_sign * np.float64(second[i])
        total += product_sign * products[i]
        sums[i] = 0.0 if abs(total) < _SMALLEST_NORMAL else total


@compiled
def accumulate(
    core: Record, operation: Record, result: int, first: int, second: int, products: int, mode: int
) -> None:
    """The operation's `constant` has the negations that the instruction makes by itself."""
    mode ^= wide(operation.constant)
    size = wide(operation.size)
    terms = core.f8[products >> 3 :]
    if mode & modes.ZERO_FIRST:
        first = ZEROS
    if operation.mode:
        f4 = core.f4
        _add_floats(f4[result >> 2 :], f4[first >> 2 :], f4[second >> 2 :], terms, size >> 2, mode)
    elif mode & modes.FLOAT_ACCUMULATOR:
        refuse(core, mode)
    elif mode & modes.WIDE_ACCUMULATOR:
        i8 = core.i8
        sums = i8[result >> 3 :]
        _add_integers(sums, i8[first >> 3 :], i8[second >> 3 :], terms, size >> 3, mode, 64)
    else:
        u4 = core.u4
        sums = u4[result >> 2 :]
        _add_integers(sums, u4[first >> 2 :], u4[second >> 2 :], terms, size >> 2, mode, 32)
