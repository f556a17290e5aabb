"""Multiplies i16 on AIE2P, whose matrix multiply is 8x8x2, from blocks of 4x4x8.

The group's four blocks of C are joined into one 8x8 matrix, and parted again at the end.
"""

from collections.abc import Iterator, Sequence

from npubench.compiler.cores.multipliers import Multiplier, Side
from npubench.compiler.cores.operations import Operation, Registers, op, set_to
from npubench.npu.parameters import CoreParameters

# Shuffle modes. Each of a pair gives one half of the result.
_PAIRS_ALONG_K = (30, 31)  # transposes 8x4 words
_ROWS_OF_B = (14, 15)  # interleaves 8 bytes at a time
_JOIN_ROWS, _PART_ROWS = (12, 13), (8, 9)  # interleaves 16 bytes at a time, and undoes that
_UPPER_HALF = 11
_QUARTERS = ("bmll0", "bmlh0", "bmhl0", "bmhh0")
_BLOCKS = ("bmll0", "bmll1", "bmll2", "bmll3")
_SUMS = ("dm0", "dm4")  # taken in turn, since a multiply must wait for the one before on its sum


class JoinedBlocks(Multiplier):
    """At a tile's edge a group lacks blocks. Their lanes are computed too, and never stored."""

    def begin(self, blocks: int, registers: Registers) -> Iterator[Operation]:
        yield from _rearranged(_BLOCKS, _QUARTERS, _JOIN_ROWS, registers)
        yield op(f"vclr {_SUMS[1]}")

    def step(
        self, core: CoreParameters, k: int, a: Side, b: Side, registers: Registers
    ) -> Iterator[Operation]:
        constant = registers.constant
        for side, first, if_transposed in ((a, 0, (2, 8, 4)), (b, 2, (2, 4, 8))):
            for index in range(len(side.cursors)):
                yield from self._load(side, index, first + index, if_transposed)
        last_a, last_b = len(a.cursors) - 1, len(b.cursors) + 1
        for half in range(2):
            left, right = 4 + 2 * half, 5 + 2 * half
            yield from _shuffle(f"x{left}", 0, last_a, _PAIRS_ALONG_K[half], registers)
            yield from _shuffle(f"x{right}", 2, last_b, _ROWS_OF_B[half], registers)
        for left, right in ((4, 5), (6, 7)):
            # A multiply reads the lower halves of its vectors.
            for total in _SUMS:
                yield op(f"vmac {total}, {total}, x{left}, x{right}, {constant(self.mode)}")
                if total == _SUMS[0]:
                    for each in (left, right):
                        yield op(f"vshuffle x{each}, x{each}, x{each}, {constant(_UPPER_HALF)}")

    def end(self, blocks: int, registers: Registers) -> Iterator[Operation]:
        yield op(f"vadd {_SUMS[0]}, {_SUMS[0]}, {_SUMS[1]}, {registers.constant(0)}")
        yield from _rearranged(_QUARTERS, _BLOCKS, _PART_ROWS, registers)


def _rearranged(
    sources: Sequence[str], targets: Sequence[str], modes: Sequence[int], registers: Registers
) -> Iterator[Operation]:
    """The first two hold the upper four rows of C, and the last two the lower four."""
    yield from (op(f"vmov x{vector}, {source}") for vector, source in enumerate(sources, 8))
    for index, target in enumerate(targets):
        first = 8 + index // 2 * 2
        yield from _shuffle(target, first, first + 1, modes[index % 2], registers)


def _shuffle(target: str, a: int, b: int, mode: int, registers: Registers) -> Iterator[Operation]:
    """There are too many modes to keep each in a register."""
    yield set_to(registers.temporary, mode)
    yield op(f"vshuffle {target}, x{a}, x{b}, {registers.temporary}")
