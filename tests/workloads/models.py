"""What the operations compute, in numpy alone."""

import ml_dtypes
import numpy as np

from npubench.workloads.operations import Matmul
from npubench.workloads.trials import Trial


def oriented(matmul, inputs, dtype):
    a, b = (operand.astype(dtype) for operand in inputs)
    return a.mT if matmul.a_transposed else a, b.mT if matmul.b_transposed else b


def product(matmul, inputs):
    a, b = oriented(matmul, inputs, np.float64 if matmul.dtype.is_float else np.int64)
    return (a @ b).astype(matmul.out_dtype.numpy)


def packed(pack, plain):
    out = np.zeros(pack.packed_shape, plain.dtype)
    index = list(np.indices(plain.shape))
    inner = []
    for dim, tile in zip(pack.inner_dims_pos, pack.inner_tiles, strict=True):
        inner.append(index[dim] % tile)
        index[dim] = index[dim] // tile
    outer = [index[dim] for dim in pack.outer_dims_perm or range(plain.ndim)]
    out[(*outer, *inner)] = plain
    return out


def trial_of(operation, inputs, exact=True):
    compute = product if isinstance(operation, Matmul) else lambda pack, x: packed(pack, *x)
    return Trial(operation, inputs, compute(operation, inputs), exact)


def block_float(values, rounding):
    """Quantise along the last axis."""
    out = np.empty_like(values)
    for start in range(0, values.shape[-1], 8):
        group = values[..., start : start + 8]
        step = 2.0 ** (np.frexp(np.abs(group).max(axis=-1, keepdims=True))[1] - 7)
        out[..., start : start + 8] = np.clip(rounding(group / step), -127, 127) * step
    return out


def core(matmul, inputs, k_tile, *, bfp=None, truncate=False, dropped=None):
    """A float matmul as a core does it. `bfp` rounds to block floating point."""
    a, b = oriented(matmul, inputs, np.float32)
    if bfp:
        a, b = block_float(a, bfp), block_float(b.mT, bfp).mT
    c = np.zeros(matmul.output_shape, matmul.out_dtype.numpy)
    for number, start in enumerate(range(0, matmul.k, k_tile)):
        if number == dropped:
            continue
        tile = slice(start, start + k_tile)
        total = c.astype(np.float32) + a[..., tile] @ b[..., tile, :]
        if truncate and c.dtype == ml_dtypes.bfloat16:
            total = (total.view(np.uint32) & 0xFFFF_0000).view(np.float32)
        c = total.astype(c.dtype)
    return c


def exact_inputs(operation, rng):
    inputs, exact = operation.draw_inputs(rng, first=True)
    assert exact
    return inputs


def ordinary_floats(matmul, rng):
    return matmul.draw_inputs(rng, first=False)[0]
