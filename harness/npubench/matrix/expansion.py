"""Multiplies a matrix out into cases. All bad input is found here, before any work."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import prod
from pathlib import Path

from npubench.errors import InputError, blame
from npubench.matrix.binaries import Binaries, check_description, known_by_sizes, read_binaries
from npubench.matrix.case import Case
from npubench.matrix.keys import FILE_KEYS, IREE_AMD_AIE, OPS, Keys, applicable_keys, cells
from npubench.matrix.models import Entry, assemble
from npubench.matrix.reading import Matrix, Table, is_mlir
from npubench.matrix.spelling import LARGEST_NUMBER, Value
from npubench.matrix.subjects import Subject, file_subjects
from npubench.workloads.operations import NO_SHAPE, Operation, operation_of
from npubench.workloads.workload import Occurrence, Workload, from_operation, without_function

MAX_CASES = 250_000
_SUBJECTS = {"op", "shape", "pattern", "mlir"}  # each can say what is computed

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Part:
    """Cases of one op: every combination of `table`."""

    number: int  # of the [[workload]]
    table: Table
    subject: Subject
    binaries: Binaries | None = None

    @property
    def size(self) -> int:
        return prod(map(len, self.table.values()))


def expand(matrix: Matrix) -> list[Case]:
    parts, total = [], 0
    for number, own in enumerate(matrix.workloads, 1):
        with _blame(matrix, number):
            for part in _parts(number, matrix, own):
                parts.append(part)
                total += part.size
                if total > MAX_CASES:
                    raise InputError(f"it takes the matrix over the limit of {MAX_CASES:,} cases")

    workload_of = cache(from_operation)
    entries = []
    for part in parts:
        with _blame(matrix, part.number):
            for case in _cases(part, workload_of, matrix.folder):
                entries.append(Entry(case, part.number, part.subject))
    cases, repeated = assemble(entries, matrix.origin)
    if repeated:
        _log.warning("%s: %d repeated cases run only once", matrix.origin, repeated)
    return cases


def _where(matrix: Matrix, number: int) -> str:
    return f"{matrix.origin}: workload {number}"


def _blame(matrix: Matrix, number: int) -> AbstractContextManager[None]:
    """An MLIR file that stands for a matrix names itself."""
    return nullcontext() if is_mlir(matrix.origin) else blame(_where(matrix, number))


def _cases(
    part: _Part, workload_of: Callable[[Operation], Workload], folder: Path
) -> Iterator[Case]:
    for values in product(*part.table.values()):
        asked = dict(zip(part.table, values, strict=True))
        found = part.subject.occurrence or Occurrence(workload_of(operation_of(asked)))
        if part.binaries:
            check_description(asked, found.workload.operation, part.binaries)
        _check_grid(asked)
        count = found.count * int(str(asked.get("count", 1)))
        if count > LARGEST_NUMBER:
            title = found.workload.operation.title
            raise InputError(f"{title} occurs more often than the limit of {LARGEST_NUMBER:,}")
        yield Case(
            found.workload, asked, part.binaries, folder, count=count, left_out=found.left_out
        )


def _check_grid(asked: Keys) -> None:
    flag = re.search(r"-iree-amdaie-num-(rows|cols)", str(asked.get("flags", "")))
    if flag and "grid" in asked:
        raise InputError(f"the key grid and -{flag[0]} in flags say the same: give only one")


def _parts(number: int, matrix: Matrix, own: Table) -> Iterator[_Part]:
    explicit = {**own, **matrix.overrides}
    table = {**matrix.axes, **explicit}
    if "shape" in own and "mlir" not in explicit:
        table.pop("mlir", None)
    meaningful: set[str] = set()
    kinds: dict[str, None] = {}
    for subject in _subjects(table, explicit):
        op = subject.op
        for source, binaries in _sources(table, explicit):
            (toolchain,) = source.get("toolchain", ("builtin",))
            keys = applicable_keys(op, toolchain)
            keys -= set() if "mlir" in table else set(FILE_KEYS)
            meaningful |= keys | source.keys()
            kind = {"prebuilt": "a prebuilt", IREE_AMD_AIE: "iree-amd-aie's"}.get(str(toolchain))
            kinds[f"{kind or 'op'} {op}"] = None
            applicable = {key: values for key, values in table.items() if key in keys}
            yield _Part(number, {**applicable, **subject.table, **source}, subject, binaries)
    where, said = _where(matrix, number), [*own, *(explicit.keys() & {"retype"}) - own.keys()]
    for key in (key for key in said if key not in meaningful):
        _log.warning("%s: %s means nothing to %s, and is ignored", where, key, " or ".join(kinds))


def _sources(table: Table, explicit: Table) -> Iterator[tuple[Table, Binaries | None]]:
    """The keys that say where the binaries come from, one toolchain or pair of files at a time."""
    if not table.keys() & {"xclbin", "insts"}:
        if "prebuilt" in table.get("toolchain", ()):
            raise InputError('toolchain = "prebuilt" needs the keys xclbin and insts')
        yield from (({"toolchain": (name,)}, None) for name in table.get("toolchain", ()))
        if "toolchain" not in table:
            yield {}, None
        return
    if not {"xclbin", "insts"} <= table.keys():
        raise InputError("a prebuilt design needs both xclbin and insts")
    for xclbin, insts in product(table["xclbin"], table["insts"]):
        binaries = read_binaries(str(xclbin), str(insts))
        if binaries.device not in explicit.get("device", [binaries.device]):
            raise InputError(f"{insts} is for {binaries.device}, which contradicts the key device")
        settled = {"xclbin": xclbin, "insts": insts, "device": binaries.device}
        if binaries.core and table.get("c_layout") == ("tiled",):
            settled["c_layout"] = "tiled"
        yield {"toolchain": ("prebuilt",), **{k: (v,) for k, v in settled.items()}}, binaries


def _subjects(table: Table, explicit: Table) -> Iterator[Subject]:
    """The keys that say what is computed, one op at a time."""
    if _has_only_sizes(table, explicit):
        for args in table["args"]:
            workload = without_function(known_by_sizes(str(args)))
            yield Subject({"args": (args,)}, Occurrence(workload))
    elif "mlir" in table:
        yield from file_subjects(table, explicit)
    elif "xclbin" in table and not table.keys() & _SUBJECTS:
        raise InputError(
            "say what the binary computes, with mlir or shape, or give only the sizes of its "
            'buffers in bytes, as in args = "4096,4096"'
        )
    elif "op" in table:
        for op in table["op"]:
            yield Subject({"op": (op,)})
    elif "pattern" in explicit or ("pattern" in table and "shape" not in table):
        yield Subject({"op": ("transfer",)})
    elif "shape" not in table:
        raise InputError(NO_SHAPE)
    else:
        for shape in table["shape"]:
            yield Subject({"op": (_obvious_op(shape, table, explicit),), "shape": (shape,)})


def _has_only_sizes(table: Table, explicit: Table) -> bool:
    """What [axes] says of the other workloads does not describe a binary that names no operand."""
    if not {"xclbin", "args"} <= table.keys() or explicit.keys() & _SUBJECTS:
        return False
    names_operands = any(re.search("[A-Za-z]", str(args)) for args in table["args"])
    return not (names_operands and table.keys() & _SUBJECTS)


def _obvious_op(shape: Value, table: Table, explicit: Table) -> str:
    fits_matmul = isinstance(shape, tuple) and len(shape) in (3, 4)
    if "inner_tiles" in explicit or ("inner_tiles" in table and not fits_matmul):
        return "pack"
    if fits_matmul and "inner_tiles" not in table:
        return "matmul"
    spelled = cells({"shape": shape})["shape"]
    raise InputError(f"shape '{spelled}' needs an op: {', '.join(OPS)}")
