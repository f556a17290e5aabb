"""Wrong results in earlier runs that a row saying `ok` does not answer."""

import pandas as pd

from npubench.analysis.noise import HISTORY_RUNS
from npubench.analysis.pairing import Record, records
from npubench.status import Status
from npubench.store.tables import CASE, MEASURED, RUNTIME, SERIES, is_unchecked

Case = tuple[str, str, str]

_LAUNCH = [*SERIES, "commit", "binary_hash", *RUNTIME]
_COLUMNS = [*_LAUNCH, "run_id", "timestamp", "status", "checks", "detail"]


def case_of(row: Record) -> Case:
    return row["case_id"], row["compiler"], row["device"]


def could_be_checked(rows: pd.DataFrame) -> pd.Series:
    """Unchecked rows, less those whose kernel is repeated: no run checks these."""
    repeats = rows.reindex(columns=["kernel_repeats"])["kernel_repeats"]
    return is_unchecked(rows) & (pd.to_numeric(repeats, errors="coerce").fillna(1) == 1)


def unchecked_since(new: pd.DataFrame, *past: pd.DataFrame) -> dict[Case, Record]:
    """For each unchecked case whose last check failed, that row."""
    unchecked = new[could_be_checked(new)]
    if unchecked.empty:
        return {}
    rows = _until(unchecked, *past)
    checks = rows[(rows["status"] == Status.MISMATCH) | (rows["checks"] > 0)]
    last = checks.drop_duplicates(CASE, keep="last")
    return _mismatches(last.merge(unchecked[CASE].drop_duplicates()))


def intermittent(new: pd.DataFrame, *past: pd.DataFrame) -> dict[Case, Record]:
    """For each case that is right on an NPU, a row in which the same launch was wrong."""
    is_right = (new["status"] == Status.OK) & (new["checks"] != 0)
    right = new[is_right & (new["latency_source"] == MEASURED) & (new["binary_hash"] != "")]
    if right.empty or not any((part["status"] == Status.MISMATCH).any() for part in past):
        return {}
    rows = _until(right, *past).drop_duplicates([*SERIES, "run_id", "status"], keep="last")
    recent = rows.groupby(SERIES).tail(HISTORY_RUNS)
    return _mismatches(recent.merge(right[_LAUNCH].drop_duplicates()))


def _until(new: pd.DataFrame, *past: pd.DataFrame) -> pd.DataFrame:
    """Oldest first."""
    rows = pd.concat([part[_COLUMNS] for part in past if len(part)] or [new[_COLUMNS][:0]])
    times = pd.to_datetime(rows["timestamp"], utc=True)
    end = pd.to_datetime(new["timestamp"], utc=True).max()
    rows = rows.assign(timestamp=times)[~(times > end)]
    return rows.sort_values("timestamp", na_position="first", kind="stable")


def _mismatches(rows: pd.DataFrame) -> dict[Case, Record]:
    return {case_of(row): row for row in records(rows[rows["status"] == Status.MISMATCH], _COLUMNS)}
