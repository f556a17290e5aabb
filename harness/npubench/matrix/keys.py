"""Every key that a matrix can hold. The operations and the compiler declare their own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from npubench.compiler.options import Options
from npubench.matrix.spelling import (
    Cell,
    Choice,
    Flags,
    Notation,
    Number,
    Numbers,
    Real,
    Switch,
    Text,
    Value,
    ValueKind,
    Words,
)
from npubench.npu.device import DEVICES
from npubench.npu.dtypes import DType
from npubench.workloads.interface import Axes, Shape
from npubench.workloads.operations import OPERATIONS

OPS = tuple(OPERATIONS)
IREE_AMD_AIE = "iree-amd-aie"

Keys = Mapping[str, Value]


@dataclass(frozen=True)
class Key:
    """`ops` are the operations it means something to. A `default` of None depends on the case."""

    name: str
    kind: ValueKind
    ops: tuple[str, ...] = OPS
    default: Value | None = None


def _kind_of(annotation: Any, minimum: int = 1) -> ValueKind:
    if get_origin(annotation) in (Union, UnionType):
        (annotation,) = (option for option in get_args(annotation) if option is not NoneType)
    if annotation in (Shape, Axes):
        return Numbers("x", minimum) if annotation == Shape else Numbers(",", 0)
    if get_origin(annotation) is Annotated:
        return Notation(annotation.__metadata__[0])
    if get_origin(annotation) is Literal:
        return Choice(get_args(annotation))
    if get_origin(annotation) is tuple:
        return Numbers("x", minimum, len(get_args(annotation)))
    if issubclass(annotation, Enum):
        return Choice(tuple(annotation))
    return {bool: Switch(), int: Number(minimum), float: Real(), str: Text()}[annotation]


def _operation_keys() -> Iterator[Key]:
    types = {op: operation.key_types(op) for op, operation in OPERATIONS.items()}
    for name, annotation in {n: a for own in types.values() for n, a in own.items()}.items():
        yield Key(name, _kind_of(annotation), tuple(op for op in OPS if name in types[op]))


def _compiler_keys() -> Iterator[Key]:
    annotations = get_type_hints(Options)
    for option in fields(Options):
        annotation, minimum = annotations[option.name], option.metadata["minimum"]
        kind = Choice(DEVICES.keys()) if option.name == "device" else _kind_of(annotation, minimum)
        yield Key(option.name, kind, option.metadata["ops"], getattr(Options(), option.name))


COMPILER_KEYS = {key.name: key for key in _compiler_keys()}
KEYS = {
    key.name: key
    for key in (
        Key("name", Text()),
        Key("mlir", Text()),
        Key("function", Text()),
        Key("retype", Choice(tuple(DType))),
        Key("count", Number(1)),
        Key("op", Choice(OPS)),
        Key("shape", Numbers("x", 1)),
        Key("dtype", Choice(tuple(DType))),
        *_operation_keys(),
        Key("toolchain", Choice(("builtin", IREE_AMD_AIE, "prebuilt")), default="builtin"),
        Key("flags", Flags(), default=""),
        Key("pipeline", Text()),
        Key("xclbin", Text()),
        Key("insts", Text()),
        Key("args", Words()),
        Key("block", Numbers("x", 1, 3), ("matmul",)),
        Key("block_order", Choice(("row", "col")), ("matmul",), default="row"),
        *COMPILER_KEYS.values(),
    )
}
PATH_KEYS = ("mlir", "xclbin", "insts", "pipeline")
FILE_KEYS = ("mlir", "function", "retype")  # where a workload comes from, and not what it is
# The keys in which the variants of one workload can differ.
VARIANT_KEYS = (
    *COMPILER_KEYS,
    *("toolchain", "flags", "pipeline", "insts", "args", "block", "block_order"),
)

_PREBUILT_ONLY = {"xclbin", "insts", "args", "block", "block_order"}
_IREE_ONLY = {"flags", "pipeline"}
_OF_OUR_TILING = {"l2_m", "l2_n", "l2_k"}
_OF_OP = {op: {key.name for key in KEYS.values() if op in key.ops} for op in OPS}
# A dispatch is steered as a matmul is, less what only a plain matmul has.
_OF_OP["dispatch"] = _OF_OP["matmul"] - {
    *("op", "shape", "dtype", "out_dtype", "a_layout", "b_layout"),
    *("tile", "block", "block_order", "kernel"),
}
_OF_OP["binary"] = {"name", "count", "toolchain", "xclbin", "insts", "args", "device"}
ALL_OPS = tuple(_OF_OP)  # with those that only a row names
_ONLY_WHEN_PREBUILT = {"dispatch": {"kernel"}}  # which says whether it computes in block floats
_DESCRIBING_A_BINARY = {"device", "tile", "kernel", "a_layout", "b_layout"}


def applicable_keys(op: str, toolchain: Value) -> set[str]:
    """The keys that mean something to this operation, built this way."""
    keys = set(_OF_OP[op])
    if toolchain == IREE_AMD_AIE:
        return keys - (_PREBUILT_ONLY - {"block"}) - _OF_OUR_TILING
    keys -= _IREE_ONLY
    if toolchain == "prebuilt":
        keys |= _ONLY_WHEN_PREBUILT.get(op, set())
        return keys - (COMPILER_KEYS.keys() - _DESCRIBING_A_BINARY)
    return keys - _PREBUILT_ONLY


def default_keys(op: str, toolchain: Value) -> dict[str, Value]:
    """The defaults that are known without compiling."""
    defaults = {name: KEYS[name].default for name in applicable_keys(op, toolchain)}
    if toolchain == IREE_AMD_AIE:
        defaults["chain_bds"] = True
    return {name: default for name, default in defaults.items() if default is not None}


def cells(keys: Keys) -> dict[str, Cell]:
    """Keys in their one canonical spelling, in the order in which they are declared."""
    return {name: key.kind.cell(keys[name]) for name, key in KEYS.items() if name in keys}


def as_text(cell: object) -> str:
    """A cell as one would type it in a matrix."""
    return str(cell).lower() if isinstance(cell, bool) else str(cell)
