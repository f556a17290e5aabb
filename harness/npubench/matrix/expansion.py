"""Multiplies a matrix out into cases. All bad input is found here, before any work."""

import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import prod
from pathlib import Path

from npubench.errors import InputError, blame
from npubench.matrix.binaries import Binaries, check_description, read_binaries
from npubench.matrix.case import Case
from npubench.matrix.keys import IREE_AMD_AIE, KEYS, OPS, Keys, applicable_keys, cells
from npubench.matrix.reading import Matrix, Table
from npubench.matrix.spelling import Value
from npubench.workloads.operations import NO_SHAPE, Computation, Operation, operation_of
from npubench.workloads.workload import Workload, from_operation

MAX_CASES = 250_000

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Part:
    """Cases of one op: every combination of `table`. `workload` is set if a file gave it."""

    where: str
    table: Table
    workload: Workload | None = None
    binaries: Binaries | None = None

    @property
    def size(self) -> int:
        return prod(map(len, self.table.values()))


def expand(matrix: Matrix) -> list[Case]:
    parts, total = [], 0
    for number, own in enumerate(matrix.workloads, 1):
        where = f"{matrix.origin}: workload {number}"
        with blame(where):
            for part in _parts(where, matrix, own):
                parts.append(part)
                total += part.size
                if total > MAX_CASES:
                    raise InputError(f"it takes the matrix over the limit of {MAX_CASES:,} cases")

    workload_of = cache(from_operation)
    cases: dict[str, Case] = {}
    for part in parts:
        with blame(part.where):
            for case in _cases(part, workload_of, matrix.folder):
                cases.setdefault(case.case_id, case)
    if len(cases) < total:
        _log.warning("%s: %d repeated cases run only once", matrix.origin, total - len(cases))
    return list(cases.values())


def _cases(
    part: _Part, workload_of: Callable[[Operation], Workload], folder: Path
) -> Iterator[Case]:
    for values in product(*part.table.values()):
        asked = dict(zip(part.table, values, strict=True))
        workload = part.workload or workload_of(operation_of(asked))
        if part.binaries:
            check_description(asked, workload.operation, part.binaries)
        _check_grid(asked)
        yield Case(workload, asked, part.binaries, folder)


def _check_grid(asked: Keys) -> None:
    flag = re.search(r"-iree-amdaie-num-(rows|cols)", str(asked.get("flags", "")))
    if flag and "grid" in asked:
        raise InputError(f"the key grid and -{flag[0]} in flags say the same: give only one")


def _parts(where: str, matrix: Matrix, own: Table) -> Iterator[_Part]:
    explicit = {**own, **matrix.overrides}
    table = {**matrix.axes, **explicit}
    if "shape" in own and "mlir" not in explicit:
        table.pop("mlir", None)
    meaningful: set[str] = set()
    kinds: dict[str, None] = {}
    for subject, workload in _subjects(table, explicit):
        op = workload.operation.op if workload else str(subject["op"][0])
        for source, binaries in _sources(table, explicit):
            (toolchain,) = source.get("toolchain", ("builtin",))
            keys = applicable_keys(op, toolchain)
            meaningful |= keys | source.keys()
            kind = {"prebuilt": "a prebuilt", IREE_AMD_AIE: "iree-amd-aie's"}.get(str(toolchain))
            kinds[f"{kind or 'op'} {op}"] = None
            applicable = {key: values for key, values in table.items() if key in keys}
            yield _Part(where, {**applicable, **subject, **source}, workload, binaries)
    for key in (key for key in own if key not in meaningful):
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


def _subjects(table: Table, explicit: Table) -> Iterator[tuple[Table, Workload | None]]:
    """The keys that say what is computed, one op at a time."""
    if "mlir" in table:
        from npubench.workloads.reader import from_file  # IREE is slow to import

        by_iree = IREE_AMD_AIE in table.get("toolchain", ()) and "xclbin" not in table
        for path in table["mlir"]:
            workload = from_file(str(path), any_dispatch=by_iree)
            with blame(str(path)):
                settled = _settled_by(workload.operation, table, explicit)
            yield {"mlir": (path,), **settled}, workload
    elif "op" in table:
        for op in table["op"]:
            yield {"op": (op,)}, None
    elif "pattern" in explicit or ("pattern" in table and "shape" not in table):
        yield {"op": ("transfer",)}, None
    elif "shape" not in table:
        raise InputError(NO_SHAPE)
    else:
        for shape in table["shape"]:
            yield {"op": (_obvious_op(shape, table, explicit),), "shape": (shape,)}, None


def _obvious_op(shape: Value, table: Table, explicit: Table) -> str:
    fits_matmul = isinstance(shape, tuple) and len(shape) in (3, 4)
    if "inner_tiles" in explicit or ("inner_tiles" in table and not fits_matmul):
        return "pack"
    if fits_matmul and "inner_tiles" not in table:
        return "matmul"
    spelled = cells({"shape": shape})["shape"]
    raise InputError(f"shape '{spelled}' needs an op: {', '.join(OPS)}")


def _settled_by(operation: Computation, table: Table, explicit: Table) -> Table:
    """The file's own keys. They win over [axes], and must agree with what is said explicitly."""
    settled = {}
    applicable = applicable_keys(operation.op, "builtin")
    for key, actual in operation.keys.items():
        if key not in applicable:
            continue
        # Tiling is a matter of the host buffer, on which MLIR is silent.
        allowed = (actual, "tiled") if actual == "row" else (actual,)
        for value in explicit.get(key, ()):
            if value not in allowed:
                given, found = (KEYS[key].kind.cell(v) for v in (value, actual))
                raise InputError(f"{key} '{given}' contradicts the file, which has '{found}'")
        settled[key] = tuple(v for v in table.get(key, ()) if v in allowed) or (actual,)
    return settled
