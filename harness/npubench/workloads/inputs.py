"""Random operands. docs/numerics.md explains why the exact ones are exact."""

from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npubench.npu.dtypes import DType
from npubench.npu.kernels import BFP_MANTISSA_BITS
from npubench.workloads.operations import Computation, Dispatch, Matmul, Shape, input_tensors

Operands = tuple[NDArray[Any], ...]

_F32_WHOLE_NUMBERS = 2**24  # f32 holds every whole number up to this
# The product of these three, 128, bounds each running sum. bf16 holds whole numbers up to 256.
_CHAINS, _LEVEL_LIMIT, _WEIGHT_LIMIT = 16, 4, 2


def random_bits(operation: Computation, rng: np.random.Generator) -> Operands:
    return tuple(
        rng.integers(0, 256**dtype.bytes, shape, dtype=f"u{dtype.bytes}").view(dtype.numpy)
        for shape, dtype in input_tensors(operation)
    )


def ordinary_floats(matmul: Matmul, rng: np.random.Generator) -> Operands:
    return tuple(_uniform(rng, shape, matmul.dtype) for shape in matmul.input_shapes)


def dispatch_inputs(dispatch: Dispatch, rng: np.random.Generator, *, small: bool) -> Operands:
    """Small whole numbers saturate no clamp. No integer is zero, since it may be a divisor."""
    return tuple(
        _uniform(rng, shape, dtype)
        if dtype.is_float and not small
        else _nonzero(rng, 2 if small else 127, shape).astype(dtype.numpy)
        for shape, dtype in input_tensors(dispatch)
    )


def _uniform(rng: np.random.Generator, shape: Shape, dtype: DType) -> NDArray[Any]:
    """From -1 to 1, with every bit of the mantissa in use."""
    return (rng.random(shape, np.float32) * 2 - 1).astype(dtype.numpy, copy=False)


def exact_floats(matmul: Matmul, rng: np.random.Generator) -> Operands:
    """Whole numbers that no kernel and no K tile has to round."""
    if matmul.out_dtype == DType.BF16:
        operands = _telescoping(matmul, rng)
    else:
        limit = min(2**BFP_MANTISSA_BITS - 1, isqrt(_F32_WHOLE_NUMBERS // matmul.k))
        operands = tuple(_nonzero(rng, limit, shape) for shape in matmul.input_shapes)
    return tuple(operand.astype(matmul.dtype.numpy, order="C") for operand in operands)


def _telescoping(matmul: Matmul, rng: np.random.Generator) -> Operands:
    """Dense operands whose running sums stay small at any K.

    Steps of K that are `_CHAINS` apart form a chain. A holds the differences between random levels
    along a chain and B one weight for all of it, so a chain's sum is its last level times that.
    """
    batch = matmul.output_shape[:-2]
    levels = _nonzero(rng, _LEVEL_LIMIT, (*batch, matmul.m, matmul.k))
    a = levels.copy()
    a[..., _CHAINS:] -= levels[..., :-_CHAINS]
    weights = _nonzero(rng, _WEIGHT_LIMIT, (*batch, _CHAINS, matmul.n))
    b = weights[..., np.arange(matmul.k) % _CHAINS, :]
    # These cancel in each product, unless a tile of A meets the wrong tile of B.
    signs = _nonzero(rng, 1, (matmul.k,))
    a *= signs
    b *= signs[:, None]
    return a.mT if matmul.a_transposed else a, b.mT if matmul.b_transposed else b


def _nonzero(rng: np.random.Generator, limit: int, shape: Shape) -> NDArray[np.int8]:
    """Whole numbers from -limit to limit, without zero."""
    values = rng.integers(-limit, limit, shape, dtype=np.int8)
    values += values >= 0
    return values
