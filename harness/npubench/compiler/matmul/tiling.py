"""Tiles a matmul over the array.

Core (r, c) keeps one tile of C for all of K. A goes through the memory tile of column r and is
broadcast along row r; B and C go through the memory tile of the core's own column. Several
such grids, the groups, may stand side by side and share out a batch.
"""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Literal, NamedTuple

from npubench.compiler.errors import IllegalError
from npubench.compiler.matmul.defaults import matmul_plans
from npubench.compiler.matmul.plan import MatmulPlan
from npubench.compiler.options import Options
from npubench.compiler.pattern import Pattern, dense, pack_patterns
from npubench.compiler.program import (
    Buffer,
    Compute,
    Connection,
    End,
    Node,
    Program,
    Tiled,
    Transfer,
    nest,
)
from npubench.npu.device import FIRST_CORE_ROW, MEM_ROW, SHIM_ROW, Kind, Tile
from npubench.npu.parameters import CoreParameters
from npubench.workloads.operations import Matmul

_AxisName = Literal["m", "n", "k"]


class _Operand(NamedTuple):
    """An operand in the order in which it is stored. Strides are in host elements."""

    name: str
    in_host: Pattern  # one tile
    tile_strides: dict[str, int]  # from one tile to the next, by axis, and from batch to batch
    plain: Pattern  # one tile in L2, ...
    blocked: Pattern  # ... and the same elements in L1


def tile_matmul(matmul: Matmul, asked: Options) -> Iterator[Tiled]:
    for plan in matmul_plans(matmul, asked):
        program = _Tiler(plan).program()
        yield Tiled(program, plan.options, plan.storage, plan.padded.shape, plan.block)


def deal(extent: int, workers: int, block: int) -> list[range]:
    """Where each worker's blocks start, round by round.

    Workers share blocks if there are too few, which suits a broadcast input only.
    """
    unit = min(workers * block, extent)
    if min(extent, workers, block) < 1 or extent % unit or unit % block or workers * block % unit:
        raise IllegalError(
            f"{extent} cannot be dealt evenly to {workers} workers in blocks of {block}"
        )
    return [range(worker * block % extent, extent, unit) for worker in range(workers)]


def _tiles_by_core(distribution: str, cores: int, rounds: int) -> list[range]:
    """The tiles of an L2 block that each core of a row or column owns, one a round."""
    if distribution == "round_robin":
        return deal(cores * rounds, cores, block=1)
    return [range(own.start, own.start + rounds) for own in deal(cores * rounds, cores, rounds)]


