"""The table of operations, by the value of the key `op`.

Beside what `BaseOperation` has, each class in it has `key_types(op)`, the matrix keys of its own
with their types; `from_keys(keys)`; and `mlir`, a function named as the op, of its inputs in order.
"""

from collections.abc import Mapping
from typing import Any

from npubench.workloads.dispatch import Dispatch
from npubench.workloads.interface import Shape
from npubench.workloads.matmul import Matmul
from npubench.workloads.pack import Pack

__all__ = ["Dispatch", "Matmul", "Pack", "Shape"]

Operation = Matmul | Pack
Computation = Operation | Dispatch

OPERATIONS: dict[str, type[Operation]] = {
    "matmul": Matmul,
    "pack": Pack,
    "unpack": Pack,
    "copy": Pack,
}


def operation_of(keys: Mapping[str, Any]) -> Operation:
    """`keys` holds `op` and `shape`, and nothing that means nothing to that op."""
    return OPERATIONS[keys["op"]].from_keys(keys)
