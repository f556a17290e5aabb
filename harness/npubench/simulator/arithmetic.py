"""What a matmul core computes, in numpy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from npubench.npu.dtypes import DType
from npubench.npu.kernels import BFP_GROUP, BFP_MANTISSA_BITS
from npubench.npu.parameters import CoreParameters

Bytes = NDArray[np.uint8]
_F32_EXACT_I8_SUMS = 1024  # so many products of i8 stay within f32's 24 bits


def multiply(core: CoreParameters, a: Bytes, b: Bytes, c: Bytes | None = None) -> Bytes:
    """Adds the products of some trips to a C tile, or to zero. All are as they lie in L1."""
    (m, n, k), (m0, n0, _) = core.tile, core.block
    left = _operand(core, a, m, m0, k_is_across=not core.a_transposed)
    right = _operand(core, b, n, n0, k_is_across=core.b_transposed)
    if core.kernel.is_block_float:
        left, right = _block_float(left), _block_float(right)
    out = core.out_dtype.numpy
    blocks = (n // n0, m // m0, m0, n0) if core.blocks_by_column else (m // m0, n // n0, m0, n0)
    to_rows = (1, 2, 0, 3) if core.blocks_by_column else (0, 2, 1, 3)
    total = np.zeros((m, n), out)
    if c is not None:
        total = c.view(out).reshape(blocks).transpose(to_rows).reshape(m, n)
    with np.errstate(all="ignore"):  # a damaged binary may feed a core anything
        if core.out_dtype is DType.BF16:
            for trip in range(0, len(left), k):
                product = left[trip : trip + k].T @ right[trip : trip + k]
                total = (total.astype(np.float32) + core.repeats * product).astype(out)
        elif core.dtype.is_float:
            total = (total + core.repeats * (left.T @ right)).astype(out)
        else:
            total = (total + core.repeats * _integer_product(left, right)).astype(out)
    in_blocks = total.reshape(m // m0, m0, n // n0, n0).transpose(np.argsort(to_rows))
    return in_blocks.ravel().view(np.uint8)


def _operand(
    core: CoreParameters, tiles: Bytes, size: int, block: int, k_is_across: bool
) -> NDArray[Any]:
    """The trips' tiles as one K by `size` matrix. K runs across the stored tile, or down it."""
    k, k0 = core.tile[2], core.block[2]
    rows, columns = ((size, block), (k, k0)) if k_is_across else ((k, k0), (size, block))
    # A block's row moves as one item, which is several times faster than element by element.
    block_rows = tiles.view(f"V{columns[1] * core.dtype.bytes}")
    down, across = rows[0] // rows[1], columns[0] // columns[1]
    if core.blocks_by_column:
        stored = block_rows.reshape(-1, across, down, rows[1]).transpose(0, 2, 3, 1)
    else:
        stored = block_rows.reshape(-1, down, across, rows[1]).transpose(0, 1, 3, 2)
    if k_is_across:
        stored = stored.transpose(1, 2, 0, 3)
    elements = stored.ravel().view(core.dtype.numpy)
    if core.dtype is DType.BF16:
        elements = np.left_shift(elements.view(np.uint16), 16, dtype=np.uint32).view(np.float32)
    return elements.reshape(size, -1).T if k_is_across else elements.reshape(-1, size)


def _block_float(operand: NDArray[np.float32]) -> NDArray[np.float32]:
    groups = np.ascontiguousarray(operand).reshape(-1, BFP_GROUP, operand.shape[1])
    _, exponent = np.frexp(np.abs(groups).max(axis=1, keepdims=True))
    smallest = np.finfo(np.float32).minexp
    step = np.ldexp(np.float32(1), np.maximum(exponent - BFP_MANTISSA_BITS, smallest))
    most = (1 << BFP_MANTISSA_BITS) - 1
    rounded: NDArray[np.float32] = np.rint(groups / step).clip(-most, most) * step
    return rounded.reshape(operand.shape)


def _integer_product(left: NDArray[Any], right: NDArray[Any]) -> NDArray[np.int64]:
    """Right in its low 32 bits. Floats hold these sums exactly, and BLAS has no integers."""

    def exact(a: NDArray[Any], b: NDArray[Any], via: type = np.float64) -> NDArray[np.int64]:
        product: NDArray[np.int64] = (a.astype(via).T @ b.astype(via)).astype(np.int64)
        return product

    if left.dtype == np.int8 and len(left) <= _F32_EXACT_I8_SUMS:
        return exact(left, right, np.float32)
    if left.dtype != np.int32:
        return exact(left, right)
    left_low, right_low = left & 0xFFFF, right & 0xFFFF
    carried = exact(left >> 16, right_low) + exact(left_low, right >> 16)
    return exact(left_low, right_low) + (carried << 16)
