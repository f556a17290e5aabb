"""What a matmul core computes, in numpy."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npubench.npu.dtypes import DType
from npubench.npu.kernels import BFP_GROUP, BFP_MANTISSA_BITS
from npubench.npu.parameters import CoreParameters

Bytes = NDArray[np.uint8]
_SAMPLED_BYTES = 128
_SMALL_BYTES = 512  # picking so few one by one is quicker than any call that moves rows
# The order of the axes from a tile's blocks to its rows, and back.
_BY_ROW, _BY_COLUMN = ((0, 2, 1, 3), (0, 2, 1, 3)), ((1, 2, 0, 3), (2, 0, 1, 3))
_F32_EXACT_I8_SUMS = 1024  # so many products of i8 stay within f32's 24 bits


class _Tiles:
    """Bytes that hash quickly, by a sample, and compare in full. They are copied only if kept."""

    def __init__(self, tiles: Bytes):
        self.view, self.kept = tiles, b""

    def keep(self) -> Bytes:
        self.kept = self.view.tobytes()
        self.view = np.frombuffer(self.kept, np.uint8)
        return self.view

    def __hash__(self) -> int:
        return hash(self.view[:: len(self.view) // _SAMPLED_BYTES | 1].tobytes())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Tiles) or len(self.view) != len(other.view):
            return False
        kept, view = (self.kept, other.view) if self.kept else (other.kept, self.view)
        return kept.startswith(view.data)  # the one comparison of buffers that is a memcmp


class _Format(NamedTuple):
    """How an operand lies in L1. `size` is its M or N. K runs across the stored tile, or down."""

    dtype: DType
    size: int
    size_block: int
    k: int
    k_block: int
    k_is_across: bool
    blocks_by_column: bool
    block_float: bool


@np.errstate(all="ignore")  # a damaged binary may feed a core anything
def multiply(core: CoreParameters, a: Bytes, b: Bytes, c: Bytes | None = None) -> Bytes:
    """Adds the products of some trips to a C tile, or to zero. All are as they lie in L1."""
    (m, n, k), (m0, n0, _) = core.tile, core.block
    a_format, b_format = _formats(core)
    left, right = _operand(a, a_format), _operand(b, b_format)
    out = core.out_dtype.numpy
    blocks = (n // n0, m // m0, m0, n0) if core.blocks_by_column else (m // m0, n // n0, m0, n0)
    to_rows, to_blocks = _BY_COLUMN if core.blocks_by_column else _BY_ROW
    if c is None:
        total = np.zeros((m, n), out)
    else:
        total = c.view(out).reshape(blocks).transpose(to_rows).reshape(m, n)
    if core.out_dtype is DType.BF16:
        for trip in range(0, len(left), k):
            product = left[trip : trip + k].T @ right[trip : trip + k]
            total = (total.astype(np.float32) + core.repeats * product).astype(out)
    else:
        product = left.T @ right if core.dtype.is_float else _integer_product(left, right)
        if core.repeats != 1:
            product *= core.repeats
        total = (total + product).astype(out, copy=False)
    return total.reshape(m // m0, m0, n // n0, n0).transpose(to_blocks).ravel().view(np.uint8)


@lru_cache(maxsize=256)
def _formats(core: CoreParameters) -> tuple[_Format, _Format]:
    (m, n, k), (m0, n0, k0) = core.tile, core.block
    order = core.blocks_by_column, core.kernel.is_block_float
    return (
        _Format(core.dtype, m, m0, k, k0, not core.a_transposed, *order),
        _Format(core.dtype, n, n0, k, k0, core.b_transposed, *order),
    )


def _operand(tiles: Bytes, form: _Format) -> NDArray[Any]:
    """The trips' tiles as one K by `size` matrix."""
    if len(tiles) > _SMALL_BYTES:
        return _large_operand(_Tiles(tiles), form)
    return _as_matrix(tiles[_order(len(tiles), form)], form)


@lru_cache(maxsize=64)  # a broadcast gives several cores the same bytes
def _large_operand(tiles: _Tiles, form: _Format) -> NDArray[Any]:
    return _as_matrix(_out_of_blocks(tiles.keep(), form), form)


@lru_cache(maxsize=64)
def _order(size: int, form: _Format) -> NDArray[np.intp]:
    return _out_of_blocks(np.arange(size), form)


def _out_of_blocks(tiles: NDArray[Any], form: _Format) -> NDArray[Any]:
    """`tiles` has an element for each byte."""
    axes = (form.size, form.size_block), (form.k, form.k_block)
    (rows, block_rows), (columns, block_columns) = axes if form.k_is_across else axes[::-1]
    down, across = rows // block_rows, columns // block_columns
    # A block's row moves as one item, which is several times faster than element by element.
    items = tiles.view(f"V{block_columns * form.dtype.bytes * tiles.itemsize}")
    if form.blocks_by_column:
        stored = items.reshape(-1, across, down, block_rows).transpose(0, 2, 3, 1)
    else:
        stored = items.reshape(-1, down, across, block_rows).transpose(0, 1, 3, 2)
    if form.k_is_across:
        stored = stored.transpose(1, 2, 0, 3)
    return stored.ravel().view(tiles.dtype)


def _as_matrix(ordered: Bytes, form: _Format) -> NDArray[Any]:
    values: NDArray[Any] = ordered.view(form.dtype.numpy)
    if form.dtype is DType.BF16:
        values = np.left_shift(values.view(np.uint16), 16, dtype=np.uint32).view(np.float32)
    matrix = values.reshape(form.size, -1).T if form.k_is_across else values.reshape(-1, form.size)
    return _block_float(matrix) if form.block_float else matrix


@np.errstate(all="ignore")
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
