"""Names the work in a file that npubench does not run."""

from collections.abc import Collection, Iterator

from iree.compiler import ir
from iree.compiler.dialects.arith import CmpFPredicate, CmpIPredicate

from npubench.workloads.ir_queries import (
    IrValue,
    Op,
    body_of,
    dialect_of,
    indexing_maps,
    is_linalg,
    is_zero,
    name_of,
    producer,
)

# These hold programs and tensors or hand them on. Any other dialect is taken to compute.
_PLUMBING = {
    *("builtin", "func", "util", "scf", "cf", "affine", "check", "ml_program", "transform"),
    *("tensor", "memref", "bufferization", "flow", "stream", "hal", "iree_tensor_ext"),
    *("iree_codegen", "llvm"),
}
_WORK_IN_PLUMBING = {
    *("tensor.pad", "tensor.concat", "tensor.gather", "tensor.scatter", "tensor.generate"),
    *("tensor.extract_slice", "tensor.insert_slice", "flow.tensor.slice", "flow.tensor.update"),
    *("memref.copy", "iree_codegen.ukernel.generic", "iree_codegen.inner_tiled"),
}
_SET_UP = ("arith.constant", "linalg.fill", "linalg.index", "linalg.yield")
_ADDITIONS = ("arith.addf", "arith.addi")
_MAXIMA = ("arith.maximumf", "arith.maxnumf", "arith.maxsi")
_GREATER = {
    "arith.cmpf": [CmpFPredicate[name] for name in ("OGT", "OGE", "UGT", "UGE")],
    "arith.cmpi": [CmpIPredicate.sgt, CmpIPredicate.sge],
}
_ELEMENTWISE = ("linalg.generic", "linalg.map", "linalg.elementwise", "linalg.add", "linalg.max")


def is_work(op: Op) -> bool:
    """Whether `op` computes on whole tensors, or moves them."""
    if dialect_of(op) in _PLUMBING:
        return name_of(op) in _WORK_IN_PLUMBING
    values = (*op.operands, *op.results)
    return name_of(op) not in _SET_UP and any(isinstance(v.type, ir.ShapedType) for v in values)


def names_of(op: Op, absorbed: Collection[Op]) -> Iterator[str]:
    """`absorbed` are the operations that became a workload's layouts and types."""
    if op.operation in absorbed:
        return
    if name_of(op) not in _ELEMENTWISE:
        yield _name(op)
        return
    steps = [inner for inner in body_of(op)[1] if name_of(inner) not in _SET_UP]
    maps = indexing_maps(op)
    if "reduction" in str(op.attributes.get("iterator_types")):
        yield "a reduction" if maps else "a convolution or pooling"
        return
    tests = {
        step.operands[0] for step in steps if name_of(step) == "arith.select" and _is_relu(step)
    }
    for step in steps:
        if step.operation not in absorbed and tests.isdisjoint(step.results):
            yield _name(step)
    if len(maps) == 2 and maps[0] != maps[1] and maps[0]:
        yield "linalg.transpose" if set(maps[0]) == set(maps[1]) else "linalg.broadcast"


def initial_value(start: IrValue) -> Iterator[str]:
    """The NPU starts every sum from zero. So does a C that the caller gives, by convention."""
    if isinstance(start, ir.OpResult) and not is_zero(start):
        source = start.owner
        if is_work(source) or name_of(source) in (*_SET_UP, "tensor.splat"):
            yield "bias (C's initial value)" if _is_vector(start) else "C's initial value"


def _name(op: Op) -> str:
    name = name_of(op)
    if name in _ADDITIONS:
        return f"{'bias' if any(map(_is_vector, op.operands)) else 'addition'} ({name})"
    return f"ReLU ({name})" if _is_relu(op) else name


def _is_vector(value: IrValue) -> bool:
    """Whether `value`, or the tensor that it is an element of, repeats a single row or column."""
    if cast := producer(value, "arith.extf", "arith.extsi"):
        return _is_vector(cast.operands[0])
    if isinstance(value, ir.BlockArgument) and is_linalg(user := value.owner.owner):
        tensor = user.operands[value.arg_number]
        return _long_axes(tensor) == 1 < _long_axes(user.operands[-1]) or _is_vector(tensor)
    broadcast = producer(value, "linalg.broadcast", "linalg.generic")
    if broadcast is None or len(body_of(broadcast)[1]) > 1:
        return False
    return _long_axes(broadcast.operands[0]) == 1 < _long_axes(value)


def _long_axes(value: IrValue) -> int:
    return sum(size != 1 for size in getattr(value.type, "shape", ()))


def _is_relu(op: Op) -> bool:
    if name_of(op) in _MAXIMA:
        return any(map(is_zero, op.operands))
    if name_of(op) != "arith.select":
        return False
    condition, kept, otherwise = op.operands
    comparison = producer(condition, *_GREATER)
    return (
        comparison is not None
        and is_zero(otherwise)
        and list(comparison.operands) == [kept, otherwise]
        and comparison.attributes["predicate"].value in _GREATER[name_of(comparison)]
    )
