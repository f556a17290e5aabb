"""From keywords, or a row of results, to one design."""

import logging
import shlex
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from npubench.design import Design
from npubench.errors import InputError, UnavailableError
from npubench.matrix.case import Case
from npubench.matrix.keys import ALL_OPS, FILE_KEYS, IREE_AMD_AIE, KEYS, OPS, applicable_keys
from npubench.matrix.plan import cases_of
from npubench.matrix.spelling import Numbers, Words, fold, suggestion
from npubench.run.execute import Executor
from npubench.run.settings import FilePath, Settings
from npubench.status import Status
from npubench.store.export import unguarded
from npubench.store.row import SCHEMA
from npubench.toolchains.building import Refused, build

_PLACE = "the matrix: workload 1: "  # the caller wrote no matrix
_MOST_NAMED = 8

_log = logging.getLogger(__name__)


def compile_design(
    row: object, keys: Mapping[str, object], compiler: Mapping[str, FilePath] | None
) -> Design:
    cells = {} if row is None else _cells_of(row)
    given = {fold(name): _spelled(fold(name), value) for name, value in keys.items()}
    wanted = {k: v for k, v in {**_keys_in(cells), **given}.items() if v is not None}
    if compiler and (label := cells.get("compiler", "")) in compiler:
        compiler = {label: compiler[label]}
    executor = Executor(Settings({"workload": [wanted]}, compiler=compiler))
    case = _only_case(executor)
    if "left_out" in cells and not case.left_out:  # its file was not read again
        case = replace(case, left_out=(cells["left_out"],))
    executor.toolchains.require([case])
    built = build(case, executor.toolchains)
    if isinstance(built, Refused):
        kind = InputError if built.status in (Status.ILLEGAL, Status.SKIPPED) else UnavailableError
        raise kind(f"{case.title} does not compile ({built.status}): {built.detail}")
    if cells and not given:
        _warn_if_unlike(cells, built.artifact.binary_hash)
    if left_out := ", ".join(case.left_out):
        _log.warning("%s leaves out of its file: %s", case.title, left_out)
    if reason := built.artifact.not_runnable:
        _log.warning("%s is not runnable on an NPU: %s", case.title, reason)
    return Design(built, executor.toolchains.for_case(case))


def _only_case(executor: Executor) -> Case:
    try:
        case, *others = cases = cases_of(executor.plan())
    except InputError as error:
        raise InputError(str(error).removeprefix(_PLACE)) from None
    if others and others[0].compiler != case.compiler:
        raise InputError("a design has one compiler: give only one build")
    if others:
        titles = "; ".join(each.workload.operation.title for each in cases[:_MOST_NAMED])
        raise InputError(
            f"the file has {len(cases)} workloads, so pick with op and shape: {titles}"
        )
    return case


def _cells_of(row: Any) -> dict[str, Any]:
    """Without the empty ones."""
    if isinstance(row, pd.DataFrame):
        if len(row) != 1:
            raise InputError(f"the table has {len(row)} rows: pick one, as with rows.iloc[0]")
        row = row.iloc[0]
    if hasattr(row, "_asdict"):  # from `itertuples`
        row = row._asdict()
    if not isinstance(row, Mapping | pd.Series):
        raise InputError(
            f"expected a row of results, not {type(row).__name__}; "
            'give keys as keywords, as in compile(shape="512x512x512")'
        )
    return {
        str(name): unguarded(cell)
        for name, cell in row.items()
        if not (pd.api.types.is_scalar(cell) and (pd.isna(cell) or cell == ""))
    }


def _keys_in(cells: Mapping[str, Any]) -> dict[str, object]:
    """A row holds every default as it was resolved, and some keys that only describe."""
    if "case_id" not in cells:  # keys alone, of which a misspelt one must not pass for a column
        known = KEYS.keys() | set(SCHEMA.names)
        names = {name for name in cells if name in KEYS or name not in known}
        return {fold(name): _spelled(fold(name), cells[name]) for name in names}
    op, toolchain = cells.get("op", "matmul"), cells.get("toolchain", "builtin")
    if op not in ALL_OPS:
        raise InputError(f"the row has op '{op}': {suggestion(str(op), OPS)}")
    names = applicable_keys(op, toolchain)
    if op in OPS and toolchain == "builtin":  # the other keys say it all, and the file may be gone
        names -= {*FILE_KEYS}
    if toolchain == IREE_AMD_AIE and "command" in cells:
        # To ask for a value that it chose by itself would compile in another way.
        pairs = pairwise(shlex.split(cells["command"]))
        asked = (word.partition("=")[0] for flag, word in pairs if flag == "--set")
        names &= {"toolchain", "device", *asked}
    return {name: _spelled(name, cells[name]) for name in names - {"count"} if name in cells}


def _spelled(name: str, value: object) -> object:
    """As in a matrix. Nothing is swept here, so a tuple of numbers is one value."""
    if name == "backend":
        raise InputError("backend is no key: give it to the call, as in design(a, b, backend=...)")
    if name in SCHEMA.names and name not in KEYS:
        raise InputError(f"'{name}' is a column, and no key: give a whole row as compile(row)")
    if isinstance(value, type | np.dtype):
        return np.dtype(value).name
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float) and value.is_integer() and name != "padding_value":
        return int(value)  # pandas reads a column with gaps as floats
    if name not in KEYS or not isinstance(value, list | tuple | range):
        return value
    kind = KEYS[name].kind
    if isinstance(kind, Numbers) and all(isinstance(each, Integral) for each in value):
        return kind.separator.join(map(str, value))
    if isinstance(kind, Words):
        return ",".join(map(str, value))
    raise InputError(f"a design has one {name}, not {value}: npubench.tune chooses among several")


def _warn_if_unlike(cells: Mapping[str, Any], binary_hash: str) -> None:
    recorded = cells.get("binary_hash")  # pandas may have read one of digits as a number
    if isinstance(recorded, str) and recorded != binary_hash:
        _log.warning(
            "The row's keys now give other binaries, so its latency and its check do not hold."
        )
    elif cells.get("status", Status.OK) != Status.OK:
        _log.warning("This design's row is not ok, but %s.", cells["status"])
