"""Fits patterns into buffer descriptors: by more dimensions if possible, else by more BDs."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from npubench.compiler.errors import IllegalError
from npubench.compiler.pattern import Dim, Dims, Pattern, divisors, fold, split, volume
from npubench.npu import bd
from npubench.npu.bd import Bd
from npubench.npu.channels import MAX_RUNS
from npubench.npu.device import RESOURCES, WORD, Kind

RING_BDS = RESOURCES[Kind.MEM].bds // 2  # what one channel of a memory tile can reach


class Limits(NamedTuple):
    """In words. The outermost dimension has no size field: the length ends it."""

    dimensions: int
    size: int
    stride: int
    length: int
    iterations: int


LIMITS = {
    kind: Limits(
        bd.DIMENSIONS[kind],
        *(layout[name].maximum for name in ("d0_wrap", "d0_step", "length", "iteration_wrap")),
    )
    for kind, layout in bd.LAYOUTS.items()
}


class Descriptor(NamedTuple):
    """One BD and the run count of its task, in words."""

    base: int
    dims: Dims
    iteration: Dim = (1, 1)
    repeat: int = 1

    @property
    def runs(self) -> int:
        return self.repeat * self.iteration[0]

    @property
    def length(self) -> int:
        return self.runs * volume(self.dims)


def to_words(pattern: Pattern, element_bytes: int) -> Pattern:
    """The folded pattern over 32-bit words."""
    dims = fold(pattern.dims)
    per_word = WORD // element_bytes
    if per_word == 1:
        return Pattern(pattern.base, dims)
    run, outer = (dims[-1][0], dims[:-1]) if dims and dims[-1][1] == 1 else (1, dims)
    if run % per_word:
        raise IllegalError(
            f"a DMA moves whole 32-bit words, so it cannot transpose {element_bytes}-byte elements "
            f"or move a run of {run * element_bytes} bytes, as {Pattern(0, dims)} would need"
        )
    if pattern.base % per_word or any(stride % per_word for _, stride in outer):
        raise IllegalError(
            f"a DMA starts and steps at whole 32-bit words, and {pattern} "
            f"over {element_bytes}-byte elements does not"
        )
    in_words = (*((size, stride // per_word) for size, stride in outer), (run // per_word, 1))
    return Pattern(pattern.base // per_word, fold(in_words))


def fits(pattern: Pattern, element_bytes: int, kind: Kind) -> bool:
    """Whether a single BD can run the pattern."""
    try:
        return pattern.base >= 0 and fit(to_words(pattern, element_bytes).dims, kind) is not None
    except IllegalError:
        return False


@lru_cache(maxsize=4096)
def fit(dims: Dims, kind: Kind) -> Descriptor | None:
    """One BD for folded dimensions in words.

    Only a shim repeats or iterates: the other tiles run rings, where each run takes the locks.
    """
    limits = LIMITS[kind]
    repeat = 1
    if kind is Kind.SHIM and dims and dims[0][1] == 0:
        repeat, dims = dims[0][0], dims[1:]
    if repeat > MAX_RUNS:
        return None
    if (spread := _spread(dims, limits)) is not None:
        return Descriptor(0, spread, repeat=repeat)
    if kind is not Kind.SHIM:
        return None
    size, stride = dims[0]
    for count in reversed(divisors(size)):
        step = stride * size // count
        if count <= min(limits.iterations, MAX_RUNS // repeat) and 0 < step <= limits.stride:
            spread = _spread(fold(((size // count, stride), *dims[1:])), limits)
            if spread is not None:
                return Descriptor(0, spread, (count, step), repeat)
    return None


def _spread(dims: Dims, limits: Limits) -> Dims | None:
    """The dimensions as the BD's own fields would hold them."""
    spread = dims[:1]
    for dim in dims[1:]:
        factors = split(dim, limits.size, limits.stride)
        if factors is None:
            return None
        spread += factors
    if len(spread) > limits.dimensions or volume(spread) > limits.length:
        return None
    return spread if all(0 < stride <= limits.stride for _, stride in spread) else None


def largest_chunk(size: int, chunk_fits: Callable[[int], bool]) -> int:
    """The chunk that cuts `size` into the fewest, most even parts; 1 if none larger fits."""
    chunk = size
    while chunk > 1 and not chunk_fits(chunk):
        parts = -(-size // (chunk - 1))
        chunk = -(-size // parts)
    return chunk


@lru_cache(maxsize=1024)
def cut(dims: Dims, kind: Kind) -> tuple[Descriptor, ...]:
    """As many BDs as folded dimensions in words need, cut along the outermost first."""
    if (whole := fit(dims, kind)) is not None:
        return (whole,)
    (size, stride), inner = dims[0], dims[1:]
    chunk = largest_chunk(size, lambda n: fit(fold(((n, stride), *inner)), kind) is not None)
    return tuple(
        part._replace(base=start * stride + part.base)
        for start in range(0, size, chunk)
        for part in cut(fold(((min(chunk, size - start), stride), *inner)), kind)
    )


def descriptors_for(pattern: Pattern, element_bytes: int, kind: Kind) -> list[Descriptor]:
    base, dims = to_words(pattern, element_bytes)
    return [part._replace(base=base + part.base) for part in cut(dims, kind)]


def _with_wraps(dims: Dims, limits: Limits) -> Dims:
    """Spreads a long outermost size over the spare dimensions.

    A wrap of 0 should serve as well, but no other compiler writes one on a strided dimension.
    """
    while 0 < len(dims) < limits.dimensions and dims[0][0] > limits.size:
        size, stride = dims[0]
        wrap = max(n for n in divisors(size) if n <= min(limits.size, limits.stride // stride))
        dims = ((size // wrap, stride * wrap), (wrap, stride), *dims[1:])
    return dims


@lru_cache(maxsize=1024)
def addressing_fields(dims: Dims, iteration: Dim, kind: Kind) -> Bd:
    """A valid BD with the length, dimensions and iteration filled in."""
    fields = {}
    if dims != ((volume(dims), 1),):
        for d, (size, stride) in enumerate(reversed(_with_wraps(dims, LIMITS[kind]))):
            fields[f"d{d}_step"] = stride
            if d < LIMITS[kind].dimensions - 1:
                fields[f"d{d}_wrap"] = size
    count, step = iteration
    return Bd(length=volume(dims), iteration_wrap=count, iteration_step=step, valid=1, **fields)
