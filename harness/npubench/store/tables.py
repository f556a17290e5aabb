"""Rows from the store or from anybody's exported table, in the one form that analysis takes."""

import math
from collections.abc import Collection
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from npubench.errors import InputError
from npubench.npu.counts import Counts
from npubench.npu.kernels import arithmetic_note
from npubench.status import Status
from npubench.store.folder import Stored, oldest_first, read_folder

MODEL, MEASURED = "model", "measured"
COUNTS = (*(count.name for count in fields(Counts)), "bytes_read", "bytes_written")
MACHINE = ("host", "processor", "power_mode")
RUNTIME = ("xrt_version", "driver_version", "firmware_version")
JITTER = "+jitter"  # ends the `timing_profile` of a run with --jitter
NUMBERS = (*COUNTS, "latency_us", "checks", "failures", "planned_cases")

CASE = ["case_id", "compiler", "device"]
SERIES = [*CASE, "conditions"]  # what makes two rows repeats of each other

_TEXTS = (
    *("run_id", "case_id", "compiler", "commit", "name", "workload", "device"),
    *("binary_hash", "launch_hash", "shard", "core_check"),
    *("backend", "latency_source", "timing_profile", "status", "detail", *MACHINE, *RUNTIME),
)
_UNTYPED = ("samples_us", "timestamp", "run_finished")
_SOURCE_OF_BACKEND = {"sim": MODEL, "xrt": MEASURED}


def read_stored(folder: Path, columns: Collection[str] | None = None) -> Stored:
    """The store's rows, of which there must be some."""
    stored = read_folder(folder, columns)
    if stored.rows.empty:
        raise InputError(
            f"{folder}: it holds no runs{' that can be read' * bool(stored.unreadable)}"
        )
    return replace(stored, rows=complete(stored.rows))


def read_history(folder: Path) -> pd.DataFrame:
    return read_stored(folder).rows


def complete(rows: pd.DataFrame) -> pd.DataFrame:
    """Oldest first, with every column that analysis reads. Unknown text is "", a number NaN."""
    if "status" not in rows:
        rows = rows.assign(status=Status.OK.value)
    rows = rows.assign(**{name: np.nan for name in _UNTYPED if name not in rows})
    rows = oldest_first(rows)
    texts = rows.reindex(columns=_TEXTS).astype("string").fillna("")
    numbers = rows.reindex(columns=NUMBERS).astype(float)
    others = rows.drop(columns=[*_TEXTS, *NUMBERS], errors="ignore")
    rows = pd.concat([texts, numbers, others], axis=1)
    implied = rows["backend"].map(_SOURCE_OF_BACKEND).astype("string").fillna("")
    rows["latency_source"] = rows["latency_source"].replace("", None).fillna(implied)
    status = rows["status"].where(rows["status"].isin(list(Status)), Status.ERROR.value)
    is_wrong = (status == Status.OK) & (rows["failures"] > 0)
    rows["status"] = status.mask(is_wrong, Status.MISMATCH.value)
    # A zero stands for a test that did not run.
    timed = (rows["status"] == Status.OK) & rows["latency_us"].between(0, math.inf, "neither")
    # Jitter tests for races. The times that it gives are random, so no analysis may see them.
    timed &= ~rows["timing_profile"].str.endswith(JITTER)
    rows["latency_us"] = rows["latency_us"].where(timed)
    rows["conditions"] = _conditions(rows)
    # NaN where the run does not say what it planned. A resumed run's last plan holds.
    plans = rows.groupby("run_id")["planned_cases"]
    rows["cases_not_run"] = (plans.transform("last") - plans.transform("size")).clip(lower=0)
    return rows


def is_unchecked(rows: pd.DataFrame) -> pd.Series:
    """It ran, and nobody looked at its output. A table that does not say is taken at its word."""
    return (rows["status"] == Status.OK) & (rows["checks"] == 0)


def name_of(row: Any) -> str:
    return str(row["name"] or row["workload"] or row["case_id"])


def is_bfp16(row: Any) -> bool:
    return bool(arithmetic_note(row.get("kernel")))


def title(row: Any) -> str:
    """For people. Programs join on the name."""
    return name_of(row) + arithmetic_note(row.get("kernel"))


def _conditions(rows: pd.DataFrame) -> pd.Series:
    """What a latency depends on besides the case, in words. Equal text, comparable latencies."""
    inherited = {name: _inherited(rows, name) for name in ("timing_profile", "power_mode")}
    columns = ["latency_source", "timing_profile", *MACHINE]
    groups = rows[columns].assign(**inherited).groupby(columns, sort=False)
    words = np.array([_describe(*map(str, key)) for key in groups.size().index], dtype=object)
    return pd.Series(words[groups.ngroup().to_numpy(int)], rows.index, "string")


def _inherited(rows: pd.DataFrame, column: str) -> pd.Series:
    """A case that was never launched has none, and must stay in the series of its other rows."""
    lacking = (rows[column] == "") & (rows["status"] != Status.OK)
    known = rows[column].replace("", None)
    if not lacking.any() or known.isna().all():
        return rows[column]
    for kin in ("run_id", "case_id"):
        groups = known.groupby([rows[name] for name in (kin, "device", "latency_source", "host")])
        known = known.mask(lacking, groups.ffill().fillna(groups.bfill()))
    return known.fillna("")


def _describe(source: str, profile: str, host: str, processor: str, power_mode: str) -> str:
    if source == MODEL:
        return f"modelled with profile {profile}" if profile else "modelled"
    machine = ", ".join(filter(None, (host, processor, power_mode and f"{power_mode} power")))
    return (source or "timed") + (f" on {machine}" if machine else "")
