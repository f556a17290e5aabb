"""Reads a multiply-add as a matmul by its indexing maps, whatever its name and rank.

A loop is the batch if it indexes all three operands, M if A and C, N if B and C, and K if A and B.
Several loops of one role multiply.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from operator import mod
from typing import Any, Generic, TypeVar

from iree.compiler import ir

from npubench.errors import InputError
from npubench.npu.device import DEVICES, L1_BYTES
from npubench.npu.dtypes import DType
from npubench.npu.kernels import block_shape
from npubench.npu.parameters import RESERVED_BYTES
from npubench.text import spell_shape
from npubench.workloads.ir_queries import (
    IrValue,
    Op,
    dtype_of,
    dynamic_sizes,
    element_of,
    indexing_maps,
)
from npubench.workloads.operands import View, narrowings, view_of, views
from npubench.workloads.operations import Matmul, Operation
from npubench.workloads.products import Product, other_steps

_ROLES = {"ABC": "b", "AC": "m", "BC": "n", "AB": "k"}  # by the operands that a loop indexes
_ROWS_AND_COLUMNS = ("m", "k"), ("k", "n"), ("m", "n")  # of A, B and C

_Kind = TypeVar("_Kind", bound=Operation, covariant=True)


@dataclass(frozen=True)
class Reading(Generic[_Kind]):
    """An operation of a file, as npubench runs it."""

    operation: _Kind
    keys: Mapping[str, Any] = field(default_factory=dict)  # what else the file settles
    absorbed: frozenset[Op] = frozenset()  # the operations that became its layouts and types
    left_out: tuple[str, ...] = ()
    inputs: tuple[IrValue, ...] = ()


@dataclass(frozen=True)
class _Loops:
    """The roles that the loops have, for one form of each operand."""

    operands: tuple[View, View, View]
    sizes: Mapping[int, int]  # C's loops first, in its order

    def role(self, loop: int) -> str:
        named = zip("ABC", self.operands, strict=True)
        return _ROLES.get("".join(name for name, operand in named if loop in operand.loops), "")

    def of(self, role: str) -> list[int]:
        return [loop for loop in self.sizes if self.role(loop) == role]

    def size(self, role: str) -> int:
        return prod(self.sizes[loop] for loop in self.of(role))

    def lies_as(self, operand: View, order: Sequence[int]) -> bool:
        """Whether memory holds the operand with these loops from slowest to fastest."""
        long = [index for index in operand.indices if self.sizes[index[0]] != 1]
        return long == sorted(long, key=lambda index: (order.index(index[0]), index))

    def is_transposed(self, position: int) -> bool:
        rows, columns = _ROWS_AND_COLUMNS[position]
        roles = [
            self.role(loop)
            for loop in self.operands[position].loops
            if self.role(loop) in (rows, columns)
            and (self.sizes[loop] != 1 or len(self.of(self.role(loop))) == 1)
        ]
        return position < 2 and columns in roles and roles[-1] == rows

    def is_matrix(self, position: int) -> bool:
        roles = _ROWS_AND_COLUMNS[position][:: -1 if self.is_transposed(position) else 1]
        order = [loop for role in ("b", *roles) for loop in self.of(role)]
        return self.lies_as(self.operands[position], order)

    def has_our_tiles(self, position: int, inner: Mapping[str, int]) -> bool:
        roles = _ROWS_AND_COLUMNS[position]
        outer = [loop for role in ("b", *roles) for loop in self.of(role)]
        order = [loop for loop in outer if loop not in inner.values()] + [inner[r] for r in roles]
        return self.lies_as(self.operands[position], order)

    @property
    def is_matmul(self) -> bool:
        return all(self.sizes[loop] == 1 for loop in self.of(""))

    @property
    def tile_loops(self) -> dict[str, int]:
        """By role, if two roles are split and every operand ends in a tile. Otherwise empty."""
        tiles = [operand.loops[-2:] for operand in self.operands]
        inner = {self.role(loop): loop for tile in tiles for loop in tile}
        is_tiled = sum(len(self.of(role)) > 1 for role in "mnk") > 1 and all(
            len(tile) == 2 and set(tile) == {inner.get(role) for role in roles}
            for tile, roles in zip(tiles, _ROWS_AND_COLUMNS, strict=True)
        )
        return inner if is_tiled else {}


def read_matmul(found: Product, retype: DType | None = None) -> Reading[Matmul]:
    """Raises InputError if npubench cannot run this matmul."""
    loops = _written_loops(found)
    inner = loops.tile_loops
    loops = _stored_loops(loops, keep_axes=bool(inner))
    a, b, c = loops.operands
    casts = [cast for result in found.results for cast in narrowings(result)]
    dtype, out_dtype = _types(a.value, b.value, casts[-1].result if casts else c.value, retype)
    matmul = Matmul(
        m=loops.size("m"),
        n=loops.size("n"),
        k=loops.size("k"),
        dtype=dtype,
        out_dtype=out_dtype,
        batch=loops.size("b") if loops.size("b") != 1 else None,
        a_transposed=not inner and loops.is_transposed(0),
        b_transposed=not inner and loops.is_transposed(1),
    )
    matmul.validate()
    keys, left_out = _tiling(loops, inner, matmul) if inner else ({}, _reorderings(loops))
    absorbed = frozenset((*a.through, *b.through, *casts))
    left_out += other_steps(found.op)
    return Reading(matmul, keys, absorbed, tuple(left_out), (a.value, b.value))


def _written_loops(found: Product) -> _Loops:
    """A is the operand that has the rows of the result."""
    values, maps = list(found.op.operands), indexing_maps(found.op)
    a, b, c = (view_of(values[i], maps[i]) for i in (*found.factors, found.total))
    is_column = [loop in b.loops for loop in c.loops if (loop in a.loops) != (loop in b.loops)]
    if any(is_column) and not is_column[-1]:
        a, b = b, a
    known = {
        loop: size
        for operand in (a, b, c)
        for axis, size in zip(operand.axes, operand.value.type.shape, strict=True)
        for (loop,) in axis
        if not ir.ShapedType.is_dynamic_size(size)
    }
    for operand in (a, b, c):
        if not known.keys() >= set(operand.loops):
            raise dynamic_sizes(operand.value)
    return _Loops((a, b, c), {loop: known[loop] for loop in (*c.loops, *a.loops)})


def _stored_loops(written: _Loops, *, keep_axes: bool) -> _Loops:
    """With the earliest forms of A and B that npubench can take as they are."""
    *inputs, c = written.operands
    forms = [[v for v in views(o) if not keep_axes or v.axes == o.axes] for o in inputs]

    def merit(loops: _Loops) -> tuple[bool, int, int]:
        a, b, _ = loops.operands
        has_one_type = element_of(a.value) == element_of(b.value) in list(DType)
        matrices = [loops.is_matrix(position) for position in range(3)]
        depths = len(a.through) * (matrices[0] or keep_axes)
        depths += len(b.through) * (matrices[1] or keep_axes)
        return has_one_type, sum(matrices), depths

    candidates = (_Loops((a, b, c), written.sizes) for a, b in product(*forms))
    return max((loops for loops in candidates if loops.is_matmul), key=merit)


def _types(a: IrValue, b: IrValue, c: IrValue, retype: DType | None) -> tuple[DType, DType]:
    if retype:
        is_as_written = element_of(a) == element_of(b) == retype and element_of(c) in list(DType)
        return retype, dtype_of(c) if is_as_written else retype.accumulator
    if dtype_of(a) != dtype_of(b):
        raise InputError(
            f"A is {element_of(a)} and B is {element_of(b)}; they must have one type, "
            "which the key retype can give them"
        )
    return dtype_of(a), dtype_of(c)


def _reorderings(loops: _Loops) -> list[str]:
    return [f"the order of {name}'s axes" for i, name in enumerate("ABC") if not loops.is_matrix(i)]


def _tiling(
    loops: _Loops, inner: Mapping[str, int], matmul: Matmul
) -> tuple[dict[str, Any], list[str]]:
    """The keys of tiled operands, and what they cannot express."""
    keys: dict[str, Any] = dict.fromkeys(("a_layout", "b_layout", "c_layout"), "tiled")
    left_out = [
        f"the order of {name}'s tiles"
        for position, name in enumerate("ABC")
        if not loops.has_our_tiles(position, inner)
    ]
    m, n, k = tile = tuple(loops.sizes[inner[role]] for role in "mnk")
    nbytes = (m * k + k * n) * matmul.dtype.bytes + m * n * matmul.out_dtype.bytes
    blocks = (block_shape(device, matmul.dtype) for device in DEVICES)
    if nbytes + RESERVED_BYTES > L1_BYTES or any(any(map(mod, tile, block)) for block in blocks):
        return keys, [*left_out, f"the tile of {spell_shape(tile)}, which does not suit the cores"]
    return keys | {"tile": tile}, left_out
