"""Questions about parsed MLIR, up to whether an operation is a matmul under any of its names."""

from collections.abc import Iterator
from typing import Any

from iree.compiler import ir

from npubench.errors import InputError
from npubench.npu.dtypes import DType
from npubench.workloads.operations import Matmul, Shape

# The bindings hand out a different class for each operation, type and attribute.
Op = Any
IrValue = Any

_NAMED = ("linalg.matmul", "linalg.batch_matmul", "linalg.contract")
_NARROWINGS = ("arith.truncf", "arith.trunci")
# Truncating integers before the product gives the same wrapped sum. Truncating floats does not.
_HARMLESS_CASTS = ("arith.extf", "arith.extsi", "arith.trunci")


def describe(op: Op) -> str:
    """Such as `linalg.matmul (line 7)`."""
    line = getattr(op.location, "start_line", None)  # a file may carry other kinds of location
    return name_of(op) if line is None else f"{name_of(op)} (line {line})"


def name_of(op: Op) -> str:
    return str(op.operation.name)


def producer(value: IrValue, *names: str) -> Op | None:
    """The operation that gives `value`, if it has one of these names."""
    if isinstance(value, ir.OpResult) and name_of(value.owner) in names:
        return value.owner
    return None


def body_of(op: Op) -> tuple[list[IrValue], list[Op]]:
    """The arguments and operations of the first block inside `op`."""
    block = op.regions[0].blocks[0]
    return list(block.arguments), list(block.operations)


def tensor_type(value: IrValue) -> tuple[Shape, DType]:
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


def is_zero(value: IrValue) -> bool:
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


def is_contraction(op: Op) -> bool:
    return name_of(op) in _NAMED or (name_of(op) == "linalg.generic" and bool(reduction_loops(op)))


def is_narrowing(op: Op) -> bool:
    """Whether `op` only converts each element of its first operand to a narrower type."""
    if name_of(op) != "linalg.generic":
        return name_of(op) in _NARROWINGS and "roundingmode" not in op.attributes
    arguments, ops = body_of(op)
    return (
        len(arguments) == len(ops) == 2
        and is_narrowing(ops[0])
        and ops[0].operands[0] == arguments[0]
        and ops[1].operands[0] == ops[0].results[0]
        and len(set(indexing_maps(op))) == 1
    )


def read_matmul(op: Op, out_dtype: DType) -> tuple[Matmul, tuple[IrValue, IrValue]]:
    """The matmul and its A and B. A is whichever operand has the rows of the result."""
    if len(op.operands) != 3 or len(op.results) != 1:
        raise InputError(f"{describe(op)} is not a matmul, which has two inputs and one output")
    (a, b, c), (a_map, b_map, c_map) = op.operands, indexing_maps(op)
    summed = {*a_map, *b_map} - set(c_map)
    declared = reduction_loops(op) if name_of(op) == "linalg.generic" else summed
    if len(c_map) not in (2, 3) or len(summed) != 1 or declared != summed:
        raise _not_a_matmul(op)
    (*batch, m, n), (k,) = c_map, summed
    if m not in a_map:
        a, b, a_map, b_map = b, a, b_map, a_map
    if (
        len(set(c_map)) != len(c_map)
        or a_map not in ((*batch, m, k), (*batch, k, m))
        or b_map not in ((*batch, k, n), (*batch, n, k))
    ):
        raise _not_a_matmul(op)

    (a_shape, dtype), (_, b_dtype), (c_shape, _) = map(tensor_type, (a, b, c))
    if dtype != b_dtype:
        raise InputError(f"A is {dtype} and B is {b_dtype}; they must have one type")
    matmul = Matmul(
        m=c_shape[-2],
        n=c_shape[-1],
        k=a_shape[a_map.index(k)],
        dtype=dtype,
        out_dtype=out_dtype,
        batch=c_shape[0] if batch else None,
        a_transposed=a_map[-1] == m,
        b_transposed=b_map[-1] == k,
    )
    matmul.validate()  # a wrong pair of types is a better reason than the casts it puts in the body
    if not _is_multiply_add(op):
        found = ", ".join(name_of(inner) for inner in body_of(op)[1][:-1]) or "nothing"
        raise InputError(
            f"{describe(op)} is not a signed multiply-add: its body has {found}. Widen both inputs "
            "with arith.extsi or arith.extf, multiply them, and add the product to the output"
        )
    return matmul, (a, b)


def _not_a_matmul(op: Op) -> InputError:
    return InputError(
        f"{describe(op)} is not a matmul: its maps must be (m, k) or (k, m), (k, n) or (n, k), and "
        "(m, n), with k the only reduction and at most one batch index, first in all three"
    )


def _is_multiply_add(op: Op) -> bool:
    (a, b, total), ops = body_of(op)
    add = producer(ops[-1].operands[0], "arith.addf", "arith.addi")
    if add is None or total not in list(add.operands):
        return False
    term = add.operands[1] if add.operands[0] == total else add.operands[0]
    multiply = producer(term, "arith.mulf", "arith.muli")
    return multiply is not None and [*map(_before_cast, multiply.operands)] in ([a, b], [b, a])


def _before_cast(value: IrValue) -> IrValue:
    cast = producer(value, *_HARMLESS_CASTS)
    return value if cast is None else cast.operands[0]
