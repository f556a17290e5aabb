"""The function that adds the product of an A tile and a B tile to a C tile.

C is worked through in groups of blocks. Groups of one size make one loop, so a tile that the
largest group does not divide has up to four.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise, product
from typing import NamedTuple

from npubench.compiler.cores import multipliers as modes
from npubench.compiler.cores.joined import JoinedBlocks
from npubench.compiler.cores.lanewise import FloatLanes, WordLanes
from npubench.compiler.cores.multipliers import BlockFloatMultiplier, Multiplier, Side
from npubench.compiler.cores.operations import Cursor, Loop, Operation, Registers, Run, op, set_to
from npubench.compiler.cores.sums import SUMS
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel
from npubench.npu.parameters import CoreParameters

# By instruction set, kernel and input type.
MULTIPLIERS = {
    ("AIE2", Kernel.NATIVE, DType.BF16): Multiplier((4, 2), 32, "vmac.f", "bml{}", modes.BF16),
    ("AIE2", Kernel.NATIVE, DType.I8): Multiplier((4, 2), 32, "vmac", "cm{}", modes.I8),
    ("AIE2", Kernel.NATIVE, DType.I16): Multiplier((4, 2), 32, "vmac", "cm{}", modes.I16),
    ("AIE2", Kernel.NATIVE, DType.I32): WordLanes(
        group=(1, 2),
        vector_bytes=32,
        multiply="vmac",
        accumulator="cm{}",
        mode=modes.U16_LANES,
        to_halves="vsrs.s16.s32 wl0, bml{}, s0",
        shifted="vups.s32.s16 bml{}, wl0, s1",
    ),
    ("AIE2P", Kernel.NATIVE_BFP16, DType.BF16): BlockFloatMultiplier(
        (2, 2), 64, "vmac.f", "dm{}", modes.BFP16
    ),
    ("AIE2P", Kernel.NATIVE, DType.BF16): FloatLanes(
        (2, 2), 64, "vmac.f", "dm{}", modes.BF16_LANES
    ),
    ("AIE2P", Kernel.NATIVE, DType.I8): Multiplier((2, 2), 64, "vmac", "dm{}", modes.I8),
    ("AIE2P", Kernel.NATIVE, DType.I16): JoinedBlocks((2, 2), 64, "vmac", "dm{}", modes.I16),
    ("AIE2P", Kernel.NATIVE, DType.I32): WordLanes(
        group=(1, 2),
        vector_bytes=64,
        multiply="vmac",
        accumulator="dm{}",
        mode=modes.U16_LANES,
        to_halves="vsrs.2x wl0, bmll{}, s0, srssign1",
        shifted="vups.2x bmll{}, wl0, s1, upssign1",
    ),
}

# The function leaves alone the registers above these, except the one that `sel` tests.
_SCRATCH = range(3, 26)
_ARGUMENTS = ("r0", "r1", "r2")  # keep the addresses of A, B and C, which arrive in p0 to p2
_ROWS_LEFT = "r27"
# With more operations than this in a group, K becomes a loop, and groups no longer overlap.
_MOST_UNROLLED = 450
_LONG_STEP = 30  # operations


class _Steps(NamedTuple):
    """In bytes, from one block of an operand to the next along each axis of the matmul."""

    m: int
    n: int
    k: int


class _Span(NamedTuple):
    """Along M or N, `groups` of `size` blocks each, from block `first`."""

    first: int
    size: int
    groups: int


def multiply_tile(architecture: str, core: CoreParameters) -> Iterator[Run | Loop]:
    yield Run([op(f"mov {kept}, p{index}") for index, kept in enumerate(_ARGUMENTS)])
    group = MULTIPLIERS[architecture, core.kernel, core.dtype].group
    blocks = (size // unit for size, unit in zip(core.tile, core.block, strict=True))
    for rows, columns in product(*map(_spans, blocks, group)):
        yield from _Groups(architecture, core, rows, columns).code()


def _spans(blocks: int, size: int) -> list[_Span]:
    whole, rest = divmod(blocks, size)
    spans = _Span(0, size, whole), _Span(whole * size, rest, 1)
    return [span for span in spans if span.size and span.groups]


def _steps(core: CoreParameters) -> tuple[_Steps, _Steps, _Steps]:
    """Of A, B and C. Blocks lie column by column of the tile as it is stored."""
    assert core.blocks_by_column, "only other compilers' cores have them row by row"
    (m, n, k), (m0, n0, k0), size = core.tile, core.block, core.dtype.bytes
    a = (k * m0, 0, m0 * k0) if core.a_transposed else (m0 * k0, 0, m * k0)
    b = (0, n0 * k0, n * k0) if core.b_transposed else (0, k * n0, n0 * k0)
    c = _Steps(m0 * n0 * core.out_dtype.bytes, m * n0 * core.out_dtype.bytes, 0)
    return _Steps(*(size * step for step in a)), _Steps(*(size * step for step in b)), c


class _Groups:
    """One loop, down each column of groups in turn."""

    def __init__(self, architecture: str, core: CoreParameters, rows: _Span, columns: _Span):
        self._core, self._rows, self._columns = core, rows, columns
        self._multiplier = MULTIPLIERS[architecture, core.kernel, core.dtype]
        self._sums = SUMS[architecture, core.block[0] * core.block[1], core.out_dtype]
        self._registers = registers = Registers(_SCRATCH)
        self._steps = in_a, in_b, _ = _steps(core)
        self._starts = [registers.variable() for _ in "ABC"]  # of the group's first block
        a = [Cursor(f"p{row}", "A", registers) for row in range(rows.size)]
        b = [Cursor(f"p{4 + column}", "B", registers) for column in range(columns.size)]
        self._a, self._b = Side(a, in_a.k, core.a_transposed), Side(b, in_b.k, core.b_transposed)
        # Keeping loads and stores of C apart would cost more cycles than their conflicts do.
        self._old_c, self._new_c = (Cursor(pointer, None, registers) for pointer in ("p6", "p7"))

    def code(self) -> Iterator[Run | Loop]:
        registers, depth = self._registers, self._core.tile[2] // self._core.block[2]
        blocks = self._rows.size * self._columns.size
        begin = [*self._point(), *self._advance(), *self._move_c(self._sums.loading, self._old_c)]
        begin += self._multiplier.begin(blocks, registers)
        end = [*self._multiplier.end(blocks, registers)]
        end += self._move_c(self._sums.storing, self._new_c)
        body: list[Run | Loop]
        step_operations = len(self._products(1))
        if depth * step_operations <= _MOST_UNROLLED:
            body = [Run([*begin, *self._products(depth), *end])]
        else:
            # A trip must outlast the delay slots of its jump.
            together = 2 if step_operations < _LONG_STEP else 1
            along_k = Loop(depth // together, registers.variable(), [Run(self._products(together))])
            body = [Run(begin), along_k, Run([*self._products(depth % together), *end])]
        loop = Loop(self._rows.groups * self._columns.groups, registers.variable(), body)
        first = [set_to(_ROWS_LEFT, self._rows.groups), *self._first_group()]
        first += self._multiplier.prepare(registers)
        yield Run([*registers.loading(), *first])
        yield loop

    def _first_group(self) -> Iterator[Operation]:
        for start, tile, steps in zip(self._starts, _ARGUMENTS, self._steps, strict=True):
            if offset := self._rows.first * steps.m + self._columns.first * steps.n:
                yield set_to(start, offset)
                yield op(f"add {start}, {start}, {tile}")
            else:
                yield op(f"add {start}, {tile}, #0")

    def _point(self) -> Iterator[Operation]:
        """Each row and each column has a pointer, so that its loads need wait for no other's."""
        (a, b, c), (in_a, in_b, _) = self._starts, self._steps
        for side, start, step in ((self._a, a, in_a.m), (self._b, b, in_b.n)):
            yield op(f"mov {side.cursors[0].pointer}, {start}")
            address = start
            for cursor in side.cursors[1:]:
                before, address = address, self._registers.variable()
                yield op(f"add {address}, {before}, {self._registers.constant(step)}")
                yield op(f"mov {cursor.pointer}, {address}")
        yield op(f"mov {self._old_c.pointer}, {c}")
        yield op(f"mov {self._new_c.pointer}, {c}")

    def _advance(self) -> Iterator[Operation]:
        """To the group below, or from the last of a column to the top of the next."""
        rows, columns, constant = self._rows, self._columns, self._registers.constant
        step = self._registers.variable()
        yield op(f"add {_ROWS_LEFT}, {_ROWS_LEFT}, #-1")
        for start, steps in zip(self._starts, self._steps, strict=True):
            down = rows.size * steps.m
            across = columns.size * steps.n - (rows.groups - 1) * down
            yield op(f"sel.eqz {step}, {constant(across)}, {constant(down)}, {_ROWS_LEFT}")
            yield op(f"add {start}, {start}, {step}")
        yield op(f"sel.eqz {_ROWS_LEFT}, {constant(rows.groups)}, {_ROWS_LEFT}, {_ROWS_LEFT}")

    def _products(self, depth: int) -> list[Operation]:
        return [
            operation
            for k in range(depth)
            for operation in self._multiplier.step(self._core, k, self._a, self._b, self._registers)
        ]

    def _move_c(
        self, move: Callable[[int, Cursor, int, int], Iterator[Operation]], cursor: Cursor
    ) -> Iterator[Operation]:
        in_c = self._steps[2]
        blocks = list(product(range(self._rows.size), range(self._columns.size)))
        offsets = [row * in_c.m + column * in_c.n for row, column in blocks]
        steps = [after - before for before, after in pairwise(offsets)] + [in_c.m]
        for (row, column), step in zip(blocks, steps, strict=True):
            yield from move(row * self._multiplier.group[1] + column, cursor, in_c.m, step)
