"""The CSV file in which amd/IRON's tests record their results, as rows of the store."""

import hashlib
import math
import re
from collections.abc import Mapping
from datetime import datetime

import pandas as pd

from npubench.errors import InputError, blame
from npubench.status import Status
from npubench.store.damage import IMPORTED
from npubench.store.dates import read_times
from npubench.store.row import Row
from npubench.store.spreadsheet import BLANKS, HeaderRule, decimal_mark, read_cells, read_number
from npubench.store.tables import MEASURED

COMPILER = "IRON"
NEEDS = "the columns Commit, Date, Test and Checks"

_REQUIRED = ("commit", "date", "test", "checks")
_LATENCIES = ("latency_median", "latency_mean")  # in microseconds; the first that is there
_CHECKS = re.compile(r"([0-9]{1,9}) */ *([0-9]{1,9})")


def _column(title: str) -> str | None:
    name = "_".join(re.findall(r"[a-z0-9]+", title.lower()))
    return name if name in (*_REQUIRED, "test_path", *_LATENCIES) else None


_HEADER = HeaderRule(_column, lambda names: names >= set(_REQUIRED), NEEDS)


def read_rows(content: bytes, device: str | None) -> list[Row]:
    """The tests of one session share their commit and date, and become one run."""
    delimiter, lines = read_cells(content, _HEADER)
    lines = {number: cells for number, cells in lines.items() if len(cells) > 1}  # no caption
    for number, cells in lines.items():
        if lacking := [name for name in _REQUIRED if name not in cells]:
            raise InputError(f"line {number} has no {lacking[0].title()}")
    numbers = (cells[name] for cells in lines.values() for name in _LATENCIES if name in cells)
    mark = decimal_mark(numbers, delimiter)
    dates = pd.Series({number - 1: cells["date"] for number, cells in lines.items()}, dtype=object)
    try:
        times = read_times(dates, exact=True)
    except ValueError as error:
        raise InputError(error) from None
    rows: dict[tuple[str, str], Row] = {}
    for (number, cells), time in zip(lines.items(), times, strict=True):
        if pd.isna(time):
            raise InputError(f"line {number} has no Date")
        with blame(f"line {number}"):
            row = _row(cells, time.to_pydatetime(), mark, device)
            if rows.setdefault((row.run_id, row.case_id), row) != row:
                raise InputError(f"{row.case_id} has another result for this commit and date")
    return list(rows.values())


def _row(cells: Mapping[str, str], time: datetime, mark: str | None, device: str | None) -> Row:
    path = cells.get("test_path", "")
    name = cells["test"] if path.lower() in BLANKS else f"{path}[{cells['test']}]"
    passed, checks = _checks(cells["checks"])
    latency = _latency(cells, mark)
    if passed < checks:
        status, detail = Status.ERROR, f"Its test passed {passed} of {checks} times"
    elif latency:
        status, detail = Status.OK, ""
    else:
        status, detail = Status.SKIPPED, "The file holds no latency for it"
    session = f"{cells['commit']} {time.isoformat()} {device}"
    return Row(
        run_id=f"{IMPORTED}{hashlib.sha256(session.encode()).hexdigest()[:12]}",
        timestamp=time,
        case_id=name,
        compiler=COMPILER,
        commit=None if cells["commit"].lower() in BLANKS else cells["commit"],
        workload=name,
        keys={"name": name} | ({"device": device} if device else {}),
        backend="xrt",
        latency_source=MEASURED,
        status=status,
        detail=detail,
        latency_us=latency if status is Status.OK else None,
        checks=checks,
        failures=checks - passed,
    )


def _checks(cell: str) -> tuple[int, int]:
    found = _CHECKS.fullmatch(cell.lstrip("'"))
    if not found or int(found[1]) > int(found[2]) or not int(found[2]):
        raise InputError(
            f"Checks = {cell!r:.60} is not passes/runs, such as 4/5. "
            "A spreadsheet makes a date of that, unless it opens the column as text"
        )
    return int(found[1]), int(found[2])


def _latency(cells: Mapping[str, str], mark: str | None) -> float | None:
    filled = (cells[name] for name in _LATENCIES if cells.get(name, "").lower() not in BLANKS)
    if (cell := next(filled, None)) is None:
        return None
    try:
        latency = read_number(cell, mark)
    except InputError as error:
        raise InputError(f"the latency {cell!r:.60} {error}") from None
    if not 0 <= latency < math.inf:
        raise InputError(f"the latency {cell!r:.60} is no time")
    return latency
