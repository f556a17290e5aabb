"""Rows from the store or from anybody's exported table, in the one form that analysis takes."""

import io
import json
import math
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from npubench.errors import InputError
from npubench.files import read_bounded
from npubench.matrix.spelling import fold
from npubench.npu.counts import Counts
from npubench.status import Status
from npubench.store.export import FORMULA_STARTS
from npubench.store.folder import load, oldest_first
from npubench.store.row import SCHEMA
from npubench.store.spreadsheet import BLANKS, HeaderRule, decimal_mark, read_cells, read_number

MODEL, MEASURED = "model", "measured"
COUNTS = (*(count.name for count in fields(Counts)), "bytes_read", "bytes_written")
MACHINE = ("host", "processor", "power_mode")
RUNTIME = ("xrt_version", "driver_version", "firmware_version")
JITTER = "+jitter"  # ends the `timing_profile` of a run with --jitter

_TEXTS = (
    *("run_id", "case_id", "compiler", "commit", "name", "workload", "device"),
    *("binary_hash", "launch_hash"),
    *("backend", "latency_source", "timing_profile", "status", "detail", *MACHINE, *RUNTIME),
)
_SOURCE_OF_BACKEND = {"sim": MODEL, "xrt": MEASURED}
_NUMBERS = (*COUNTS, "latency_us")
_REALS = {column.name for column in SCHEMA if pa.types.is_floating(column.type)}
_HEADER = HeaderRule(fold, lambda names: "case_id" in names, "the column case_id")
_MOST_MIB = 512


def read_history(folder: Path) -> pd.DataFrame:
    """The store's rows, of which there must be some."""
    rows = load(folder)
    if rows.empty:
        raise InputError(f"{folder}: it holds no runs")
    return complete(rows)


def read_table(path: Path) -> pd.DataFrame:
    """Only `case_id` is required."""
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path}: the ending must be one of {', '.join(_READERS)}")
    try:
        return complete(_checked(reader(read_bounded(path, _MOST_MIB))))
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{path}: {error}") from None


def complete(rows: pd.DataFrame) -> pd.DataFrame:
    """Oldest first, with every column that analysis reads. Unknown text is "", a number NaN."""
    rows = rows.reindex(
        columns=rows.columns.union(
            [*_TEXTS, *COUNTS, "latency_us", "samples_us", "timestamp"], sort=False
        )
    )
    rows = rows.astype(dict.fromkeys(_TEXTS, "string")).fillna(dict.fromkeys(_TEXTS, ""))
    rows = rows.astype(dict.fromkeys(_NUMBERS, float))
    implied = rows["backend"].map(_SOURCE_OF_BACKEND).astype("string").fillna("")
    rows["latency_source"] = rows["latency_source"].replace("", None).fillna(implied)
    rows["status"] = rows["status"].replace("", Status.OK.value)
    # A zero stands for a test that did not run.
    timed = (rows["status"] == Status.OK) & rows["latency_us"].between(0, math.inf, "neither")
    # Jitter tests for races. The times that it gives are random, so no analysis may see them.
    timed &= ~rows["timing_profile"].str.endswith(JITTER)
    rows["latency_us"] = rows["latency_us"].where(timed)
    rows = oldest_first(rows)
    rows["conditions"] = _conditions(rows)
    return rows


def title(row: Any) -> str:
    return str(row["name"] or row["workload"] or row["case_id"])


def _conditions(rows: pd.DataFrame) -> pd.Series:
    """What a latency depends on besides the case, in words. Equal text, comparable latencies."""
    rows = rows.assign(
        **{name: _inherited(rows, name) for name in ("timing_profile", "power_mode")}
    )
    groups = rows.groupby(["latency_source", "timing_profile", *MACHINE], sort=False)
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


def _read_csv(content: bytes) -> pd.DataFrame:
    delimiter, lines = read_cells(content, _HEADER)
    # A line of one cell is a caption or a footnote, unless that is a case.
    lines = {n: cells for n, cells in lines.items() if len(cells) > 1 or "case_id" in cells}
    numbers = (c[name] for c in lines.values() for name in c.keys() & {*_REALS, *_NUMBERS})
    mark = decimal_mark(numbers, delimiter)
    return pd.DataFrame([_csv_row(n, cells, mark) for n, cells in lines.items()], dtype=object)


