"""Reads any static function as a workload, by its signature and the floats that it uses."""

import hashlib
import re
from math import prod

from iree.compiler import ir

from npubench.errors import InputError
from npubench.npu.dtypes import DType
from npubench.workloads.dispatch import Dispatch
from npubench.workloads.interface import MAX_ELEMENTS, Shape
from npubench.workloads.ir_queries import (
    IrValue,
    Op,
    body_of,
    name_of,
    ops_within,
    symbol_of,
    tensor_type,
)
from npubench.workloads.workload import FunctionArgument, Workload

_SCALARS = (DType.I8, DType.I16, DType.I32, DType.F32)  # those that IREE's runtime can pass


def read_dispatch(function: Op, mlir: str, origin: str, why_unsupported: str) -> Workload:
    """A scalar lies in its buffer like a tensor of one element."""
    values, ops = body_of(function)
    if not ops[-1].operands:
        raise InputError("the function must return a result")
    inputs: list[tuple[Shape, DType]] = []
    arguments = []
    for position, value in enumerate(values):
        shape, dtype = _type_of(value)
        is_input = position == 0 or not _is_destination(value)
        index = len(inputs) if is_input else None
        arguments.append(FunctionArgument(index, shape, dtype, _is_scalar(value)))
        if is_input:
            inputs.append((shape or (1,), dtype))
    first, *others = ((shape or (1,), dtype) for shape, dtype in map(_type_of, ops[-1].operands))
    words = re.sub(r"//.*", "", mlir).split()
    dispatch = Dispatch(
        input_shapes=tuple(shape for shape, _ in inputs),
        input_dtypes=tuple(dtype for _, dtype in inputs),
        output_shape=first[0],
        out_dtype=first[1],
        precision=_precision(function.operation.parent),
        digest=hashlib.sha256(" ".join(words).encode()).hexdigest()[:8],
        why_unsupported=why_unsupported,
        other_outputs=tuple(others),
    )
    return Workload(dispatch, mlir, symbol_of(function), tuple(arguments), origin)


def _is_scalar(value: IrValue) -> bool:
    return isinstance(value.type, ir.IntegerType | ir.FloatType)


def _type_of(value: IrValue) -> tuple[Shape, DType]:
    if _is_scalar(value):
        if str(value.type) not in _SCALARS:
            raise InputError(
                f"a scalar of {value.type} is not supported; use {', '.join(_SCALARS)} or a tensor"
            )
        return (), DType(str(value.type))
    shape, dtype = tensor_type(value)
    if not 0 < prod(shape) <= MAX_ELEMENTS:
        raise InputError(f"a tensor must have 1 to {MAX_ELEMENTS:,} elements")
    return shape, dtype


def _is_destination(argument: IrValue) -> bool:
    """Whether it is only ever among the `outs` of linalg operations that do not read it."""
    uses = list(argument.uses)
    return bool(uses) and all(_only_overwrites(use.owner, use.operand_number) for use in uses)


def _only_overwrites(op: Op, operand: int) -> bool:
    if not (name_of(op).startswith("linalg.") and operand >= len(op.operands) - len(op.results)):
        return False
    if not (op.regions and op.regions[0].blocks):
        return True  # such as a softmax or a pack
    elements, _ = body_of(op)
    return operand >= len(elements) or not list(elements[operand].uses)


def _precision(module: Op) -> DType | None:
    """Cores have only bf16 approximations of `exp` and its kind."""
    found = None
    for op in ops_within(module):
        name = name_of(op)
        if not name.startswith(("arith.", "math.", "linalg.softmax")) or name == "arith.constant":
            continue
        for result in op.results:
            element = getattr(result.type, "element_type", result.type)
            if isinstance(element, ir.FloatType):
                if element.width < 32 or not name.startswith("arith."):
                    return DType.BF16
                found = DType.F32
    return found
