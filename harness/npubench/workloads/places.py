"""Where a tensor's elements lie in a buffer, in a form that a program without numpy can follow."""

from collections.abc import Sequence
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


def dense_strides(shape: Sequence[int]) -> list[int]:
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]
