"""Anybody's table of results, as a program exported it or a spreadsheet saved it."""

import io
import json
import math
import re
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from npubench.errors import InputError
from npubench.files import read_bounded
from npubench.matrix.spelling import fold
from npubench.status import Status
from npubench.store.dates import read_times
from npubench.store.export import unguarded
from npubench.store.folder import Stored
from npubench.store.parquet import read_parquet
from npubench.store.row import SCHEMA
from npubench.store.spreadsheet import BLANKS, HeaderRule, decimal_mark, read_number, read_sheet
from npubench.store.tables import COUNTS, MEASURED, MODEL, NUMBERS, SERIES, complete

_REALS = {column.name for column in SCHEMA if pa.types.is_floating(column.type)}
_HEADER = HeaderRule(fold, lambda names: "case_id" in names, "the column case_id")
_MOST_MIB = 512
_WORDS_FOR_STATUS = {"state", "result", "outcome", "passed", "success", "ok"}


def read_table(path: Path) -> Stored:
    """Only `case_id` is required."""
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path}: the ending must be one of {', '.join(READERS)}")
    return _stored(path, lambda: reader(read_bounded(path, _MOST_MIB)))


def read_frame(frame: pd.DataFrame, label: str) -> Stored:
    """Just as if it had been saved."""
    return _stored(label, lambda: READERS[".parquet"](frame.to_parquet(index=False)))


def _stored(origin: object, read: Callable[[], pd.DataFrame]) -> Stored:
    try:
        cells = _checked(read())
        rows = complete(cells)
        _refuse_repeats(rows)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{origin}: {error}") from None
    rows["cases_not_run"] = rows["cases_not_run"].mask(_is_of_finished_run(rows), 0)
    # A whole export has every column, so one that it lacks was lost, and not left out.
    absent = set() if _is_whole_export(cells) else set(NUMBERS) - set(cells.columns)
    return Stored(rows, absent=frozenset(absent))


def _is_of_finished_run(rows: pd.DataFrame) -> pd.Series:
    """What a table lacks of such a run was filtered out by its owner."""
    is_marked = rows["run_finished"].astype(str).str.lower().isin(("true", "1", "1.0"))
    # A run may finish, and then be resumed with a larger matrix.
    is_marked &= rows["planned_cases"] == rows.groupby("run_id")["planned_cases"].transform("last")
    return is_marked.groupby(rows["run_id"]).transform("any")


def _is_whole_export(rows: pd.DataFrame) -> bool:
    return {"schema_version", "run_id"} <= set(rows.columns)


def _refuse_repeats(rows: pd.DataFrame) -> None:
    """A table may hold several runs, if its ids, commits or times tell them apart."""
    times = rows["timestamp"].where(rows["run_id"] == "")
    twice = rows.assign(timestamp=times).duplicated([*SERIES, "run_id", "commit", "timestamp"])
    if twice.any():
        raise ValueError(f"it holds the case {rows['case_id'][twice].iloc[0]} twice in one run")


def _require_status(rows: pd.DataFrame) -> None:
    """Without the column every row counts as ok, so a misnamed one would hide each failure."""
    if "status" in rows:
        if rows["status"].isna().any():
            raise ValueError(f"row {rows.index[rows['status'].isna()][0] + 1} has no status")
        return
    for name in rows.columns.difference(SCHEMA.names):
        words = set(rows[name].dropna().astype(str).str.lower())
        is_named_so = "status" in name or get_close_matches(name, ["status"], cutoff=0.7)
        if is_named_so or name in _WORDS_FOR_STATUS or words & set(Status):
            raise ValueError(f"it has no column status. If {name!r} is that column, rename it")
    if _is_whole_export(rows):
        raise ValueError("it has no column status, which every exported table has")


def _read_csv(content: bytes) -> pd.DataFrame:
    delimiter, names, lines = read_sheet(content, _HEADER)
    # A line of one cell is a caption or a footnote, unless that is a case.
    lines = {n: cells for n, cells in lines.items() if len(cells) > 1 or "case_id" in cells}
    numbers = (c[name] for c in lines.values() for name in c.keys() & {*_REALS, *NUMBERS})
    mark = decimal_mark(numbers, delimiter)
    rows = [_csv_row(n, cells, mark) for n, cells in lines.items()]
    return pd.DataFrame(rows, columns=names, dtype=object)


def _csv_row(line: int, cells: dict[str, str], mark: str | None) -> dict[str, object]:
    row: dict[str, object] = {name: unguarded(cell) for name, cell in cells.items()}
    for name in cells.keys() & {*NUMBERS, "samples_us", "timestamp"}:
        if cells[name].lower() in BLANKS:
            del row[name]
            continue
        try:
            if name in NUMBERS:
                row[name] = read_number(cells[name], mark)
            elif name == "samples_us" and mark != "." and _has_decimal_commas(cells[name]):
                words = cells[name].strip("[]").replace(";", " ").split()
                row[name] = [read_number(word.rstrip(","), mark) for word in words]
        except InputError as error:
            raise InputError(f"line {line}: {name} = {cells[name]!r:.60} {error}") from None
    return row


def _has_decimal_commas(samples: str) -> bool:
    """A spreadsheet leaves our own lists as they were, and makes a number of a lone sample."""
    return bool(re.search(r"\d,\d", samples)) and not re.search(r"\.\d+[],]$", samples)


def _read_json(content: bytes) -> pd.DataFrame:
    records = parse_json(content)
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise ValueError("a table in JSON is a list of records")
    return pd.DataFrame(records, dtype=object)


READERS: dict[str, Callable[[bytes], pd.DataFrame]] = {
    ".parquet": lambda content: read_parquet(io.BytesIO(content)).to_pandas(),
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
    _require_status(rows)
    parsers: dict[str, Callable[[Any], object]] = {
        **dict.fromkeys((*COUNTS, "checks", "failures", "planned_cases"), _count),
        "latency_us": _latency,
        "samples_us": _samples,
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
        rows["timestamp"] = read_times(rows["timestamp"])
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


def _source(cell: Any) -> str:
    if (source := str(cell).lower()) not in (MODEL, MEASURED):
        raise ValueError
    return source


def parse_json(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from None
