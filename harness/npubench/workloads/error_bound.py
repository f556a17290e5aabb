"""How far a correct float matmul can be from the reference. docs/numerics.md has the derivation."""

from collections.abc import Callable, Hashable
from threading import Lock
from weakref import WeakKeyDictionary

import numpy as np

from npubench.npu.dtypes import DType
from npubench.npu.kernels import BFP_GROUP, BFP_MANTISSA_BITS
from npubench.workloads.interface import Floats, Operands, Trial

# The relative error of one rounding. The host rounds to nearest; the NPU may truncate.
_HOST_F32, _NPU_F32 = 2.0**-24, 2.0**-23
_HOST_BF16, _NPU_BF16 = 2.0**-8, 2.0**-7
_SMALLEST_K_TILE = 8
_BAND_ELEMENTS = 2**17  # of the running sums, so that they stay in the processor's cache

_terms: WeakKeyDictionary[Trial, dict[Hashable, Floats]] = WeakKeyDictionary()
_terms_lock = Lock()


def error_bound(
    trial: Trial, operands: Operands, *, block_float: bool, k_tile: int | None
) -> Floats:
    """`operands` are the trial's A and B, turned so that K is the last axis of both."""
    k = operands[0].shape[-1]
    bound = _once(trial, ("sum", block_float), lambda: _sum_error(operands, block_float))
    if trial.operation.out_dtype == DType.BF16:
        depth = min(k_tile or _SMALLEST_K_TILE, k)
        growth = np.float32((1 + _NPU_BF16) * (1 + _gamma(depth + 1, _NPU_F32)))
        with np.errstate(over="ignore"):  # after thousands of roundings nothing can be promised
            stores = _once(trial, ("stores", depth), lambda: _store_error(operands, depth, growth))
            bound = bound * growth ** -(-k // depth)
            bound += stores
            bound += _HOST_BF16 * np.abs(trial.expected, dtype=np.float32)
    # The bound is itself computed in f32.
    with np.errstate(over="ignore"):
        return bound * np.float32(1 + _gamma(3 * k + 16, _NPU_F32))


def _once(trial: Trial, key: Hashable, compute: Callable[[], Floats]) -> Floats:
    with _terms_lock:
        terms = _terms.setdefault(trial, {})
        if key not in terms:
            terms[key] = compute()
        return terms[key]


def _gamma(roundings: int, unit: float) -> float:
    """The relative error after so many roundings."""
    return roundings * unit / (1 - roundings * unit)


def _sum_error(operands: Operands, block_float: bool) -> Floats:
    """The error of summing in f32, on both sides, and of converting to block floating point."""
    a, b = (np.abs(operand, dtype=np.float32) for operand in operands)
    k = a.shape[-1]
    summing = np.float32(_gamma(k + 1, _NPU_F32) + _gamma(k, _HOST_F32))
    if not block_float:
        a *= summing
        return a @ b.mT
    b_shift = _block_float_shift(b)
    error = a @ b_shift.mT
    b += b_shift
    del b_shift
    a_shift = _block_float_shift(a)
    a += a_shift
    a *= summing
    a += a_shift
    error += a @ b.mT
    return error


def _block_float_shift(magnitudes: Floats) -> Floats:
    """How far each value moves at most, whichever neighbouring step it is rounded to."""
    *outer, k = magnitudes.shape
    padded = np.zeros((*outer, k + -k % BFP_GROUP), np.float32)
    padded[..., :k] = magnitudes
    groups = padded.reshape(-1, BFP_GROUP)
    largest = groups[:, 0].copy()
    for lane in range(1, BFP_GROUP):  # several times faster than a reduction over a short axis
        np.maximum(largest, groups[:, lane], out=largest)
    step = np.ldexp(np.float32(1), np.frexp(largest)[1] - BFP_MANTISSA_BITS)[:, None]
    groups /= step
    groups -= np.floor(groups)
    np.maximum(groups, 1 - groups, out=groups, where=groups > 0)
    groups *= step
    return padded[..., :k]


def _store_error(operands: Operands, depth: int, growth: np.float32) -> Floats:
    """The error of rounding the running sum to bf16 after each K tile."""
    a, b = (operand.astype(np.float32) for operand in operands)
    (*batch, m, k), n = a.shape, b.shape[-2]
    error = np.zeros((*batch, m, n), np.float32)
    rows = max(1, _BAND_ELEMENTS // n)
    for top in range(0, m, rows):
        band = error[..., top : top + rows, :]
        running, scratch = np.zeros_like(band), np.empty_like(band)
        for start in range(0, k, depth):
            tile = slice(start, start + depth)
            running += np.matmul(a[..., top : top + rows, tile], b[..., tile].mT, out=scratch)
            band *= growth
            band += np.abs(running, out=scratch)
    error *= growth - 1
    return error