class _Tiler:
    """Loop variables count tiles: `m`, `n` and `k` where a block or fill starts, `*_round`
    a core's turn within an L2 block, and `trip` the tile within a fill.
    """

    def __init__(self, plan: MatmulPlan):
        self.plan = plan
        self.rows, self.columns = plan.grid
        self.batch = (plan.padded.batch or 1) // plan.groups  # of one group
        self.lefts = [group * max(plan.grid) for group in range(plan.groups)]
        self.tile = dict(zip("mnk", plan.tile, strict=True))
        self.rounds = dict(zip("mn", plan.rounds, strict=True))
        sizes = zip("mnk", plan.padded.shape[-3:], strict=True)
        self.tiles = {axis: size // self.tile[axis] for axis, size in sizes}
        self.owned = {
            axis: _tiles_by_core(plan.asked.distribution, cores, self.rounds[axis])
            for axis, cores in zip("mn", plan.grid, strict=True)
        }
        self.block_loops = self._block_loops()
        self.blocks = prod(len(values) for _, values in self.block_loops)
        self.outputs = self.blocks * prod(plan.rounds)
        self.buffers: dict[str, Buffer] = {}
        self.connections: dict[str, Connection] = {}

    def program(self) -> Program:
        plan, matmul = self.plan, self.plan.matmul
        a = self._operand(0, ("k", "m") if matmul.a_transposed else ("m", "k"))
        b = self._operand(1, ("n", "k") if matmul.b_transposed else ("k", "n"))
        keep_a, keep_b = plan.kept
        fill_a, feed_a = self._input(a, "m")
        fill_b, feed_b = self._input(b, "n")
        trips = nest([("trip", range(plan.fill_tiles))], [*feed_a, *feed_b])
        streamed = [*([] if keep_a else fill_a), *([] if keep_b else fill_b), *trips]
        body = nest([("k", range(0, self.tiles["k"], plan.fill_tiles))], streamed)
        body += self._output(self._operand(2, ("m", "n")))
        body = nest([("n_round", range(self.rounds["n"]))], body)
        body = nest([("m_round", range(self.rounds["m"]))], [*(fill_a if keep_a else []), *body])
        body = nest(self.block_loops, [*(fill_b if keep_b else []), *body])
        return Program(self.buffers, self.connections, body, self._compute())

    def _block_loops(self) -> list[tuple[str, range]]:
        """The shorter loop goes outside: one operand needs a shim task for each of its trips."""
        loops = [
            (axis, range(0, self.tiles[axis], cores * self.rounds[axis]))
            for axis, cores in zip("mn", self.plan.grid, strict=True)
        ]
        loops.sort(key=lambda loop: len(loop[1]))
        return [("batch", range(self.batch)), *loops]

    def _operand(self, argument: int, axes: tuple[_AxisName, _AxisName]) -> _Operand:
        plan, name = self.plan, "ABC"[argument]
        storage = plan.storage[argument]
        height, width = self.tile[axes[0]], self.tile[axes[1]]
        rows, columns = storage.padded_shape[-2:]
        pitch, across = (width, height * width) if storage.tile else (columns, width)
        strides = {axes[0]: height * columns, axes[1]: across, "batch": rows * columns}
        block = [plan.block["mnk".index(axis)] for axis in axes]
        patterns = pack_patterns(Pattern(0, dense((height, width))), block, (0, 1), (1, 0))
        is_output, size = name == "C", storage.dtype.bytes
        self.buffers[name] = Buffer(Kind.SHIM, prod(storage.padded_shape), size, argument)
        self.buffers[f"{name}.l1"] = Buffer(
            *(Kind.CORE, height * width, size),
            fills=self.outputs * (1 if is_output else self.tiles["k"]),
            depth=plan.depth_c if is_output else plan.depth_ab,
        )
        return _Operand(name, Pattern(0, ((height, pitch), (width, 1))), strides, *patterns)

    def _l2_buffer(self, operand: _Operand, tiles: int, fills: int) -> Buffer:
        return self.buffers[f"{operand.name}.l1"]._replace(
            kind=Kind.MEM,
            elements=tiles * operand.plain.length,
            fills=fills,
            row=operand.in_host.dims[1][0],
        )

    def _input(self, operand: _Operand, axis: _AxisName) -> tuple[list[Node], list[Node]]:
        """The transfers of one L2 fill, and those of one trip, for every row or every column."""
        channel = "AB".index(operand.name)
        strides, size = operand.tile_strides, operand.plain.length
        kept, (rounds_held, k_tiles) = self.plan.kept[channel], self.plan.fills[channel]
        round_stride = self.owned[axis][0].step * strides[axis]
        in_l3 = ((rounds_held, round_stride), (k_tiles, strides["k"]), *operand.in_host.dims)
        in_l2 = Pattern(0, dense(extent for extent, _ in in_l3))
        l3_steps = [("batch", strides["batch"]), (axis, strides[axis])]
        l2_steps = [("trip", size)]
        if kept and axis == "n":
            l2_steps.append((f"{axis}_round", k_tiles * size))
        else:
            l3_steps.append((f"{axis}_round", round_stride))
        if kept:
            l2_steps.append(("k", size))
            fill_count = self.blocks * (self.rounds["m"] if axis == "m" else 1)
        else:
            l3_steps.append(("k", strides["k"]))
            fill_count = self.outputs * self.tiles["k"] // k_tiles
        fills: list[Node] = []
        feeds: list[Node] = []
        for (group, left), (own, owned) in product(
            enumerate(self.lefts), enumerate(self.owned[axis])
        ):
            line, base = (
                left + own,
                group * self.batch * strides["batch"] + owned[0] * strides[axis],
            )
            l2, fill, feed = (f"{operand.name}{line}.{part}" for part in ("l2", "fill", "feed"))
            self.buffers[l2] = self._l2_buffer(operand, rounds_held * k_tiles, fill_count)
            shim = End(operand.name, (Tile(line, SHIM_ROW),), channel)
            mem = End(l2, (Tile(line, MEM_ROW),))
            cores = self._cores(left, row=own) if axis == "m" else self._cores(left, column=own)
            self.connections[fill] = Connection("pack", shim, mem)
            self.connections[feed] = Connection(
                "pack", mem, End(f"{operand.name}.l1", cores, channel)
            )
            fills += (
                Transfer(fill, "target", in_l2, circular=True),
                Transfer(fill, "source", Pattern(base, in_l3), tuple(l3_steps)),
            )
            feeds += (
                Transfer(feed, "source", operand.plain, tuple(l2_steps), circular=True),
                Transfer(feed, "target", operand.blocked, circular=True),
            )
        return fills, feeds

    def _output(self, operand: _Operand) -> tuple[Node, ...]:
        """Each column's tiles are joined in one L2 buffer, and drained together."""
        strides, owned = operand.tile_strides, self.owned
        next_row = owned["m"][1][0] - owned["m"][0][0] if self.rows > 1 else 1
        in_l3 = ((self.rows, next_row * strides["m"]), *operand.in_host.dims)
        in_l2 = Pattern(0, dense(extent for extent, _ in in_l3))
        steps = (
            *((variable, strides[variable]) for variable in ("batch", "m", "n")),
            *((f"{axis}_round", owned[axis][0].step * strides[axis]) for axis in "mn"),
        )
        transfers: list[Node] = []
        for (group, left), own in product(enumerate(self.lefts), range(self.columns)):
            column = left + own
            l2, drain = f"C{column}.l2", f"C{column}.drain"
            self.buffers[l2] = self._l2_buffer(operand, self.rows, self.outputs)._replace(
                parts=self.rows
            )
            mem = End(l2, (Tile(column, MEM_ROW),))
            for row, core in enumerate(self._cores(left, column=own)):
                join = f"C{column}.join{row}"
                self.connections[join] = Connection(
                    "unpack", End("C.l1", (core,), channel=0), mem._replace(part=row)
                )
                in_part = operand.plain._replace(base=row * operand.plain.length)
                transfers += (
                    Transfer(join, "source", operand.blocked, circular=True),
                    Transfer(join, "target", in_part, circular=True),
                )
            shim = End("C", (Tile(column, SHIM_ROW),), channel=0)
            self.connections[drain] = Connection("unpack", mem, shim)
            base = group * self.batch * strides["batch"] + owned["n"][own][0] * strides["n"]
            transfers += (
                Transfer(drain, "source", in_l2, circular=True),
                Transfer(drain, "target", Pattern(base, in_l3), steps),
            )
        return tuple(transfers)

    def _cores(
        self, left: int, row: int | None = None, column: int | None = None
    ) -> tuple[Tile, ...]:
        return tuple(
            Tile(left + c, FIRST_CORE_ROW + r)
            for c in (range(self.columns) if column is None else [column])
            for r in (range(self.rows) if row is None else [row])
        )

    def _compute(self) -> Compute:
        plan, matmul = self.plan, self.plan.matmul
        parameters = CoreParameters(
            tile=plan.tile,
            block=plan.block,
            dtype=matmul.dtype,
            out_dtype=matmul.out_dtype,
            kernel=plan.kernel,
            trips=self.tiles["k"],
            repeats=plan.asked.kernel_repeats,
            a_transposed=matmul.a_transposed,
            b_transposed=matmul.b_transposed,
        )
        cores = tuple(core for left in self.lefts for core in self._cores(left))
        return Compute(cores, parameters, ("A.l1", "B.l1", "C.l1"))
