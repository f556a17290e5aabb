"""Recognise a matmul by its maps and its body, under any of linalg's names for it."""

from npubench.errors import InputError
from npubench.npu.dtypes import DType
from npubench.workloads.ir_queries import (
    Op,
    Value,
    body_of,
    describe,
    indexing_maps,
    name_of,
    producer,
    reduction_loops,
    tensor_type,
)
from npubench.workloads.operations import Matmul

_NAMED = ("linalg.matmul", "linalg.batch_matmul", "linalg.contract")
_NARROWINGS = ("arith.truncf", "arith.trunci")
# Truncating integers before the product gives the same wrapped sum. Truncating floats does not.
_HARMLESS_CASTS = ("arith.extf", "arith.extsi", "arith.trunci")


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


def read_matmul(op: Op, out_dtype: DType) -> tuple[Matmul, tuple[Value, Value]]:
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


def _before_cast(value: Value) -> Value:
    cast = producer(value, *_HARMLESS_CASTS)
    return value if cast is None else cast.operands[0]
