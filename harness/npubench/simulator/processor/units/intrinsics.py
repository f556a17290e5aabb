"""The functions of `simd.py` in LLVM's vector instructions. Only the build imports this."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from npubench.simulator.processor.units import simd

_numba: Any = numba
_cgutils: Any = cgutils


class _LanesType(_numba.types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        super().__init__(f"Lanes({dtype}, {count})")
        self.dtype, self.count = dtype, count


@cast(Any, register_model)(_LanesType)
class _LanesModel(cast(Any, models).PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any, count: int) -> Any:
    """To `count` elements of an array, as one vector."""
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for index in (at, builder.add(at, at.type(count - 1))):
            _cgutils.do_boundscheck(context, builder, index, array.nitems)
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(array.data, [at]), vector.as_pointer())


def _cast(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    vector = ir.VectorType(context.get_data_type(target), value.type.count)
    narrows = target.bitwidth < source.bitwidth
    from_float, to_float = (isinstance(kind, _numba.types.Float) for kind in (source, target))
    if value.type == vector:
        return value
    if from_float and to_float:
        return (builder.fptrunc if narrows else builder.fpext)(value, vector)
    if from_float:
        whole = builder.fptosi(value, ir.VectorType(ir.IntType(64), vector.count))
        return _cast(context, builder, whole, _numba.int64, target)
    if to_float:
        return (builder.sitofp if source.signed else builder.uitofp)(value, vector)
    if narrows:
        return builder.trunc(value, vector)
    return (builder.sext if source.signed else builder.zext)(value, vector)


def _define(function: Any, signature_of: Callable[..., Any], generate: Callable[..., Any]) -> None:
    cast(Any, type_callable)(function)(lambda context: signature_of)
    cast(Any, lower_builtin)(function, _numba.types.VarArg(_numba.types.Any))(generate)


def _define_reader(function: Any, count: int, dtype: type) -> None:
    lanes = _LanesType(_numba.from_dtype(np.dtype(dtype)), count)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = signature.args[0]
        pointer = _pointer(context, builder, array, values[0], values[1], count)
        return _cast(context, builder, builder.load(pointer, align=1), array.dtype, lanes.dtype)

    _define(function, lambda array, at: lanes(array, _numba.int64), generate)


def _put(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, _, lanes = signature.args
    pointer = _pointer(context, builder, array, values[0], values[1], lanes.count)
    builder.store(_cast(context, builder, values[2], lanes.dtype, array.dtype), pointer, align=1)
    return context.get_dummy_value()


def _bf16_8(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer = _pointer(context, builder, signature.args[0], values[0], values[1], 8)
    words = builder.zext(builder.load(pointer, align=1), ir.VectorType(ir.IntType(32), 8))
    return builder.bitcast(builder.shl(words, words.type(16)), ir.VectorType(ir.FloatType(), 8))


def _multiply_add_signature(lanes: Any, factor: Any, addend: Any) -> Any:
    return lanes(lanes, *(kind if kind == lanes else lanes.dtype for kind in (factor, addend)))


def _multiply_add(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = values[0].type
    first = ir.Constant(ir.VectorType(ir.IntType(32), vector.count), None)

    def spread(value: Any) -> Any:
        if value.type == vector:
            return value
        one = builder.insert_element(vector(None), value, ir.IntType(32)(0))
        return builder.shuffle_vector(one, one, first)

    x, y, z = map(spread, values)
    if isinstance(signature.return_type.dtype, _numba.types.Float):
        return builder.fadd(builder.fmul(x, y, flags=["contract"]), z, flags=["contract"])
    return builder.add(builder.mul(x, y), z)


for _reader, (_count, _dtype) in simd.READERS.items():
    _define_reader(_reader, _count, _dtype)
_define(simd.put, lambda array, at, lanes: _numba.void(array, _numba.int64, lanes), _put)
_define(simd.bf16_8, lambda array, at: _LanesType(_numba.float32, 8)(array, _numba.int64), _bf16_8)
_define(simd.multiply_add, _multiply_add_signature, _multiply_add)
