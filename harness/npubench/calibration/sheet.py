"""Reads a CSV file of designs, as a program or a spreadsheet saves it."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from npubench.cases.spelling import LARGEST_NUMBER, fold
from npubench.errors import InputError

_WORDS = (
    *("id", "source", "device", "host", "toolchain", "design", "workload", "in_dtype"),
    *("out_dtype", "a_layout", "b_layout", "kernel", "timed"),
)
_COUNTS = (
    *("m", "n", "k", "bytes", "rows", "cols", "tile_m", "tile_n", "tile_k"),
    *("l2_m", "l2_n", "l2_k", "depth_ab", "depth_c", "kernel_repeats"),
)
_AMOUNTS = ("clock_mhz", "kernel_macs_per_cycle", "latency_us")
_COLUMNS = {name.replace("_", ""): name for name in (*_WORDS, *_COUNTS, *_AMOUNTS)}

_DELIMITERS = ",;\t|"
_UNKNOWN = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "unknown"}
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SPACING = re.compile(r"[\s'\N{RIGHT SINGLE QUOTATION MARK}]")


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
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot read the file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV UTF-8") from None
    try:
        delimiter, records = _records(text)
        numbers = (cells[name] for _, cells in records for name in cells.keys() - _WORDS)
        mark = _decimal_mark(numbers, delimiter)
        return [_line(number, cells, mark) for number, cells in records]
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _records(text: str) -> tuple[str, list[tuple[int, dict[str, str]]]]:
    """The delimiter, and the known cells of each row below the header."""
    lines = io.StringIO(text).readlines()
    start, delimiter, header = _find_header(lines)
    if twice := next((name for name in header if name and header.count(name) > 1), None):
        raise InputError(f"the column {twice} occurs twice")
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    records = []
    for row in reader:
        number = start + 1 + reader.line_num
        if any(cell.strip() for cell in row[len(header) :]):
            raise InputError(
                f"line {number} has more cells than the header; "
                f"put quotes around a cell that holds {delimiter!r}"
            )
        cells = {
            name: cell.strip()
            for name, cell in zip(header, row, strict=False)
            if name and cell.strip() and (name == "id" or cell.strip().lower() not in _UNKNOWN)
        }
        # A line of one cell is a caption or a footnote.
        if len(cells) > 1 and _header(row) != header:
            records.append((number, cells))
    if not records:
        raise InputError("there are no rows below the header")
    return delimiter, records


def _find_header(lines: list[str]) -> tuple[int, str, list[str | None]]:
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            header = _header(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
            if {"m", "n", "k"} <= set(header) or {"bytes", "device"} <= set(header):
                return index, delimiter, header
    raise InputError(
        "no line is a header: it needs the columns M, N and K, or for copies device and bytes"
    )


def _header(row: list[str]) -> list[str | None]:
    spellings = (fold(cell).replace("\N{MICRO SIGN}", "u") for cell in row)
    return [_COLUMNS.get(re.sub(r"[\W_]", "", spelling)) for spelling in spellings]


def _decimal_mark(numbers: Iterable[str], delimiter: str) -> str | None:
    """The one that the file's unambiguous numbers use."""
    marks = {
        found[1]
        for number in numbers
        if (found := re.search(r"([.,])\d+$", number))
        and number.count(found[1]) == 1
        and not _EITHER_WAY.fullmatch(number)
    }
    if not marks and delimiter == ",":
        return "."
    return marks.pop() if len(marks) == 1 else None


def _line(number: int, cells: Mapping[str, str], mark: str | None) -> Line:
    counts, amounts = {}, {}
    for name in (name for name in cells if name not in _WORDS):
        try:
            value = _number(cells[name], mark)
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


def _number(text: str, mark: str | None) -> float:
    text = _SPACING.sub("", text)
    if mark is None and _EITHER_WAY.fullmatch(text):
        raise InputError("could have a decimal mark or a thousands separator; leave the latter out")
    separator = "." if mark == "," else ","
    if re.fullmatch(rf"[1-9]\d{{0,2}}([{separator}]\d{{3}})+([^{separator}]\d+)?", text):
        text = text.replace(separator, "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        raise InputError("is not a number") from None
    if not (math.isfinite(value) and 0 <= value <= LARGEST_NUMBER):
        raise InputError(f"must be from 0 to {LARGEST_NUMBER:,}")
    return value
