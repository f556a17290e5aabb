"""Judge the output of a launch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npubench.workloads.error_bound import error_bound
from npubench.workloads.mismatch import describe_tiles
from npubench.workloads.operations import Dispatch, Matmul, Pack
from npubench.workloads.trials import Trial

# Quiet NaNs, by element size, with a payload that arithmetic does not produce.
_POISON_NAN = {2: 0x7FDA, 4: 0x7FDA_5A5A}


@dataclass(frozen=True)
class Arithmetic:
    """How the design under test computes. None means not known, or not a matmul."""

    block_float: bool = False
    k_tile: int | None = None
    output_tile: tuple[int, int] | None = None


@dataclass(frozen=True)
class Verdict:
    wrong: int  # elements
    max_abs_error: float  # infinite if a wrong element is NaN
    message: str  # empty if nothing is wrong

    @property
    def ok(self) -> bool:
        return self.wrong == 0


def poison(trial: Trial) -> NDArray[Any]:
    """What to put in the output before a launch. Every element of it fails the check."""
    bits = _bits(trial.expected)
    if not trial.exact and not _sums_floats(trial):
        sign = bits.dtype.type(1 << 8 * bits.itemsize - 1)  # ~0 would be within a tolerance of 0
        return np.asarray(bits ^ sign).view(trial.expected.dtype)
    poisoned = np.full_like(bits, _POISON_NAN[bits.itemsize]) if _sums_floats(trial) else ~bits
    return poisoned.view(trial.expected.dtype)


def check(
    trial: Trial,
    actual: NDArray[Any],
    arithmetic: Arithmetic,
    previous: Trial | NDArray[Any] | None = None,
) -> Verdict:
    """`previous` is the output of the launch before, or its trial: what stale tiles hold."""
    expected = trial.expected
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        raise ValueError(
            f"expected {expected.dtype}{list(expected.shape)}, "
            f"not {actual.dtype}{list(actual.shape)}"
        )
    bound = None
    if trial.exact:
        wrong = _differs(trial, actual, expected)
        error = _distance(actual[wrong], expected[wrong], np.float64)
    else:
        bound = error_bound(trial, block_float=arithmetic.block_float, k_tile=arithmetic.k_tile)
        error = _distance(actual, expected, np.float32)
        if isinstance(trial.operation, Dispatch):
            error[_same_non_number(trial, actual)] = 0
        wrong = (error > bound) | ~np.isfinite(error)
    largest = float(np.nan_to_num(error.max(initial=0), nan=np.inf, posinf=np.inf))
    count = int(np.count_nonzero(wrong))
    if not count:
        return Verdict(0, largest, "")

    earlier = previous.expected if isinstance(previous, Trial) else previous
    tiles = describe_tiles(
        trial.operation,
        arithmetic.output_tile,
        wrong=wrong,
        unwritten=_bits(actual) == _bits(poison(trial)),
        stale=None if earlier is None else ~_differs(trial, actual, earlier),
    )
    first = tuple(int(index) for index in np.unravel_index(wrong.argmax(), wrong.shape))
    example = f"{list(first)} is {_show(trial, actual, first)}"
    example += f", expected {_show(trial, expected, first)}"
    if bound is not None:
        example += f" within {bound[first]:.3g}"
    message = f"{count:,} of {wrong.size:,} elements are wrong, in {tiles}. Element {example}"
    return Verdict(count, largest, message)


def _sums_floats(trial: Trial) -> bool:
    if isinstance(trial.operation, Dispatch):
        return trial.operation.out_dtype.is_float and not trial.exact
    return isinstance(trial.operation, Matmul) and trial.operation.dtype.is_float


def _same_non_number(trial: Trial, actual: NDArray[Any]) -> NDArray[np.bool_]:
    """A function such as `log` gives infinities and NaNs of its own."""
    with np.errstate(invalid="ignore"):
        same = (actual == trial.expected) | (np.isnan(actual) & np.isnan(trial.expected))
    return np.asarray(same & (_bits(actual) != _bits(poison(trial))))


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(f"u{array.itemsize}")


def _differs(trial: Trial, actual: NDArray[Any], other: NDArray[Any]) -> NDArray[np.bool_]:
    """Sums are compared as numbers, since either zero is right. All else is compared as bits."""
    if _sums_floats(trial):
        with np.errstate(invalid="ignore"):
            return np.asarray(actual != other)
    return np.asarray(_bits(actual) != _bits(other))


def _distance(actual: NDArray[Any], expected: NDArray[Any], dtype: type[Any]) -> NDArray[Any]:
    with np.errstate(invalid="ignore", over="ignore"):
        distance: NDArray[Any] = actual.astype(dtype)
        distance -= expected.astype(dtype, copy=False)
    np.abs(distance, out=distance)
    return distance


def _show(trial: Trial, array: NDArray[Any], index: tuple[int, ...]) -> str:
    if _sums_floats(trial):
        return f"{float(array[index]):.9g}"
    if not isinstance(trial.operation, Pack):
        return str(array[index])
    return f"0x{_bits(array)[index]:0{2 * array.itemsize}x}"
