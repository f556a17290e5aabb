"""Small questions about parsed MLIR."""

from collections.abc import Iterator
from typing import Any

from iree.compiler import ir

from npubench.errors import InputError
from npubench.npu.dtypes import DType
from npubench.workloads.operations import Shape

# The bindings hand out a different class for each operation, type and attribute.
Op = Any
Value = Any


def describe(op: Op) -> str:
    """Such as `linalg.matmul (line 7)`."""
    line = getattr(op.location, "start_line", None)  # a file may carry other kinds of location
    return name_of(op) if line is None else f"{name_of(op)} (line {line})"


def name_of(op: Op) -> str:
    return str(op.operation.name)


def producer(value: Value, *names: str) -> Op | None:
    """The operation that gives `value`, if it has one of these names."""
    if isinstance(value, ir.OpResult) and name_of(value.owner) in names:
        return value.owner
    return None


def body_of(op: Op) -> tuple[list[Value], list[Op]]:
    """The arguments and operations of the first block inside `op`."""
    block = op.regions[0].blocks[0]
    return list(block.arguments), list(block.operations)


def tensor_type(value: Value) -> tuple[Shape, DType]:
    tensor = value.type
    if not isinstance(tensor, ir.RankedTensorType) or tensor.encoding is not None:
        raise InputError(f"{tensor} is not supported; use plain tensors such as tensor<64x64xi32>")
    if not tensor.has_static_shape:
        raise InputError(f"{tensor} has a dynamic shape; replace each ? with a size")
    element = str(tensor.element_type)
    if element not in list(DType):
        raise InputError(f"{tensor}: {element} is not supported; use one of {', '.join(DType)}")
    return tuple(tensor.shape), DType(element)


def indexing_maps(op: Op) -> list[tuple[int, ...]]:
    """For each operand, the loop that indexes each of its axes."""
    maps = [attribute.value for attribute in op.attributes["indexing_maps"]]
    for affine_map in maps:
        if not all(isinstance(index, ir.AffineDimExpr) for index in affine_map.results):
            raise InputError(f"{describe(op)}: the map {affine_map} may only list loop indices")
    return [tuple(index.position for index in affine_map.results) for affine_map in maps]


def reduction_loops(generic: Op) -> set[int]:
    kinds = generic.attributes["iterator_types"]
    return {loop for loop, kind in enumerate(kinds) if "reduction" in str(kind)}


def is_zero(value: Value) -> bool:
    """Whether `value` is a constant zero, or a tensor filled with one."""
    if fill := producer(value, "linalg.fill", "tensor.splat"):
        return is_zero(fill.operands[0])
    if not (constant := producer(value, "arith.constant")):
        return False
    attribute = constant.attributes["value"]
    if isinstance(attribute, ir.DenseElementsAttr) and attribute.is_splat:
        attribute = attribute.get_splat_value()
    return isinstance(attribute, ir.IntegerAttr | ir.FloatAttr) and attribute.value == 0


def ops_within(op: Op) -> Iterator[Op]:
    for region in op.regions:
        for block in region.blocks:
            for inner in block.operations:
                yield inner
                yield from ops_within(inner)
