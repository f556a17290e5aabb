"""Reads a CSV file of designs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from npubench.errors import InputError, blame
from npubench.files import read_bounded
from npubench.matrix.spelling import LARGEST_NUMBER, fold
from npubench.store.spreadsheet import BLANKS, HeaderRule, decimal_mark, read_cells, read_number

_WORDS = (
    *("id", "source", "device", "host", "toolchain", "design", "workload", "in_dtype"),
    *("out_dtype", "a_layout", "b_layout", "kernel", "timed"),
    *("pattern", "l2_pattern", "direction"),
)
_COUNTS = (
    *("m", "n", "k", "bytes", "rows", "cols", "tile_m", "tile_n", "tile_k"),
    *("l2_m", "l2_n", "l2_k", "depth_ab", "depth_c", "kernel_repeats"),
)
_AMOUNTS = ("clock_mhz", "kernel_macs_per_cycle", "latency_us")
_COLUMNS = {name.replace("_", ""): name for name in (*_WORDS, *_COUNTS, *_AMOUNTS)}
_MOST_MIB = 8


@dataclass(frozen=True)
class Line:
    """One row. A cell that is empty, or whose column is missing, is in none of the mappings."""

    number: int
    words: Mapping[str, str]
    counts: Mapping[str, int]
    amounts: Mapping[str, float]

    @property
    def id(self) -> str:
        return self.words.get("id", f"line {self.number}")


def read_sheet(path: Path) -> list[Line]:
    with blame(path):
        delimiter, rows = read_cells(read_bounded(path, _MOST_MIB), _HEADER)
        # A line of one cell is a caption or a footnote.
        records = {n: known for n, cells in rows.items() if len(known := _known(cells)) > 1}
        if not records:
            raise InputError("there are no rows below the header")
        numbers = (cells[name] for cells in records.values() for name in cells.keys() - _WORDS)
        mark = decimal_mark(numbers, delimiter)
        return [_line(number, cells, mark) for number, cells in records.items()]


def _column(title: str) -> str | None:
    return _COLUMNS.get(re.sub(r"[\W_]", "", fold(title).replace("\N{MICRO SIGN}", "u")))


_HEADER = HeaderRule(
    _column,
    lambda names: (
        {"m", "n", "k"} <= names or ("device" in names and bool({"bytes", "pattern"} & names))
    ),
    "the columns M, N and K, or for copies device and bytes, or for transfers device and pattern",
)


def _known(cells: Mapping[str, str]) -> dict[str, str]:
    return {n: cell for n, cell in cells.items() if n == "id" or cell.lower() not in BLANKS}


def _line(number: int, cells: Mapping[str, str], mark: str | None) -> Line:
    counts, amounts = {}, {}
    for name in (name for name in cells if name not in _WORDS):
        try:
            value = read_number(cells[name], mark)
            if not 0 <= value <= LARGEST_NUMBER:
                raise InputError(f"must be from 0 to {LARGEST_NUMBER:,}")
            if name in _COUNTS and not value.is_integer():
                raise InputError("is not a whole number")
            if name in _AMOUNTS and value == 0:
                raise InputError("must be above 0, or left empty")
        except InputError as error:
            raise InputError(f"line {number}: {name} = '{cells[name]}' {error}") from None
        if name in _COUNTS:
            counts[name] = int(value)
        else:
            amounts[name] = value
    return Line(number, {name: cells[name] for name in _WORDS if name in cells}, counts, amounts)
