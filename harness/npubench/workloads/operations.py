"""The table of operations, by the value of the key `op`.

Beside what `BaseOperation` has, each class in it has `key_types(op)`, the matrix keys of its own
with their types; `from_keys(keys)`; and `mlir`, a function named as the op, of its inputs in order.
"""

from collections.abc import Mapping
from typing import Any

from npubench.errors import InputError
from npubench.workloads.dispatch import Dispatch
from npubench.workloads.interface import Shape
from npubench.workloads.matmul import Matmul
from npubench.workloads.opaque import Opaque
from npubench.workloads.pack import Pack
from npubench.workloads.transfer import PatternTransfer

__all__ = ["Dispatch", "Matmul", "Opaque", "Pack", "PatternTransfer", "Shape"]

NO_SHAPE = 'there is nothing to run: give a shape, such as "512x512x512", or mlir'

Operation = Matmul | Pack | PatternTransfer
Computation = Operation | Dispatch | Opaque

OPERATIONS: dict[str, type[Operation]] = {
    "matmul": Matmul,
    "pack": Pack,
    "unpack": Pack,
    "copy": Pack,
    "transfer": PatternTransfer,
}


def operation_of(keys: Mapping[str, Any]) -> Operation:
    """`keys` holds `op`, and nothing that means nothing to that op."""
    kind = OPERATIONS[keys["op"]]
    if kind.needs_shape and "shape" not in keys:
        raise InputError(NO_SHAPE)
    return kind.from_keys(keys)
