"""A few primitives in the host's vector instructions, which numba does not find for short loops.

Each is defined in numpy first. That definition is the one that runs under NUMBA_DISABLE_JIT=1.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from npubench.simulator.processor.units.jit import INTERPRETED

Lanes = Any  # a few numbers in one of the host's registers, or else in a small array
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


def _either(in_numpy: Callable[..., Any], typed: Callable[..., Any]) -> Any:
    return in_numpy if INTERPRETED else cast(Any, intrinsic)(typed)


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


def _reader(count: int, dtype: type) -> Callable[[Any, int], Lanes]:
    def read(array: Any, at: int) -> Lanes:
        return array[at : at + count].astype(dtype)

    def typed(typing: Any, array: Any, at: Any) -> Any:
        lanes = _LanesType(_numba.from_dtype(np.dtype(dtype)), count)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer = _pointer(context, builder, array, values[0], values[1], count)
            value = builder.load(pointer, align=1)
            return _cast(context, builder, value, array.dtype, lanes.dtype)

        return lanes(array, _numba.int64), generate

    return cast(Callable[[Any, int], Lanes], _either(read, typed))


def _put(array: Any, at: int, lanes: Lanes) -> None:
    """An integer that does not fit wraps."""
    array[at : at + len(lanes)] = lanes if array.dtype.kind == "f" else lanes.astype(np.int64)


def _typed_put(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _pointer(context, builder, array, values[0], values[1], lanes.count)
        builder.store(
            _cast(context, builder, values[2], lanes.dtype, array.dtype), pointer, align=1
        )

    return _numba.void(array, _numba.int64, lanes), generate


def _bf16_8(halves: Any, at: int) -> Lanes:
    """Reads bf16 from an array of uint16, as float32."""
    return (halves[at : at + 8].astype(np.uint32) << 16).view(np.float32)


def _typed_bf16_8(typing: Any, halves: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = builder.load(_pointer(context, builder, halves, values[0], values[1], 8), align=1)
        words = builder.zext(value, ir.VectorType(ir.IntType(32), 8))
        return builder.bitcast(builder.shl(words, words.type(16)), ir.VectorType(ir.FloatType(), 8))

    return _LanesType(_numba.float32, 8)(halves, _numba.int64), generate


def _multiply_add(lanes: Lanes, factor: Any, addend: Any) -> Lanes:
    """`factor` and `addend` are lanes or scalars. Whether it rounds once or twice is the host's."""
    return lanes * factor + addend


def _typed_multiply_add(typing: Any, lanes: Any, factor: Any, addend: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0].type
        first = ir.Constant(ir.VectorType(ir.IntType(32), lanes.count), None)

        def spread(value: Any) -> Any:
            if value.type == vector:
                return value
            one = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(one, one, first)

        x, y, z = map(spread, values)
        if isinstance(lanes.dtype, _numba.types.Float):
            return builder.fadd(builder.fmul(x, y, flags=["contract"]), z, flags=["contract"])
        return builder.add(builder.mul(x, y), z)

    kinds = (kind if kind == lanes else lanes.dtype for kind in (factor, addend))
    return lanes(lanes, *kinds), generate


bytes_4, bytes_8, bytes_32 = (_reader(count, np.uint8) for count in (4, 8, 32))
integers_8 = _reader(8, np.int64)
reals_4, reals_8 = _reader(4, np.float64), _reader(8, np.float64)
bf16_8: Callable[[Any, int], Lanes] = _either(_bf16_8, _typed_bf16_8)
put: Callable[[Any, int, Lanes], None] = _either(_put, _typed_put)
multiply_add: Callable[[Lanes, Any, Any], Lanes] = _either(_multiply_add, _typed_multiply_add)
