"""The cells and numbers of a CSV file, as a program or a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from npubench.errors import InputError

# What people and programs write in a cell for "no value".
BLANKS = {"", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "unknown"}

_DELIMITERS = ",;\t|"
_TOTALS = {"total", "totals", "grand total", "sum", "average", "mean"}  # of the rows above
_MOST_TITLE_LINES = 1000
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SPACING = re.compile(r"[\s'\N{RIGHT SINGLE QUOTATION MARK}]")


class NoHeaderError(InputError):
    """The file is not the kind of table that was asked for."""


@dataclass(frozen=True)
class HeaderRule:
    """`name_of` gives None for a column to pass over. `needs` says in words what `fits` asks."""

    name_of: Callable[[str], str | None]
    fits: Callable[[set[str | None]], bool]
    needs: str


def read_cells(content: bytes, header: HeaderRule) -> tuple[str, dict[int, dict[str, str]]]:
    """The delimiter, and by line number the filled cells of each row below the header."""
    delimiter, _, records = read_sheet(content, header)
    return delimiter, records


def read_sheet(
    content: bytes, header: HeaderRule
) -> tuple[str, list[str], dict[int, dict[str, str]]]:
    """As `read_cells`, with the names of the columns, also of empty ones, in between."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text; save it as CSV UTF-8") from None
    # One cell may hold thousands of samples.
    csv.field_size_limit(max(csv.field_size_limit(), len(text) + 2))
    lines = io.StringIO(text, newline=None).readlines()
    start, delimiter, names = _find_header(lines, header)
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise InputError(f"the column {twice} occurs twice")
    # The empty line that is added stays a row of its own, unless an open quote swallows it.
    reader = csv.reader([*lines[start + 1 :], "\n"], delimiter=delimiter, skipinitialspace=True)
    *rows, (_, end) = ((start + 1 + reader.line_num, row) for row in reader)
    if end:
        raise InputError(f"line {1 + (rows[-1][0] if rows else start + 1)}: a quote is not closed")
    titles, records = _split(lines[start], delimiter), {}
    for number, row in rows:
        if any(cell.strip() for cell in row[len(names) :]):
            raise InputError(
                f"line {number} has more cells than the header; "
                f"put quotes around a cell that holds {delimiter!r}"
            )
        cells = {n: cell.strip() for n, cell in zip(names, row, strict=False) if n and cell.strip()}
        is_footnote = len(row) == 1 < len(names)
        is_total = bool(row) and row[0].strip(" :").lower() in _TOTALS and "status" not in cells
        if cells and row != titles and not (is_footnote or is_total):
            records[number] = cells
    return delimiter, list(filter(None, names)), records


def decimal_mark(numbers: Iterable[str], delimiter: str) -> str | None:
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


def read_number(text: str, mark: str | None) -> float:
    """An error's message continues a sentence that starts with the cell."""
    text = _SPACING.sub("", text)
    if mark is None and _EITHER_WAY.fullmatch(text):
        raise InputError("could have a decimal mark or a thousands separator; leave the latter out")
    separator = "." if mark == "," else ","
    if re.fullmatch(rf"[1-9]\d{{0,2}}([{separator}]\d{{3}})+([^{separator}]\d+)?", text):
        text = text.replace(separator, "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InputError("is not a number") from None


def _find_header(lines: Sequence[str], header: HeaderRule) -> tuple[int, str, list[str | None]]:
    for index, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            names = [header.name_of(cell) for cell in _split(line, delimiter)]
            if header.fits(set(names)):
                return index, delimiter, names
    raise NoHeaderError(f"no line is a header: it needs {header.needs}")


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
