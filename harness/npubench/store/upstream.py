"""iree-amd-aie's `results_history_*.json`, as rows of the store."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

import pyarrow as pa
from pydantic import BaseModel, Field, StringConstraints, TypeAdapter, ValidationError

from npubench.errors import InputError
from npubench.files import atomic_write, prepare_folder, read_bounded
from npubench.npu.device import DEVICES
from npubench.status import Status
from npubench.store.damage import IMPORTED
from npubench.store.folder import IMPORT_ORDER, load
from npubench.store.parquet import write_parquet
from npubench.store.row import Row, to_table
from npubench.store.tables import MEASURED
from npubench.store.user_tables import parse_json
from npubench.text import spell_shape

COMPILER = "iree-amd-aie"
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


def import_history(path: Path, folder: Path) -> tuple[int, int]:
    """Adds the entries that the folder lacks. Returns how many it added, and how many it had."""
    entries = [entry for entry in _read(path) if entry.tests]
    if not entries:
        raise InputError(f"{path}: it holds no results")
    prepare_folder(folder)
    stored = load(folder, with_excluded=True).reindex(columns=["run_id", IMPORT_ORDER]).dropna()
    known = dict(zip(stored["run_id"], map(int, stored[IMPORT_ORDER]), strict=True))
    run_ids = list(_run_ids(entries))
    # Upstream keeps a moving window of entries, so an overlap says where this file belongs.
    shifts = (known[run_id] - index for index, run_id in enumerate(run_ids) if run_id in known)
    shift = next(shifts, max(known.values(), default=-1) + 1)
    added = [index for index, run_id in enumerate(run_ids) if run_id not in known]
    if added:
        rows = [(i, _row(run_ids[i], entries[i], test)) for i in added for test in entries[i].tests]
        order = pa.array([shift + index for index, _ in rows], pa.int64())
        table = to_table([row.cells() for _, row in rows]).append_column(IMPORT_ORDER, order)
        name = _digest([run_ids[index] for index in added])
        with atomic_write(folder / f"{IMPORTED}{name}.parquet") as file:
            write_parquet(table, file)
    return len(added), len(entries) - len(added)


def _read(path: Path) -> list[_Entry]:
    try:
        return TypeAdapter(list[_Entry]).validate_python(parse_json(read_bounded(path, _MOST_MIB)))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{part!r}]" for part in first["loc"]) or "the top level"
        raise InputError(
            f"{path}: not a history of {COMPILER}: at {place}: {first['msg']}"
        ) from None


def _run_ids(entries: Sequence[_Entry]) -> Iterator[str]:
    """They follow from the content, so an entry has the same id in every file that holds it."""
    seen = Counter[str]()
    for entry in entries:
        tests = sorted((test.name, test.time_mean or 0.0) for test in entry.tests)
        content = _digest([entry.commit_hash, entry.cpu, tests])
        seen[content] += 1
        yield f"import-{_digest([content, seen[content]])}"


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]


def _row(run_id: str, entry: _Entry, test: _Test) -> Row:
    device = next((name for name in DEVICES if name in test.name), None)
    grid = spell_shape((test.n_rows, test.n_cols)) if test.n_rows and test.n_cols else None
    keys = {"name": test.name, "device": device, "grid": grid}
    latency = test.time_mean * _MICROSECONDS[test.time_mean_unit] if test.time_mean else None
    return Row(
        run_id=run_id,
        case_id=test.name,
        compiler=COMPILER,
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
