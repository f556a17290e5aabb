"""How many pages of host memory a shim BD makes the host translate.

A BD that keeps coming back to a few pages, as along the rows of a tile, pays for each once. One
that comes back only after many others, as down the columns of a matrix, pays each time.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple


class Walk(NamedTuple):
    """The fields of a descriptor that say which words it visits."""

    length: int
    wrap0: int
    wrap1: int
    wrap2: int
    step0: int
    step1: int
    step2: int
    step3: int
    iteration_wrap: int
    iteration_step: int

    def loops(self) -> Iterator[tuple[int, int]]:
        """The count and the step of each, from the innermost out."""
        left = self.length
        wraps = self.wrap0, self.wrap1, self.wrap2, self.length
        for wrap, step in zip(wraps, (self.step0, self.step1, self.step2, self.step3), strict=True):
            yield min(wrap, left), step
            left = -(-left // wrap)
        yield self.iteration_wrap, self.iteration_step


@lru_cache(maxsize=4096)
def pages_per_word(fields: tuple[int, ...], page_words: int, remembered: int) -> float:
    walk = Walk(*fields)
    loops = list(walk.loops())
    translated = touched = 1.0
    for depth, (count, _) in enumerate(loops, start=1):
        inside, touched = touched, _touched(loops[:depth], page_words)
        translated = touched if inside <= remembered else translated * count
    return translated / (walk.length * walk.iteration_wrap)


def _touched(loops: Sequence[tuple[int, int]], page_words: int) -> float:
    """Small steps lengthen one stretch of memory, and large ones make more such stretches."""
    stretches = span = 1
    for count, step in sorted(loops, key=lambda loop: loop[1]):
        if step <= max(span, page_words):
            span += (count - 1) * step
        else:
            stretches *= count
    return stretches * max(1.0, span / page_words)
