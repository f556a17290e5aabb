"""Multiplies blocks of A and B, for a group of blocks of C, where the core has a matrix multiply.

The group's sums stay in accumulators for all of K, so that each block that is loaded serves several
multiplications.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple

from npubench.compiler.cores.operations import Cursor, Operation, Registers, op
from npubench.npu.parameters import CoreParameters

LOADS = ("vldb", "vlda")  # only `vlda` can load an accumulator, so leave that slot free
_A_VECTORS, _B_VECTORS = 4, 8
_ONE = 0x3F80  # in bf16

# The multiplier's modes. Integers are signed, and summed in 32 bits.
I8, I16, BF16, BFP16 = 776, 792, 28, 780
BF16_LANES, U16_LANES = 60, 56
# The shuffle modes that transpose a matrix, by its elements' bytes, its rows and its columns.
TRANSPOSE = {
    (1, 8, 4): 46,
    (1, 8, 8): 35,
    (2, 2, 4): 41,
    (2, 4, 4): 39,
    (2, 4, 8): 29,
    (2, 8, 2): 42,
    (2, 8, 4): 28,
}
TRANSPOSE_8X8_HALVES = (52, 53)  # of 16-bit elements, which fill two vectors


class Side(NamedTuple):
    """The group's rows of A, or its columns of B."""

    cursors: Sequence[Cursor]
    k_step: int  # bytes from one block to the next along K
    is_transposed: bool


@dataclass(frozen=True)
class Multiplier:
    """The plain case: a block fits one vector, and one instruction multiplies two."""

    group: tuple[int, int]  # the most blocks of C, as rows and columns
    vector_bytes: int  # of one load
    multiply: str
    accumulator: str
    mode: int

    def prepare(self, registers: Registers) -> Iterator[Operation]:
        """What must be done once, after the constants are loaded."""
        yield from ()

    def begin(self, blocks: int, registers: Registers) -> Iterator[Operation]:
        """What must be done before a group's first step."""
        yield from ()

    def end(self, blocks: int, registers: Registers) -> Iterator[Operation]:
        """What must be done after its last."""
        yield from ()

    def step(
        self, core: CoreParameters, k: int, a: Side, b: Side, registers: Registers
    ) -> Iterator[Operation]:
        """Adds the products of the `k`th blocks along K.

        Vectors are used in turn, and B has most of them, so that the first sums can run ahead and
        be stored while the last are still being made.
        """
        (m0, n0, k0), (rows, columns) = core.block, self.group
        left = [(k * rows + row) % _A_VECTORS for row in range(len(a.cursors))]
        turn = _A_VECTORS + k * columns % _B_VECTORS
        right = [turn + column for column in range(len(b.cursors))]
        mode = registers.constant(self.mode)
        for row, column in product(range(len(left)), range(len(right))):
            if column == 0:
                yield from self._load(a, row, left[row], (core.dtype.bytes, k0, m0))
            if row == 0:
                yield from self._load(b, column, right[column], (core.dtype.bytes, n0, k0))
            total = self.accumulator.format(row * columns + column)
            yield op(f"{self.multiply} {total}, {total}, x{left[row]}, x{right[column]}, {mode}")

    def _fill(
        self, cursor: Cursor, vectors: Sequence[int], size: int, step: int
    ) -> Iterator[Operation]:
        """Loads a block of `size` bytes, as wide as the core can."""
        width = min(size, self.vector_bytes)
        names = ("x",) if width == 64 else ("wl", "wh")
        parts = [f"{name}{vector}" for vector in vectors for name in names][: size // width]
        yield from cursor.access(["vldb.128"] if width == 16 else LOADS, parts, width, step)

    def _load(
        self, side: Side, index: int, vector: int, if_transposed: tuple[int, int, int]
    ) -> Iterator[Operation]:
        cursor = side.cursors[index]
        yield from self._fill(cursor, [vector], prod(if_transposed), side.k_step)
        if side.is_transposed:
            mode = cursor.registers.constant(TRANSPOSE[if_transposed])
            yield op(f"vshuffle x{vector}, x{vector}, x{vector}, {mode}")


class BlockFloatMultiplier(Multiplier):
    """A block of bf16 is widened into the spare accumulator, from which it becomes bfp16.

    The rows that share an exponent must run along K, so B is multiplied transposed.
    """

    def prepare(self, registers: Registers) -> Iterator[Operation]:
        yield from (op(f"vbcst.16 {ones}, {registers.constant(_ONE)}") for ones in ("x10", "x11"))

    def step(
        self, core: CoreParameters, k: int, a: Side, b: Side, registers: Registers
    ) -> Iterator[Operation]:
        mode = registers.constant(self.mode)
        for row, column in product(range(len(a.cursors)), range(len(b.cursors))):
            left, right = row, 2 + k % 2 * 2 + column
            if column == 0:
                yield from self._convert(a, row, a.is_transposed, left)
            if row == 0:
                yield from self._convert(b, column, not b.is_transposed, right)
            total = f"dm{row * 2 + column}"
            yield op(f"vmac.f {total}, {total}, ex{left}, ex{right}, {mode}")

    def _convert(self, side: Side, index: int, turns: bool, vector: int) -> Iterator[Operation]:
        cursor, constant = side.cursors[index], side.cursors[index].registers.constant
        if turns:
            yield from cursor.access(LOADS, ["x6", "x7"], 64, side.k_step)
            for turned, mode in zip(("x8", "x9"), TRANSPOSE_8X8_HALVES, strict=True):
                yield op(f"vshuffle {turned}, x6, x7, {constant(mode)}")
            # The multiplier has a port of its own to the accumulators, and time to spare.
            yield op(f"vmul.f dm4, y4, y5, {constant(BF16_LANES)}")
        else:
            yield from cursor.access(["vlda.conv.fp32.bf16"], ["cml4", "cmh4"], 64, side.k_step)
        yield op(f"vconv.bfp16ebs8.fp32 ex{vector}, dm4")
