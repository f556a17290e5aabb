"""A column of times, as a program or a spreadsheet spells them."""

import re
import warnings
from typing import Any

import pandas as pd

_DAY_OR_MONTH_FIRST = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)")
_SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30", tz="UTC")
_MOST_DAYS, _MOST_SECONDS = 1e5, 1e11  # since an epoch; a larger number is in a finer unit


def read_times(column: pd.Series, exact: bool = False) -> pd.Series:
    """In UTC. Raises ValueError for a cell that is no time, or where the order of rows is open.

    With `exact`, for times that are stored, no date may be open either.
    """
    cells = column.dropna()
    dates = [found for cell in cells.unique() if (found := _DAY_OR_MONTH_FIRST.match(str(cell)))]
    # Only days are written first with dots, and no month is over 12.
    day_first = any(date[2] == "." or int(date[1]) > 12 for date in dates)
    times = _parsed(cells, day_first)
    is_open = dates and not day_first and all(int(date[3]) <= 12 for date in dates)
    if is_open and exact and not times.equals(_parsed(cells, True)):
        raise ValueError(
            f"{dates[0][0]} could start with the day or the month. Write dates like 2026-03-04"
        )
    if is_open and not times.rank().equals(_parsed(cells, True).rank()):
        raise ValueError(
            f"timestamp {dates[0][0]} could start with the day or the month, and the order of "
            "the rows depends on it. Write dates like 2026-03-04"
        )
    return times.reindex(column.index)


def _parsed(cells: pd.Series, day_first: bool) -> pd.Series:
    times = {}
    for index, cell in cells.drop_duplicates().items():
        try:
            times[cell] = _time(cell, day_first)
        except (ValueError, TypeError, OverflowError):
            raise ValueError(
                f"row {int(str(index)) + 1}: {cell!r:.60} is no valid timestamp"
            ) from None
    return pd.Series(pd.to_datetime([times[cell] for cell in cells], utc=True), cells.index)


def _time(cell: Any, day_first: bool) -> pd.Timestamp:
    """A spreadsheet may count days, and pandas writes a time to JSON as milliseconds."""
    if re.fullmatch(r"(\d{5}|\d{9,})([.,]\d+)?", str(cell)):
        number = float(str(cell).replace(",", "."))
        if number < _MOST_DAYS:
            return _SPREADSHEET_EPOCH + pd.Timedelta(days=number).round("ms")
        return pd.Timestamp(number, unit="s" if number < _MOST_SECONDS else "ms", tz="UTC")
    day_first &= bool(_DAY_OR_MONTH_FIRST.match(str(cell)))
    with warnings.catch_warnings(action="ignore"):
        time: pd.Timestamp = pd.to_datetime(cell, utc=True, dayfirst=day_first, format="mixed")
    return time
