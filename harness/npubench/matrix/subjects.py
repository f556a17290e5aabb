"""What an MLIR file gives a matrix: its workloads, and the keys that each of them settles."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from npubench.errors import InputError, blame
from npubench.matrix.keys import FILE_KEYS, IREE_AMD_AIE, KEYS, applicable_keys
from npubench.matrix.reading import Table
from npubench.matrix.spelling import Value
from npubench.npu.dtypes import DType
from npubench.workloads.operations import operation_of
from npubench.workloads.workload import Model, Occurrence, from_operation

_SELECTING = ("op", "shape")


@dataclass(frozen=True)
class Subject:
    """The keys that say what is computed. Where they do not say all, `occurrence` does."""

    table: Table
    occurrence: Occurrence | None = None
    model: Model | None = None  # of the file
    number: int = 1  # of the occurrence in it

    @property
    def op(self) -> str:
        return (
            self.occurrence.workload.operation.op if self.occurrence else str(self.table["op"][0])
        )


def file_subjects(table: Table, explicit: Table) -> Iterator[Subject]:
    """`explicit` has the keys that must agree with the file: the others give way to it."""
    given = {key: table[key] for key in FILE_KEYS if key in table}
    for values in product(*given.values()):
        source = dict(zip(given, values, strict=True))
        model = _read(source, table)
        with blame(source["mlir"]):
            subjects = _subjects(model, table, explicit)
        for subject in subjects:
            yield replace(subject, table={k: (v,) for k, v in source.items()} | {**subject.table})


def _read(source: dict[str, Value], table: Table) -> Model:
    from npubench.workloads.model import read_model  # IREE is slow to import
    from npubench.workloads.reader import from_file

    path, is_whole = Path(str(source["mlir"])), len(source) == 1
    if "xclbin" in table:
        if not is_whole:
            raise InputError(
                "function and retype cannot go with xclbin, whose work is the whole file"
            )
        return Model((Occurrence(from_file(path, any_dispatch=True)),))
    if is_whole:
        # One operation is checked against its own text, and iree-amd-aie takes any one function.
        with suppress(InputError):
            workload = from_file(path, any_dispatch=IREE_AMD_AIE in table.get("toolchain", ()))
            return Model((Occurrence(workload),))
    function, retype = source.get("function"), source.get("retype")
    return read_model(
        path, str(function) if function else None, DType(str(retype)) if retype else None
    )


def _subjects(model: Model, table: Table, explicit: Table) -> list[Subject]:
    """Among several workloads, `op` and `shape` pick. That lets a command name a single case."""
    picking = [key for key in _SELECTING if key in explicit and len(model.occurrences) > 1]
    agreeing = {key: values for key, values in explicit.items() if key not in picking}
    subjects, contradictions = [], []
    for number, found in enumerate(model.occurrences, 1):
        if any(found.workload.operation.keys[key] not in explicit[key] for key in picking):
            continue
        for occurrence, rest in _with_out_dtypes(found, table, agreeing):
            try:
                settled = _settled_by(occurrence, table, rest)
                subjects.append(Subject(settled, occurrence, model, number))
            except InputError as contradiction:
                contradictions.append(contradiction)
    if contradictions and not (subjects and "shape" in picking):
        raise contradictions[0]
    if not subjects:
        titles = "; ".join(each.workload.operation.title for each in model.occurrences[:8])
        raise InputError(f"nothing in it has that {' and '.join(picking)}. It has {titles}")
    return subjects


def _with_out_dtypes(
    occurrence: Occurrence, table: Table, explicit: Table
) -> Iterator[tuple[Occurrence, Table]]:
    """With `retype`, the types are the user's to choose."""
    keys = occurrence.workload.operation.keys
    if not ("retype" in table and "out_dtype" in table and "out_dtype" in keys):
        yield occurrence, explicit
        return
    for out_dtype in table["out_dtype"]:
        workload = from_operation(operation_of({**keys, "out_dtype": out_dtype}))
        yield replace(occurrence, workload=workload), {**explicit, "out_dtype": (out_dtype,)}


def _settled_by(occurrence: Occurrence, table: Table, explicit: Table) -> Table:
    """The file's own keys. They win over [axes], and must agree with what is said explicitly."""
    settled, operation = {}, occurrence.workload.operation
    applicable = applicable_keys(operation.op, "builtin")
    for key, actual in {**operation.keys, **occurrence.keys}.items():
        if key not in applicable:
            continue
        # Tiling is a matter of the host buffer, on which MLIR is silent.
        allowed = (actual, "tiled") if actual == "row" else (actual,)
        for value in explicit.get(key, ()):
            if value not in allowed:
                given, found = (KEYS[key].kind.cell(v) for v in (value, actual))
                advice = ". The key retype benchmarks it in another type" * (key == "dtype")
                raise InputError(
                    f"{key} '{given}' contradicts the file, which has '{found}'{advice}"
                )
        settled[key] = tuple(v for v in table.get(key, ()) if v in allowed) or (actual,)
    return settled
