"""A function that is more than one known operation. It is known by its signature alone."""

import hashlib
import re
from collections.abc import Iterator
from math import prod

from iree.compiler import ir

from npubench.errors import InputError
from npubench.npu.dtypes import DType
from npubench.workloads.ir_queries import Op, body_of, name_of, tensor_type
from npubench.workloads.operations import Dispatch
from npubench.workloads.reader import Argument, Function, only_function, parse
from npubench.workloads.validation import MAX_ELEMENTS


def read_dispatch(text: str, unread: str) -> Function:
    """Every argument is an input. `unread` is why the text is no single operation."""
    module = parse(text)
    function = only_function(module)
    arguments, ops = body_of(function)
    results = list(ops[-1].operands)
    if not arguments or len(results) != 1:
        raise InputError("the function must take at least one tensor, and return exactly one")
    *inputs, (output_shape, out_dtype) = tensors = [*map(tensor_type, (*arguments, *results))]
    if not all(0 < prod(shape) <= MAX_ELEMENTS and shape for shape, _ in tensors):
        raise InputError(f"a tensor must have a dimension, and 1 to {MAX_ELEMENTS:,} elements")
    words = re.sub(r"//.*", "", text).split()
    dispatch = Dispatch(
        input_shapes=tuple(shape for shape, _ in inputs),
        input_dtypes=tuple(dtype for _, dtype in inputs),
        output_shape=output_shape,
        out_dtype=out_dtype,
        precision=_precision(function),
        digest=hashlib.sha256(" ".join(words).encode()).hexdigest()[:8],
        unread=unread,
    )
    return Function(
        name=function.attributes["sym_name"].value,
        arguments=tuple(Argument(index, *tensor) for index, tensor in enumerate(inputs)),
        operation=dispatch,
        is_reference=True,
    )


def _precision(function: Op) -> DType | None:
    """Cores have only bf16 approximations of `exp` and its kind."""
    found = None
    for op in _within(function):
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


def _within(op: Op) -> Iterator[Op]:
    for region in op.regions:
        for block in region.blocks:
            for inner in block.operations:
                yield inner
                yield from _within(inner)
