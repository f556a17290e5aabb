"""What a folder of results should hold, and cannot show."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from npubench.status import Status
from npubench.store.row import ROW_IDENTITY

RECORDS = "_runs"  # what each run was started with; pandas passes over a name that starts with "_"
IMPORTED = "import-"  # starts the name of a file of imported rows

_RUN_ID = re.compile(r"(\d{8}-\d{6})-[0-9a-f]{8}")


@dataclass(frozen=True)
class Unreadable:
    """`started` is when its run began, if that is known."""

    path: Path
    run_id: str
    reason: str
    started: pd.Timestamp | None = None


def unreadable_file(folder: Path, path: Path, reason: str) -> Unreadable:
    """Only its name says whose it is."""
    name = path.parent.name if path.stem.isdigit() and path.parent != folder else path.stem
    run_id, _, resumed = name.removeprefix("_").partition("+")
    # A run may be resumed at any later time.
    started = pd.Timestamp(path.lstat().st_mtime, unit="s", tz="UTC") if resumed else None
    return Unreadable(path, run_id, reason, started or _start(folder, run_id))


def is_run_id(word: str) -> bool:
    return bool(_RUN_ID.fullmatch(word))


def is_named_like_a_run(path: Path) -> bool:
    return any(_RUN_ID.search(name) for name in (path.name, path.parent.name))


def all_but_newest(paths: Collection[Path], count: int) -> list[Path]:
    """The files of the runs before the last `count`, as far as names tell.

    A run that was resumed may have ended at any time, and so may a file with a name of its own.
    """
    names = {path: f"{path.parent.name}/{path.name}" for path in paths}
    runs = {path: ids[-1][0] for path in paths if (ids := [*_RUN_ID.finditer(names[path])])}
    resumed = {run for path, run in runs.items() if f"{run}+" in names[path]}
    older = set(sorted(set(runs.values()))[:-count]) - resumed
    return [path for path, run in runs.items() if run in older]


def unsound_files(rows: pd.DataFrame, files: pd.Series) -> Iterator[Unreadable]:
    """Those that open, and still cannot be believed. `files` has the path of each row."""
    # Copies of a run are equal. A test session may run a case twice, but at two times.
    launch = [*ROW_IDENTITY, "timestamp"]
    figures = rows.columns.intersection(["status", "latency_us", "instructions", "checks"])
    blank = ~rows["status"].isin(list(Status)) | rows["run_id"].isna() | rows["case_id"].isna()
    is_copy = rows.duplicated(launch, keep=False)
    if not (blank.any() or is_copy.any()):
        return
    rows = rows[[*launch, *figures]].assign(file=files.to_numpy())
    copies = rows[is_copy]
    versions = copies.drop_duplicates([*launch, *figures])
    faults = {
        "a row has no valid status, run_id or case_id": rows[blank],
        "it differs from another copy of the same run": versions[versions.duplicated(launch)],
        "it holds a case twice": copies[copies.duplicated([*launch, "file"])],
    }
    for reason, found in faults.items():
        for row in found.drop_duplicates("file").to_dict("records"):
            run_id = row["file"].stem if pd.isna(row["run_id"]) else row["run_id"]
            time = None if pd.isna(row["timestamp"]) else row["timestamp"]
            yield Unreadable(row["file"], run_id, reason, time)


def lost_runs(folder: Path, known: Collection[str], last_row: pd.Timestamp) -> Iterator[Unreadable]:
    """Runs that began after the last row, and left none: `latest` would be the run before."""
    for path in (folder / RECORDS).glob("[!.]*.json"):
        started = None if path.stem in known else _start(folder, path.stem)
        if started and started > last_row:
            yield Unreadable(path, path.stem, "the run began, but has no row", started)


def _start(folder: Path, run_id: str) -> pd.Timestamp | None:
    try:
        record = json.loads((folder / RECORDS / f"{run_id}.json").read_bytes())
        return pd.Timestamp(int(record["started_ns"]), tz="UTC")
    except (OSError, ValueError, LookupError, TypeError):
        named = _RUN_ID.fullmatch(run_id)
    time = pd.to_datetime(named[1] if named else "", format="%Y%m%d-%H%M%S", errors="coerce")
    # The id leaves out the fraction of a second.
    return None if pd.isna(time) else time.tz_localize("UTC") + pd.Timedelta(seconds=1)
