"""Multiplies blocks of a type for which the core has only lane-by-lane products.

Each element of K gives an outer product, whose two factors are spread over the lanes of C.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from npubench.compiler.cores.multipliers import (
    LOADS,
    TRANSPOSE,
    TRANSPOSE_8X8_HALVES,
    Multiplier,
    Side,
)
from npubench.compiler.cores.operations import Operation, Registers, op, set_to
from npubench.npu.parameters import CoreParameters

_SPLIT_HALVES = (2, 3)  # the shuffle modes that give the even and the odd 16-bit elements


class FloatLanes(Multiplier):
    """Exact bf16, in blocks of 8x8x8."""

    def step(
        self, core: CoreParameters, k: int, a: Side, b: Side, registers: Registers
    ) -> Iterator[Operation]:
        mode = registers.constant(self.mode)
        low, high = map(registers.constant, TRANSPOSE_8X8_HALVES)
        rows, columns = range(len(a.cursors)), range(len(b.cursors))
        for half, line in product(range(2), range(4)):
            if line == 0:
                for row in rows:
                    yield from self._four_lines(a, row, half, not a.is_transposed, row)
                for column in columns:
                    yield from self._four_lines(b, column, half, b.is_transposed, 2 + column)
            for row, column in product(rows, columns):
                if column == 0:  # every lane of a row of C gets that row's element
                    first, second = f"x{2 * row}", f"x{2 * row + 1}"
                    yield op(f"vextbcst.128 {second}, x{8 + row}, #{line}")
                    yield op(f"vshuffle {first}, {second}, {second}, {low}")
                    yield op(f"vshuffle {second}, {second}, {second}, {high}")
                if row == 0:  # and every row gets the line of B
                    for vector in (4 + 2 * column, 5 + 2 * column):
                        yield op(f"vextbcst.128 x{vector}, x{10 + column}, #{line}")
                total = f"dm{row * 2 + column}"
                yield op(f"vmac.f {total}, {total}, y{row}, y{2 + column}, {mode}")

    def _four_lines(
        self, side: Side, index: int, half: int, turns: bool, pair: int
    ) -> Iterator[Operation]:
        """Half a block, each line of which belongs to one element of K."""
        cursor, lines = side.cursors[index], f"x{8 + pair}"
        if not turns:
            yield from cursor.access(LOADS, [lines], 64, side.k_step - 64 if half else 64)
            return
        first, second = f"x{2 * pair}", f"x{2 * pair + 1}"
        yield from cursor.access(LOADS, [first, second], 64, side.k_step if half else 0)
        mode = cursor.registers.constant(TRANSPOSE_8X8_HALVES[half])
        yield op(f"vshuffle {lines}, {first}, {second}, {mode}")


@dataclass(frozen=True)
class WordLanes(Multiplier):
    """i32 in halves, in blocks of 4x4x8, one row of blocks at a time.

    Modulo 2^32, a product is that of the low halves, plus the two mixed ones shifted by 16 bits.
    Those are summed in accumulators of their own, from number 2, and shifted once at the end.
    """

    to_halves: str = ""  # keeps the low 16 bits of accumulator `{}`, in wl0
    shifted: str = ""  # puts them back, shifted by s1

    def prepare(self, registers: Registers) -> Iterator[Operation]:
        yield set_to("s1", 16)

    def begin(self, blocks: int, registers: Registers) -> Iterator[Operation]:
        yield from (op(f"vclr {self.accumulator.format(2 + block)}") for block in range(blocks))

    def step(
        self, core: CoreParameters, k: int, a: Side, b: Side, registers: Registers
    ) -> Iterator[Operation]:
        mode = registers.constant(self.mode)
        blocks = [(a, a.cursors[0], not a.is_transposed)]
        blocks += [(b, cursor, b.is_transposed) for cursor in b.cursors]
        for index, (side, cursor, turns) in enumerate(blocks):
            first, second = 2 * index, 2 * index + 1
            yield from self._fill(cursor, [first, second], 128, side.k_step)
            for half, split in enumerate(map(registers.constant, _SPLIT_HALVES), 6 + first):
                yield op(f"vshuffle x{half}, x{first}, x{second}, {split}")
                yield from _by_k(half, turns, registers)
        for line, column in product(range(8), range(len(b.cursors))):
            if column == 0:
                yield from _down_rows(0, 6, line, registers)
                yield from _down_rows(1, 7, line, registers)
            low, high = 2 + 2 * column, 3 + 2 * column
            yield from (_across_rows(half, 6 + half, line) for half in (low, high))
            for number, left, right in (
                (2 + column, 1, low),
                (column, 0, low),
                (2 + column, 0, high),
            ):
                total = self.accumulator.format(number)
                yield op(f"vmac {total}, {total}, x{left}, x{right}, {mode}")

    def end(self, blocks: int, registers: Registers) -> Iterator[Operation]:
        for block in range(blocks):
            total, mixed = map(self.accumulator.format, (block, 2 + block))
            yield op(self.to_halves.format(2 + block))
            yield op(self.shifted.format(2 + block))
            yield op(f"vadd {total}, {total}, {mixed}, {registers.constant(0)}")


def _by_k(vector: int, turns: bool, registers: Registers) -> Iterator[Operation]:
    """Leaves eight lines of four 16-bit elements, one line for each element of K."""
    if turns:
        mode = registers.constant(TRANSPOSE[2, 4, 8])
        yield op(f"vshuffle x{vector}, x{vector}, x{vector}, {mode}")


def _across_rows(target: int, lines: int, line: int) -> Operation:
    """Every row of C gets the line."""
    return op(f"vextbcst.64 x{target}, x{lines}, #{line}")


def _down_rows(target: int, lines: int, line: int, registers: Registers) -> Iterator[Operation]:
    """Every lane of a row of C gets that row's element of the line."""
    yield _across_rows(target, lines, line)
    mode = registers.constant(TRANSPOSE[2, 4, 4])
    yield op(f"vshuffle x{target}, x{target}, x{target}, {mode}")