def _csv_row(line: int, cells: dict[str, str], mark: str | None) -> dict[str, object]:
    row: dict[str, object] = {name: _unguarded(cell) for name, cell in cells.items()}
    for name in cells.keys() & {*_NUMBERS, "samples_us", "timestamp"}:
        if cells[name].lower() in BLANKS:
            del row[name]
        elif name in _NUMBERS:
            try:
                row[name] = read_number(cells[name], mark)
            except InputError as error:
                raise InputError(f"line {line}: {name} = {cells[name]!r:.60} {error}") from None
    return row


def _unguarded(cell: str) -> str:
    """Undoes the apostrophe that keeps a spreadsheet from running text as a formula."""
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(FORMULA_STARTS) else cell


def _read_json(content: bytes) -> pd.DataFrame:
    records = parse_json(content)
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise ValueError("a table in JSON is a list of records")
    return pd.DataFrame(records, dtype=object)


_READERS: dict[str, Callable[[bytes], pd.DataFrame]] = {
    ".parquet": lambda content: pd.read_parquet(io.BytesIO(content)),
    ".csv": _read_csv,
    ".json": _read_json,
}


def _checked(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.rename(columns=lambda name: fold(str(name)))
    if rows.columns.has_duplicates:
        raise ValueError(f"it has two columns named {rows.columns[rows.columns.duplicated()][0]}")
    rows = rows.astype(object).reset_index(drop=True).map(_stripped).dropna(how="all")
    if rows.empty:
        raise ValueError("it holds no rows")
    if "case_id" not in rows:
        raise ValueError("it has no column case_id")
    if rows["case_id"].isna().any():
        raise ValueError(f"row {rows.index[rows['case_id'].isna()][0] + 1} has no case_id")
    parsers: dict[str, Callable[[Any], object]] = {
        **dict.fromkeys(COUNTS, _count),
        "latency_us": _latency,
        "samples_us": _samples,
        "timestamp": _time,
        "status": lambda cell: Status(str(cell).lower()).value,
        "latency_source": _source,
    }
    for column in parsers.keys() & set(rows.columns):
        rows[column] = _parsed(rows[column], parsers[column])
    if "samples_us" in rows:
        medians = rows["samples_us"].dropna().map(lambda s: np.median(s) if len(s) else math.nan)
        stated = rows["latency_us"] if "latency_us" in rows else pd.Series(math.nan, rows.index)
        rows["latency_us"] = stated.astype(float).fillna(medians.astype(float))
    if "timestamp" in rows:
        rows["timestamp"] = pd.to_datetime(rows["timestamp"], utc=True)
    return rows


def _stripped(cell: object) -> object:
    return (cell.strip() or None) if isinstance(cell, str) else cell


def _parsed(column: pd.Series, parse: Callable[[Any], object]) -> pd.Series:
    cells = {}
    for index, cell in zip(column.dropna().index, column.dropna(), strict=True):
        try:
            cells[index] = parse(cell)
        except (ValueError, TypeError, OverflowError):
            raise ValueError(f"row {index + 1}: {cell!r:.60} is no valid {column.name}") from None
    return pd.Series(cells, dtype=object).reindex(column.index)


def _count(cell: Any) -> float:
    number = float(cell)
    if number < 0 or not number.is_integer():
        raise ValueError
    return number


def _latency(cell: Any) -> float:
    if not 0 <= (number := float(cell)) < math.inf:
        raise ValueError
    return number


def _samples(cell: Any) -> np.ndarray:
    """pandas writes an array to CSV without commas."""
    if isinstance(cell, str):
        cell = cell.strip("[]").replace(",", " ").split()
    return np.array(cell, dtype=float).ravel()


def _time(cell: Any) -> pd.Timestamp:
    """pandas writes a time to JSON as milliseconds."""
    if isinstance(cell, int | float):
        return pd.Timestamp(cell, unit="ms", tz="UTC")
    time: pd.Timestamp = pd.to_datetime(cell, utc=True, format="ISO8601")
    return time


def _source(cell: Any) -> str:
    if (source := str(cell).lower()) not in (MODEL, MEASURED):
        raise ValueError
    return source


def parse_json(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from None
