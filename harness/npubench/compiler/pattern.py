"""Strided access patterns, and the rewrites that keep their address sequence."""

from collections.abc import Iterable, Sequence
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npubench.compiler.errors import IllegalError

Dim = tuple[int, int]  # size, stride
Dims = tuple[Dim, ...]  # outermost first


class Pattern(NamedTuple):
    """Visits `base + sum(index * stride)` for every index, in row-major order."""

    base: int
    dims: Dims

    @property
    def length(self) -> int:
        return volume(self.dims)

    def lies_within(self, elements: int) -> bool:
        lowest = highest = self.base
        for size, stride in self.dims:
            if stride < 0:
                lowest += (size - 1) * stride
            else:
                highest += (size - 1) * stride
        return lowest >= 0 and highest < elements

    def folded(self) -> "Pattern":
        return Pattern(self.base, fold(self.dims))

    def addresses(self) -> NDArray[np.int64]:
        addresses = np.array([self.base], np.int64)
        for size, stride in self.dims:
            addresses = np.add.outer(addresses, np.arange(size) * stride).ravel()
        return addresses

    def __str__(self) -> str:
        """As `[offsets] [sizes] [strides]`, in which an offset counts strides."""
        dims = self.dims if self.dims and self.dims[-1][1] == 1 else (*self.dims, (1, 1))
        offsets = [0] * (len(dims) - 1) + [self.base]
        lists = offsets, [size for size, _ in dims], [stride for _, stride in dims]
        return " ".join(f"[{','.join(map(str, values))}]" for values in lists)


def volume(dims: Iterable[Dim]) -> int:
    total = 1
    for size, _ in dims:
        total *= size
    return total


def dense(sizes: Iterable[int]) -> Dims:
    """The dimensions of a row-major tensor."""
    dims: Dims = ()
    for size in reversed(list(sizes)):
        dims = ((size, volume(dims)), *dims)
    return dims


def divisors(number: int) -> list[int]:
    """In ascending order."""
    small = [d for d in range(1, isqrt(number) + 1) if number % d == 0]
    return small + [number // d for d in reversed(small) if d * d != number]


def fold(dims: Iterable[Dim]) -> Dims:
    """Drops unit dimensions, and merges each that continues its inner neighbour."""
    folded: list[Dim] = []
    for size, stride in dims:
        if size == 1:
            continue
        if folded and folded[-1][1] == size * stride:
            size *= folded.pop()[0]
        folded.append((size, stride))
    return tuple(folded)


def split(dim: Dim, max_size: int, max_stride: int) -> Dims | None:
    """Factors a dimension until every size fits, taking the largest factor as the inner one."""
    size, stride = dim
    if size <= max_size:
        return (dim,)
    largest = min(max_size, max_stride // max(stride, 1))
    for inner in reversed(divisors(size)):
        if 1 < inner <= largest:
            outer = split((size // inner, stride * inner), max_size, max_stride)
            return outer and (*outer, (inner, stride))
    return None


def separate(dims: Dims, count: int) -> tuple[Dims, Dims] | None:
    """The outer and inner dimensions, such that the inner ones visit `count` addresses."""
    outer = list(dims)
    inner: Dims = ()
    while count > 1:
        if not outer:
            return None
        size, stride = outer.pop()
        taken = min(size, count)
        if size % taken or count % taken:
            return None
        if taken < size:
            outer.append((size // taken, stride * taken))
        inner = ((taken, stride), *inner)
        count //= taken
    return tuple(outer), inner


def strip_repeat(pattern: Pattern, count: int) -> Pattern | None:
    """The pattern which, run `count` times, gives this one."""
    dims = fold(pattern.dims)
    if count == 1:
        return Pattern(pattern.base, dims)
    if not dims or dims[0][1] or dims[0][0] % count:
        return None
    return Pattern(pattern.base, fold(((dims[0][0] // count, 0), *dims[1:])))


def combine(first: Pattern, second: Pattern) -> Pattern | None:
    """One pattern that visits the first's addresses, then the second's."""
    distance = second.base - first.base
    if distance < 0:
        return None
    a, b = fold(first.dims), fold(second.dims)
    if a and b and a[1:] == b[1:] and a[0][1] == b[0][1] and distance == a[0][0] * a[0][1]:
        outer, inner = (a[0][0] + b[0][0], a[0][1]), a[1:]
    elif a and a[1:] == b and distance == a[0][0] * a[0][1]:
        outer, inner = (a[0][0] + 1, a[0][1]), b
    elif b and b[1:] == a and distance == b[0][1]:
        outer, inner = (b[0][0] + 1, distance), a
    elif a == b:
        outer, inner = (2, distance), a
    else:
        return None
    return Pattern(first.base, fold((outer, *inner)))


def pack_patterns(
    plain: Pattern,
    inner_tiles: Sequence[int],
    inner_dims_pos: Sequence[int],
    outer_dims_perm: Sequence[int],
) -> tuple[Pattern, Pattern]:
    """The plain and the packed end of a `linalg.pack`, both in the packed tensor's order.

    Any one permutation of both ends' dimensions pairs the same addresses.
    """
    outer = list(plain.dims)
    inner = []
    for position, tile in zip(inner_dims_pos, inner_tiles, strict=True):
        size, stride = plain.dims[position]
        if size % tile:
            raise IllegalError(
                f"inner tile {tile} does not divide dimension {position} of size {size}"
            )
        outer[position] = size // tile, stride * tile
        inner.append((tile, stride))
    dims = (*(outer[d] for d in outer_dims_perm or range(len(outer))), *inner)
    return Pattern(plain.base, dims), Pattern(0, dense(size for size, _ in dims))
