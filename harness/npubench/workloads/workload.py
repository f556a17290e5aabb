"""A workload is one operation and the MLIR function that spells it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from npubench.errors import blame
from npubench.npu.dtypes import DType
from npubench.text import spell_shape
from npubench.workloads.operations import Computation, Opaque, Operation, Shape


class FunctionArgument(NamedTuple):
    """One of the operation's inputs or, with None, its destination."""

    input_index: int | None
    shape: Shape
    dtype: DType
    is_scalar: bool = False


@dataclass(frozen=True)
class Workload:
    operation: Computation
    mlir: str = field(repr=False)
    function_name: str = field(repr=False)
    arguments: tuple[FunctionArgument, ...] = field(repr=False)
    origin: str = field(compare=False)  # what messages call it
    # What gives the expected output, if running this function as written does not.
    reference: "Workload | None" = field(default=None, repr=False)


@dataclass(frozen=True)
class Occurrence:
    """A workload that a file holds `count` times."""

    workload: Workload
    keys: Mapping[str, Any] = field(default_factory=dict)  # settled beside the operation's own
    count: int = 1
    left_out: tuple[str, ...] = ()


@dataclass(frozen=True)
class Model:
    """The workloads of a file. It has `refused` more, which npubench cannot run."""

    occurrences: tuple[Occurrence, ...]
    refused: int = 0


def from_operation(operation: Operation) -> Workload:
    origin = f"{operation.op} {spell_shape(operation.shape)} {operation.dtype}"
    with blame(origin):
        operation.validate()
    arguments = (FunctionArgument(i, *tensor) for i, tensor in enumerate(operation.input_tensors))
    return Workload(operation, operation.mlir, operation.op, tuple(arguments), origin)


def without_function(operation: Opaque) -> Workload:
    return Workload(operation, "", "", (), operation.title)
