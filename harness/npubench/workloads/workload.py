"""A workload is one operation and the MLIR that spells it."""

from dataclasses import dataclass, field
from pathlib import Path

from npubench.errors import InputError
from npubench.workloads.dispatch import read_dispatch
from npubench.workloads.operations import Computation, Operation
from npubench.workloads.reader import Function, read
from npubench.workloads.spellings import modernise
from npubench.workloads.templates import to_mlir
from npubench.workloads.validation import validate


@dataclass(frozen=True)
class Workload:
    operation: Computation
    mlir: str = field(repr=False)
    function: Function = field(repr=False)
    origin: str = field(compare=False)  # what messages call it


def from_operation(operation: Operation) -> Workload:
    origin = f"{operation.op} {'x'.join(map(str, operation.shape))} {operation.dtype}"
    try:
        validate(operation)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from error
    return from_text(to_mlir(operation), origin)


def from_file(path: Path | str, *, any_dispatch: bool = False) -> Workload:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot read the file: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as textual MLIR in UTF-8") from error
    return from_text(text, str(path), any_dispatch=any_dispatch)


def from_text(text: str, origin: str, *, any_dispatch: bool = False) -> Workload:
    """With `any_dispatch`, a function that is no single operation is taken as it stands."""
    mlir = modernise(text)
    try:
        function = _read_any(mlir) if any_dispatch else read(mlir)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from error
    return Workload(function.operation, mlir, function, origin)


def _read_any(mlir: str) -> Function:
    try:
        return read(mlir)
    except InputError as error:
        return read_dispatch(mlir, str(error))
