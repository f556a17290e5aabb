"""Two primitives in the host's vector instructions, which numba would not find for loops so short.

Each is defined in numpy first. That definition is the one that runs under NUMBA_DISABLE_JIT=1.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

INTERPRETED = bool(vars(numba.config)["DISABLE_JIT"])
_intrinsic: Callable[..., Any] = intrinsic
_cgutils: Any = cgutils


def _pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any, lanes: int) -> Any:
    """To `lanes` elements of an array, as one vector."""
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for index in (at, builder.add(at, at.type(lanes - 1))):
            _cgutils.do_boundscheck(context, builder, index, array.nitems)
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(builder.gep(array.data, [at]), vector.as_pointer())


def _cast(builder: Any, value: Any, source: Any, target: Any, vector: Any) -> Any:
    if value.type == vector:
        return value
    if isinstance(source, numba.types.Float):
        return builder.fpext(value, vector)
    if isinstance(target, numba.types.Float):
        return (builder.sitofp if source.signed else builder.uitofp)(value, vector)
    if target.bitwidth < source.bitwidth:
        return builder.trunc(value, vector)
    return (builder.sext if source.signed else builder.zext)(value, vector)


def _mover(lanes: int) -> Callable[[Any, int, Any, int], None]:
    def move(to: Any, at: int, source: Any, start: int) -> None:
        """Copies `lanes` elements. Integers change to any type, and floats to wider ones."""
        to[at : at + lanes] = source[start : start + lanes]

    def vectorised(typing: Any, to: Any, at: Any, source: Any, start: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            target = _pointer(context, builder, to, values[0], values[1], lanes)
            origin = _pointer(context, builder, source, values[2], values[3], lanes)
            value = builder.load(origin, align=1)
            vector = ir.VectorType(context.get_data_type(to.dtype), lanes)
            builder.store(_cast(builder, value, source.dtype, to.dtype, vector), target, align=1)

        return numba.void(to, numba.int64, source, numba.int64), generate

    return move if INTERPRETED else cast(Any, _intrinsic(vectorised))


def _row_multiplier(k: int, n: int) -> Callable[[Any, int, Any, int, Any], None]:
    def multiply_row(to: Any, at: int, left: Any, start: int, right: Any) -> None:
        """Multiplies a row of `left` by the k x n matrix `right`. All are float64."""
        to[at : at + n] = left[start : start + k] @ right[: k * n].reshape(k, n)

    def vectorised(typing: Any, to: Any, at: Any, left: Any, start: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            index = values[1].type
            everywhere = ir.Constant(ir.VectorType(ir.IntType(32), n), None)
            total = ir.Constant(ir.VectorType(ir.DoubleType(), n), None)
            for term in range(k):
                column = builder.add(values[3], index(term))
                factor = _pointer(context, builder, left, values[2], column, 1)
                factor = builder.load(factor, align=1)
                factors = builder.shuffle_vector(factor, factor, everywhere)
                row = _pointer(context, builder, right, values[4], index(term * n), n)
                # Products of such narrow operands are exact, so fusing changes no result.
                product = builder.fmul(factors, builder.load(row, align=1), flags=["contract"])
                total = builder.fadd(total, product, flags=["contract"])
            builder.store(total, _pointer(context, builder, to, values[0], values[1], n), align=1)

        return numba.void(to, numba.int64, left, numba.int64, right), generate

    return multiply_row if INTERPRETED else cast(Any, _intrinsic(vectorised))


move_4, move_8, move_32 = _mover(4), _mover(8), _mover(32)
row_by_8x8, row_by_8x4 = _row_multiplier(8, 8), _row_multiplier(8, 4)
row_by_4x8, row_by_4x4 = _row_multiplier(4, 8), _row_multiplier(4, 4)
