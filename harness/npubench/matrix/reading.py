"""Reads a matrix, and the overrides given beside it, into lists of parsed values."""

import csv
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from os import PathLike
from pathlib import Path

from npubench.errors import InputError, blame
from npubench.files import read_toml
from npubench.matrix.keys import KEYS, PATH_KEYS, Key, as_text
from npubench.matrix.spelling import Number, Numbers, Text, Value, Words, fold, suggestion
from npubench.text import refuse_thousands

MAX_FILE_MIB = 8
NO_MATRIX = "none"  # the name under which the overrides alone describe a workload

MatrixSource = str | PathLike[str] | Mapping[str, object]
Table = Mapping[str, tuple[Value, ...]]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Matrix:
    """`origin` names it in messages. Paths in its tables are absolute."""

    origin: str
    axes: Table
    workloads: tuple[Table, ...]
    overrides: Table
    folder: Path


def read_matrix(source: MatrixSource, overrides: Mapping[str, object]) -> Matrix:
    """`source` is a file, the name of a built-in matrix, a dict shaped like the file, or MLIR."""
    with blame("--set"):
        parsed_overrides = _table(overrides, Path.cwd())
    origin = "the matrix" if isinstance(source, Mapping) else str(source)
    with blame(origin):
        document, folder = _document(source)
        axes, workloads = _sections(document)
        with blame("[axes]"):
            parsed_axes = _table(axes, folder)
        parsed_workloads = []
        for number, workload in enumerate(workloads, 1):
            with blame(f"workload {number}"):
                parsed_workloads.append(_table(workload, folder))
    return Matrix(origin, parsed_axes, tuple(parsed_workloads), parsed_overrides, folder)


def parse_assignments(assignments: Iterable[str]) -> dict[str, list[str]]:
    """`KEY=VALUE` arguments as overrides. Commas, brackets or a repeated key make a list."""
    overrides: dict[str, list[str]] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        with blame(f"--set {assignment}"):
            if not equals:
                raise InputError("write KEY=VALUE")
            key = _key(name)
            if isinstance(key.kind, Number | Numbers):
                refuse_thousands(text)
        if isinstance(key.kind, Text):
            values = [text]
        elif text.startswith("[") and text.endswith("]"):
            values = next(csv.reader([" ".join(text[1:-1].split())], skipinitialspace=True))
        else:
            values = key.kind.split(text)
        overrides.setdefault(key.name, []).extend(values)
    return overrides


def is_mlir(source: str | Path) -> bool:
    return Path(source).suffix.lower() in (".mlir", ".mlirbc")


def _built_in_matrices() -> dict[str, Path]:
    paths = (Path(str(entry)) for entry in files("npubench.matrix_configs").iterdir())
    return {path.stem: path for path in sorted(paths) if path.suffix == ".toml"}


def _document(source: MatrixSource) -> tuple[Mapping[str, object], Path]:
    """The matrix as TOML reads it, and the folder that its paths start from."""
    if isinstance(source, Mapping):
        return source, Path.cwd()
    if source == NO_MATRIX:
        return {}, Path.cwd()
    path, built_in = Path(source), _built_in_matrices()
    if is_mlir(path):
        return {"workload": {"mlir": str(path)}}, Path.cwd()
    if path.suffix.lower() == ".onnx":
        raise InputError("fix its sizes, turn it into MLIR with iree-import-onnx, and run that")
    if not path.is_file():
        path = built_in.get(str(source), path)
    if not path.exists():
        raise InputError(f"no such file. Built-in matrices: {', '.join(built_in)}")
    return read_toml(path, MAX_FILE_MIB), path.absolute().parent


def _sections(document: Mapping[str, object]) -> tuple[object, list[object]]:
    for name in document:
        if name in KEYS:
            raise InputError(f"'{name}' must stand under [axes] or a [[workload]]")
        if name not in ("axes", "workload"):
            raise InputError(f"unknown section '{name}': {suggestion(name, ('axes', 'workload'))}")
    workloads = document.get("workload") or {}
    listed = list(workloads) if isinstance(workloads, list | tuple) else [workloads]
    return document.get("axes", {}), listed


def _key(name: str) -> Key:
    if fold(name) not in KEYS:
        raise InputError(f"unknown key '{name}': {suggestion(name, KEYS)}")
    return KEYS[fold(name)]


def _table(table: object, folder: Path) -> Table:
    if not isinstance(table, Mapping):
        raise InputError("it must be a table of keys, as under [axes] or [[workload]]")
    parsed: dict[str, tuple[Value, ...]] = {}
    for name, written in table.items():
        key = _key(str(name))
        if key.name in parsed:
            raise InputError(f"'{key.name}' is given twice")
        parsed[key.name] = _values(key, written)
    if len(parsed.get("count", ())) > 1:
        raise InputError("count cannot be swept: give one number")
    for name in parsed.keys() & PATH_KEYS:
        parsed[name] = tuple(str(folder / str(path)) for path in parsed[name])
    return parsed


def _values(key: Key, written: object) -> tuple[Value, ...]:
    items: list[object] = list(written) if isinstance(written, list | tuple | range) else [written]
    if not items:
        raise InputError(f"{key.name} is an empty list, which leaves nothing to run")
    if isinstance(key.kind, Numbers) and len(items) > 1 and all(type(i) is int for i in items):
        joined = key.kind.separator.join(map(str, items))
        _log.warning('%s = %s is a sweep; for one tuple write "%s"', key.name, items, joined)
    if isinstance(key.kind, Words) and all(as_text(item).isalnum() for item in items):
        items = [",".join(map(as_text, items))]  # single words are one list, and no sweep
    values = []
    for item in items:
        with blame(f"bad {key.name} '{as_text(item)}'"):
            if item is None or isinstance(item, list | tuple | Mapping):
                raise InputError('a value is a word, a number or a string such as "32x16"')
            values.append(key.kind.parse(as_text(item)))
    return tuple(dict.fromkeys(values))
