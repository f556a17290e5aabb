"""Small questions about parsed MLIR."""

from collections.abc import Callable, Iterator
from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import linalg

from npubench.errors import InputError
from npubench.npu.dtypes import DType
from npubench.workloads.operations import Shape

# The bindings hand out a different class for each operation, type and attribute.
Op = Any
IrValue = Any

NARROWINGS = ("arith.truncf", "arith.trunci")


def describe(op: Op) -> str:
    """Such as `linalg.matmul (line 7)`."""
    line = getattr(op.location, "start_line", None)  # a file may carry other kinds of location
    return name_of(op) if line is None else f"{name_of(op)} (line {line})"


def name_of(op: Op) -> str:
    return str(op.operation.name)


def dialect_of(op: Op) -> str:
    return name_of(op).partition(".")[0]


def is_function(op: Op) -> bool:
    return name_of(op) in ("func.func", "util.func")


def symbol_of(op: Op) -> str:
    return str(op.attributes["sym_name"].value) if "sym_name" in op.attributes else ""


def producer(value: IrValue, *names: str) -> Op | None:
    """The operation that gives `value`, if it has one of these names."""
    if isinstance(value, ir.OpResult) and name_of(value.owner) in names:
        return value.owner
    return None


def body_of(op: Op) -> tuple[list[IrValue], list[Op]]:
    """The arguments and operations of the first block inside `op`."""
    block = op.regions[0].blocks[0]
    return list(block.arguments), list(block.operations)


def ops_within(op: Op, enter: Callable[[Op], bool] = lambda op: True) -> Iterator[Op]:
    for region in op.regions:
        for block in region.blocks:
            for inner in block.operations:
                yield inner
                if enter(inner):
                    yield from ops_within(inner, enter)


def element_of(value: IrValue) -> str:
    return str(getattr(value.type, "element_type", value.type))


def dtype_of(value: IrValue) -> DType:
    if (element := element_of(value)) not in list(DType):
        raise InputError(
            f"{value.type}: {element} is not supported; use one of {', '.join(DType)}, "
            "in the file or as the key retype"
        )
    return DType(element)


def shape_of(value: IrValue) -> Shape:
    if not value.type.has_static_shape:
        raise dynamic_sizes(value)
    return tuple(value.type.shape)


def dynamic_sizes(value: IrValue) -> InputError:
    return InputError(
        f"{value.type} has a dynamic shape; replace each ? with a size, "
        "or fix the sizes of the model's inputs and import it again"
    )


def tensor_type(value: IrValue) -> tuple[Shape, DType]:
    """Of a value that a host can pass to a function as it is."""
    tensor = value.type
    if not isinstance(tensor, ir.RankedTensorType) or tensor.encoding is not None:
        raise InputError(f"{tensor} is not supported; use plain tensors such as tensor<64x64xi32>")
    return shape_of(value), dtype_of(value)


def constant_of(value: IrValue) -> Any:
    """The number that `value` is, or that a tensor is filled with. None if there is none."""
    if fill := producer(value, "linalg.fill", "tensor.splat"):
        return constant_of(fill.operands[0])
    if isinstance(value, ir.BlockArgument) and is_linalg(user := value.owner.owner):
        is_input = value.arg_number < len(user.operands) - 1
        return constant_of(user.operands[value.arg_number]) if is_input else None
    if not (constant := producer(value, "arith.constant")):
        return None
    attribute = constant.attributes["value"]
    if isinstance(attribute, ir.DenseElementsAttr) and attribute.is_splat:
        attribute = attribute.get_splat_value()
    return attribute.value if isinstance(attribute, ir.IntegerAttr | ir.FloatAttr) else None


def is_zero(value: IrValue) -> bool:
    return bool(constant_of(value) == 0)


def is_linalg(op: Op) -> bool:
    """Whether `op` is a nest of loops, with an indexing map for each operand and a body."""
    return linalg.get_indexing_maps(op) is not None


def indexing_maps(op: Op) -> list[tuple[int | None, ...]]:
    """For each operand, the loop that indexes each of its axes, or None for a constant.

    Empty if any index is computed, as in a convolution.
    """
    maps = [list(attribute.value.results) for attribute in linalg.get_indexing_maps(op)]
    if not all(isinstance(i, ir.AffineDimExpr | ir.AffineConstantExpr) for m in maps for i in m):
        return []
    return [tuple(getattr(index, "position", None) for index in indices) for indices in maps]


def is_narrowing(op: Op) -> bool:
    """Whether `op` only converts each element of its first operand to a narrower type."""
    if name_of(op) != "linalg.generic":
        return name_of(op) in NARROWINGS and "roundingmode" not in op.attributes
    arguments, ops = body_of(op)
    return (
        len(arguments) == len(ops) == 2
        and is_narrowing(ops[0])
        and ops[0].operands[0] == arguments[0]
        and ops[1].operands[0] == ops[0].results[0]
        and len(set(indexing_maps(op))) == 1
    )
