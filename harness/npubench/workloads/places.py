"""Where a tensor's elements lie in a buffer, in a form that a program without numpy can follow."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple


class Axis(NamedTuple):
    """Index i lies `i // tile * stride + i % tile * inner_stride` elements on."""

    size: int
    stride: int
    tile: int = 1
    inner_stride: int = 0


class Places(NamedTuple):
    """An element lies at `start` plus what each axis adds."""

    axes: tuple[Axis, ...]
    start: int = 0
    rest: int | None = 0  # the bits of every other element; None if a launch leaves them alone


def address_order(dims: Sequence[tuple[int, int]]) -> tuple[int, ...]:
    """The positions of these sizes and strides, from the largest stride to the smallest."""
    return tuple(sorted(range(len(dims)), key=lambda index: -dims[index][1]))


def may_overlap(dims: Iterable[tuple[int, int]]) -> bool:
    """False if each stride steps over all that the smaller ones span."""
    span = 1
    for size, stride in sorted(dims, key=lambda dim: dim[1]):
        if size > 1 and stride < span:
            return True
        span += (size - 1) * stride
    return False


def dense_strides(shape: Sequence[int]) -> list[int]:
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]
