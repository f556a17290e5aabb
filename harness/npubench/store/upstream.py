"""Importing other projects' results, and reading iree-amd-aie's `results_history_*.json`."""

import codecs
import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

import pyarrow as pa
from pydantic import BaseModel, Field, StringConstraints, TypeAdapter, ValidationError

from npubench.errors import InputError, blame
from npubench.files import atomic_write, prepare_folder, read_bounded
from npubench.matrix.keys import IREE_AMD_AIE
from npubench.npu.device import DEVICES
from npubench.status import Status
from npubench.store import iron
from npubench.store.damage import IMPORTED
from npubench.store.folder import IMPORT_ORDER, load
from npubench.store.parquet import write_parquet
from npubench.store.row import Row, to_table
from npubench.store.spreadsheet import NoHeaderError
from npubench.store.tables import MEASURED
from npubench.store.user_tables import parse_json
from npubench.text import spell_shape

_FORMATS = (
    f"import takes {IREE_AMD_AIE}'s results_history_*.json, "
    f"and amd/IRON's CSV file, in UTF-8 and with {iron.NEEDS}"
)
_MOST_MIB = 64
_MICROSECONDS = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6}

_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _Test(BaseModel):
    name: _Word
    time_mean: _Amount | None = None
    time_mean_unit: Literal["ns", "us", "ms", "s"] = "us"
    total_ops: _Amount | None = None
    n_rows: int | None = None
    n_cols: int | None = None


class _Entry(BaseModel):
    commit_hash: _Word
    cpu: str | None = None
    tests: list[_Test]


def import_history(path: Path, folder: Path, device: str | None = None) -> tuple[int, int]:
    """Adds the runs that the folder lacks. Returns how many it added, and how many it had."""
    with blame(path):
        content = read_bounded(path, _MOST_MIB)
        is_json = content.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"[", b"{"))
        if is_json or path.suffix.lower() == ".json":
            entries, rows = _entries(content), []
        else:
            entries, rows = [], _iron_rows(content, device or _device_in(path.absolute()))
        if not (entries or rows):
            raise InputError("it holds no results")
    return _add_entries(entries, folder, device) if entries else _add_dated(rows, folder)


def _iron_rows(content: bytes, device: str | None) -> list[Row]:
    if b"\0" in content:
        raise InputError(f"it is not UTF-8 text. {_FORMATS}")
    try:
        return iron.read_rows(content, device)
    except NoHeaderError:
        raise InputError(f"its format is not known. {_FORMATS}") from None


def _device_in(path: Path) -> str | None:
    """IRON's files do not name their device, but lie in DEVICE/SUITE/, such as phoenix/small/."""
    folders = [folder.name.lower() for folder in path.parents[:2]]
    found = (name for name, d in DEVICES.items() if {name, *d.foreign_names} & set(folders))
    return next(found, None)


def _add_dated(rows: Sequence[Row], folder: Path) -> tuple[int, int]:
    """Row by row, since a file may hold only part of a run."""
    prepare_folder(folder)
    stored = load(folder, with_excluded=True).reindex(columns=["run_id", "case_id"])
    known = set(zip(stored["run_id"], stored["case_id"], strict=True))
    added = [row for row in rows if (row.run_id, row.case_id) not in known]
    if added:
        name = _digest([(row.run_id, row.case_id) for row in added])
        _write(to_table([row.cells() for row in added]), folder, name)
    runs, new_runs = (len({row.run_id for row in some}) for some in (rows, added))
    return new_runs, runs - new_runs


def _write(table: pa.Table, folder: Path, name: str) -> None:
    with atomic_write(folder / f"{IMPORTED}{name}.parquet") as file:
        write_parquet(table, file)


def _add_entries(entries: Sequence[_Entry], folder: Path, device: str | None) -> tuple[int, int]:
    prepare_folder(folder)
    stored = load(folder, with_excluded=True).reindex(columns=["run_id", IMPORT_ORDER]).dropna()
    known = dict(zip(stored["run_id"], map(int, stored[IMPORT_ORDER]), strict=True))
    run_ids = list(_run_ids(entries))
    # Upstream keeps a moving window of entries, so an overlap says where this file belongs.
    shifts = (known[run_id] - index for index, run_id in enumerate(run_ids) if run_id in known)
    shift = next(shifts, max(known.values(), default=-1) + 1)
    added = [index for index, run_id in enumerate(run_ids) if run_id not in known]
    if added:
        rows = [
            (i, _row(run_ids[i], entries[i], t, device)) for i in added for t in entries[i].tests
        ]
        order = pa.array([shift + index for index, _ in rows], pa.int64())
        table = to_table([row.cells() for _, row in rows]).append_column(IMPORT_ORDER, order)
        _write(table, folder, _digest([run_ids[index] for index in added]))
    return len(added), len(entries) - len(added)


def _entries(content: bytes) -> list[_Entry]:
    try:
        entries = TypeAdapter(list[_Entry]).validate_python(parse_json(content))
    except InputError as error:
        raise InputError(f"{error}. {_FORMATS}") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{part!r}]" for part in first["loc"]) or "the top level"
        raise InputError(
            f"not a history of {IREE_AMD_AIE}: at {place}: {first['msg']}. {_FORMATS}"
        ) from None
    return [entry for entry in entries if entry.tests]


def _run_ids(entries: Sequence[_Entry]) -> Iterator[str]:
    """They follow from the content, so an entry has the same id in every file that holds it."""
    seen = Counter[str]()
    for entry in entries:
        tests = sorted((test.name, test.time_mean or 0.0) for test in entry.tests)
        content = _digest([entry.commit_hash, entry.cpu, tests])
        seen[content] += 1
        yield f"{IMPORTED}{_digest([content, seen[content]])}"


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]


def _row(run_id: str, entry: _Entry, test: _Test, device: str | None) -> Row:
    device = next((name for name in DEVICES if name in test.name), device)
    grid = spell_shape((test.n_rows, test.n_cols)) if test.n_rows and test.n_cols else None
    keys = {"name": test.name, "device": device, "grid": grid}
    latency = test.time_mean * _MICROSECONDS[test.time_mean_unit] if test.time_mean else None
    return Row(
        run_id=run_id,
        case_id=test.name,
        compiler=IREE_AMD_AIE,
        commit=entry.commit_hash,
        workload=test.name,
        keys={name: cell for name, cell in keys.items() if cell},
        backend="xrt",
        latency_source=MEASURED,
        status=Status.OK if latency else Status.SKIPPED,
        detail="" if latency else "The history holds no time for it",
        latency_us=latency,
        gops=test.total_ops / latency / 1000 if latency and test.total_ops else None,
        processor=entry.cpu,
    )
