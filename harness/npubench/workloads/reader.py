"""Reads a file that is one function, to be run as it stands. `model.py` reads any other."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from iree.compiler import ir

from npubench.errors import InputError, blame
from npubench.files import read_text
from npubench.npu.dtypes import DType
from npubench.workloads.contraction import read_matmul
from npubench.workloads.ir_queries import (
    IrValue,
    Op,
    body_of,
    constant_of,
    describe,
    dtype_of,
    element_of,
    is_function,
    is_narrowing,
    is_zero,
    name_of,
    producer,
    shape_of,
    symbol_of,
    tensor_type,
)
from npubench.workloads.operations import Operation, Pack, Shape
from npubench.workloads.parsing import modernise, parse
from npubench.workloads.products import products
from npubench.workloads.signature import read_dispatch
from npubench.workloads.workload import FunctionArgument, Workload, from_operation

_MOVES: dict[str, Literal["pack", "unpack", "copy"]] = {
    "linalg.pack": "pack",
    "linalg.unpack": "unpack",
    "linalg.copy": "copy",
}
_SET_UP = ("arith.constant", "tensor.empty", "tensor.splat", "linalg.fill")
_MOST_MIB = 8
_SUPPORTED = (
    "linalg.matmul, batch_matmul, pack, unpack or copy, or a matmul as linalg.generic or contract"
)


def from_file(path: Path | str, *, any_dispatch: bool = False) -> Workload:
    with blame(path):
        text = read_text(Path(path), _MOST_MIB)
    return from_text(text, str(path), any_dispatch=any_dispatch)


def from_text(text: str, origin: str, *, any_dispatch: bool = False) -> Workload:
    """With `any_dispatch`, a function that is no single operation is taken as it stands."""
    mlir = modernise(text)
    with blame(origin):
        module = parse(mlir)  # which owns the function, and so must outlive it
        if any_dispatch and (function := _with_helpers(module)):
            return read_dispatch(function, mlir, origin, "the file has more than one function")
        function = _only_function(module)
        try:
            return _read_operation(function, mlir, origin)
        except InputError as error:
            if not any_dispatch:
                raise
            return read_dispatch(function, mlir, origin, why_unsupported=str(error))


def _read_operation(function: Op, mlir: str, origin: str) -> Workload:
    arguments, ops = body_of(function)
    types = [tensor_type(argument) for argument in arguments]
    op, result = _only_operation(ops)

    operation: Operation
    inputs: tuple[IrValue, ...]
    if products(op):
        operation, inputs = _read_plain_matmul(op, result)
        destination = op.operands[2]
        is_reference = (
            _starts_defined(op, arguments)
            and tensor_type(destination)[1] == operation.dtype.accumulator
        )
    else:
        with blame(describe(op)):
            operation, inputs = read_move(op), (op.operands[0],)
        destination = op.operands[1]
        # IREE cannot compile a pack into a constant.
        is_reference = producer(destination, "arith.constant") is None

    if sum(argument in inputs for argument in arguments) != len(inputs) or destination in inputs:
        raise InputError(
            f"each input of {describe(op)} must be a function argument of its own, "
            "so that npubench can fill it with random values"
        )
    destinations = [destination]
    if fill := producer(destination, "linalg.fill"):
        destinations.append(fill.operands[1])
    for position, argument in enumerate(arguments, 1):
        if argument not in (*inputs, *destinations):
            raise InputError(f"argument {position} is not used by {describe(op)}; remove it")
    in_order = tuple(
        FunctionArgument(inputs.index(argument) if argument in inputs else None, *tensor)
        for argument, tensor in zip(arguments, types, strict=True)
    )
    reference = None if is_reference else from_operation(operation)
    return Workload(operation, mlir, symbol_of(function), in_order, origin, reference)


def _with_helpers(module: ir.Module) -> Op | None:
    """The one public function of a file that also has private ones."""
    functions = [op for op in module.body.operations if is_function(op)]
    public = [op for op in functions if _is_public(op) and len(op.regions[0].blocks) == 1]
    return public[0] if len(public) == 1 < len(functions) else None


def _is_public(function: Op) -> bool:
    attributes = function.attributes
    return "sym_visibility" not in attributes or attributes["sym_visibility"].value == "public"


def _only_function(module: ir.Module) -> Op:
    ops = list(module.body.operations)
    if len(ops) != 1 or not is_function(ops[0]):
        found = ", ".join(map(describe, ops)) or "nothing"
        raise InputError(f"expected one func.func and nothing else, but found {found}")
    function: Op = ops[0]
    if len(function.regions[0].blocks) != 1:
        raise InputError(f"{describe(function)} must have a body, and no branches")
    if not _is_public(function):
        raise InputError(f"{describe(function)} must be public, so that IREE can call it")
    return function


def _only_operation(ops: list[Op]) -> tuple[Op, IrValue]:
    """The operation, and the value that the function returns."""
    *body, terminator = ops
    work = [op for op in body if name_of(op) not in _SET_UP]
    known = [op for op in work if name_of(op) in _MOVES or products(op)]
    if not known:
        found = ", ".join(map(describe, work)) or "no operation"
        raise InputError(f"found {found}; a workload is one {_SUPPORTED}")
    if len(known) > 1:
        found = ", ".join(map(describe, known))
        raise InputError(f"found more than one operation: {found}; put each in a file of its own")
    (op,) = known
    results = list(op.results)
    for other in work:
        if other == op:
            continue
        if not (products(op) and is_narrowing(other) and [other.operands[0]] == results):
            raise InputError(
                f"{describe(other)} is fused with {describe(op)}, which is not supported; "
                "only arith.truncf or arith.trunci may follow a matmul"
            )
        results = list(other.results)
    if len(results) != 1 or list(terminator.operands) != results:
        raise InputError(f"the function must return the result of {describe(op)}, and only that")
    return op, results[0]


def _read_plain_matmul(op: Op, result: IrValue) -> tuple[Operation, tuple[IrValue, ...]]:
    """The matmul, and its A and B."""
    found, *others = products(op)
    if others or len(op.operands) > 3:
        raise InputError(f"{describe(op)} is more than a matmul: it has more than A, B and C")
    with blame(describe(op)):
        reading = read_matmul(found)
    tensors = [*map(tensor_type, (*reading.inputs, result))]
    matmul, is_batched = reading.operation, len(tensors[-1][0]) == 3
    if is_batched and not matmul.batch:
        matmul = replace(matmul, batch=1)
    if reading.left_out:
        raise InputError(f"{describe(op)} is more than a matmul: {', '.join(reading.left_out)}")
    if matmul.tensors != tensors:
        raise InputError(
            f"{describe(op)} is not a plain matmul: its maps must be (m, k) or (k, m), "
            "(k, n) or (n, k), and (m, n), with at most one batch index, first in all three"
        )
    return matmul, reading.inputs


def _starts_defined(matmul: Op, arguments: list[IrValue]) -> bool:
    """Whether the sums can be made to start from zero on the CPU, as they do on the NPU."""
    start = matmul.operands[2]
    if producer(start, "tensor.empty"):
        return False
    if start in arguments or is_zero(start):
        return True
    raise InputError(
        f"{describe(matmul)} adds to values other than zero, but the NPU starts from zero; "
        "give it a linalg.fill of 0 as outs"
    )


def read_move(op: Op, retype: DType | None = None) -> Pack:
    """A pack, unpack or copy. A padding value that is no constant is taken as 0."""
    kind = _MOVES[name_of(op)]
    given, destination, *more = op.operands
    source, result = shape_of(given), shape_of(destination)
    if element_of(given) != element_of(destination):
        raise InputError(
            f"it converts {element_of(given)} to {element_of(destination)}, which no DMA can do"
        )
    tiles = _integers(op, "static_inner_tiles")
    if ir.ShapedType.get_dynamic_size() in tiles:
        raise InputError("it has dynamic inner_tiles; write their sizes as numbers")
    pack = Pack(
        op=kind,
        shape=result if kind == "unpack" else source,
        dtype=retype or dtype_of(given),
        inner_tiles=tiles,
        inner_dims_pos=_integers(op, "inner_dims_pos"),
        outer_dims_perm=_integers(op, "outer_dims_perm"),
    )
    if more and pack.padded_shape != pack.shape and (padding := constant_of(more[0])) is not None:
        pack = replace(pack, padding_value=float(padding))
    pack.validate()
    if (pack.input_shapes[0], pack.output_shape) != (source, result):
        raise InputError(f"the packed shape must be {list(pack.packed_shape)}")
    return pack


def _integers(op: Op, attribute: str) -> Shape:
    return tuple(op.attributes[attribute]) if attribute in op.attributes else ()
