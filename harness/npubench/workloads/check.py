"""Judge the output of a launch, and say which of its tiles are wrong in which way."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npubench.workloads.interface import BaseOperation, Shape, Trial

Mask = NDArray[np.bool_]

_TILES_NAMED = 3  # of each kind
# Quiet NaNs, by element size, with a payload that arithmetic does not produce.
_POISON_NAN = {2: 0x7FDA, 4: 0x7FDA_5A5A}


@dataclass(frozen=True)
class Arithmetic:
    """How the design under test computes. None means not known, or not a matmul."""

    block_float: bool = False
    k_tile: int | None = None
    output_tile: tuple[int, int] | None = None


@dataclass(frozen=True)
class Judgement:
    wrong: int  # elements
    max_abs_error: float  # infinite if a wrong element is NaN
    message: str  # empty if nothing is wrong

    @property
    def ok(self) -> bool:
        return self.wrong == 0


def poison(trial: Trial) -> NDArray[Any]:
    """What to put in the output before a launch. Each element to be written fails the check."""
    bits = _bits(trial.expected)
    if (untouched := trial.operation.untouched) is not None:
        return np.where(untouched, bits, ~bits).view(trial.expected.dtype)
    if not trial.exact and not trial.operation.compares_numbers(trial):
        sign = bits.dtype.type(1 << 8 * bits.itemsize - 1)  # ~0 would be within a tolerance of 0
        return np.asarray(bits ^ sign).view(trial.expected.dtype)
    poisoned = (
        np.full_like(bits, _POISON_NAN[bits.itemsize])
        if trial.operation.compares_numbers(trial)
        else ~bits
    )
    return poisoned.view(trial.expected.dtype)


def check(
    trial: Trial,
    actual: NDArray[Any],
    arithmetic: Arithmetic,
    previous: Trial | NDArray[Any] | None = None,
) -> Judgement:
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
        bound = trial.operation.tolerance(
            trial, block_float=arithmetic.block_float, k_tile=arithmetic.k_tile
        )
        error = _distance(actual, expected, np.float32)
        if not np.isfinite(error).all():
            error[_same_non_number(trial, actual)] = 0
        wrong = (error > bound) | ~np.isfinite(error)
    largest = float(np.nan_to_num(error.max(initial=0), nan=np.inf, posinf=np.inf))
    count = int(np.count_nonzero(wrong))
    if not count:
        return Judgement(0, largest, "")

    earlier = previous.expected if isinstance(previous, Trial) else previous
    tiles = _describe_tiles(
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
    return Judgement(count, largest, message)


def _same_non_number(trial: Trial, actual: NDArray[Any]) -> NDArray[np.bool_]:
    """A function such as `log` gives infinities and NaNs of its own."""
    with np.errstate(invalid="ignore"):
        same = (actual == trial.expected) | (np.isnan(actual) & np.isnan(trial.expected))
    return np.asarray(same & (_bits(actual) != _bits(poison(trial))))


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(f"u{array.itemsize}")


def _differs(trial: Trial, actual: NDArray[Any], other: NDArray[Any]) -> NDArray[np.bool_]:
    if trial.operation.compares_numbers(trial):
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
    if trial.operation.compares_numbers(trial):
        return f"{float(array[index]):.9g}"
    if trial.operation.uses_cores:
        return str(array[index])
    return f"0x{_bits(array)[index]:0{2 * array.itemsize}x}"


def _describe_tiles(
    operation: BaseOperation,
    output_tile: tuple[int, int] | None,
    *,
    wrong: Mask,
    unwritten: Mask,
    stale: Mask | None,
) -> str:
    """Such as `1 of 4 tiles. 1 stale: tile (0, 1) at rows 0-31, columns 32-63`."""
    inner = operation.mismatch_tile(output_tile)
    tile = (1,) * (wrong.ndim - len(inner)) + inner
    failed = _any_in_tile(wrong, tile)
    kinds = {
        "never written": ~_any_in_tile(~unwritten, tile),
        "partly written": ~_any_in_tile(wrong & ~unwritten, tile),
    }
    if stale is not None:
        kinds["stale (from the launch before)"] = ~_any_in_tile(wrong & ~stale, tile)
    kinds["with wrong values"] = failed

    sentences = [f"{np.count_nonzero(failed):,} of {failed.size:,} tiles"]
    for kind, matches in kinds.items():
        found = np.flatnonzero(failed & matches)
        failed = failed & ~matches
        if found.size:
            first = np.transpose(np.unravel_index(found[:_TILES_NAMED], failed.shape)).tolist()
            names = [_name_tile(operation, tile, index) for index in first]
            if found.size > _TILES_NAMED:
                names.append(f"and {found.size - _TILES_NAMED:,} more")
            sentences.append(f"{found.size:,} {kind}: {'; '.join(names)}")
    return ". ".join(sentences)


def _any_in_tile(mask: Mask, tile: Shape) -> Mask:
    for axis, extent in reversed(list(enumerate(tile))):
        if extent > 1:
            mask = np.logical_or.reduceat(mask, np.arange(0, mask.shape[axis], extent), axis=axis)
    return mask


def _name_tile(operation: BaseOperation, tile: Shape, index: list[int]) -> str:
    ranges = []
    for position, extent, size in zip(index, tile, operation.output_shape, strict=True):
        first, last = position * extent, min((position + 1) * extent, size) - 1
        ranges.append(str(first) if first == last else f"{first}-{last}")
    return operation.name_tile(index, ranges)
