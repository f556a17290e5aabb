"""Reads a CSV file of designs."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from npubench.errors import InputError, blame
from npubench.files import read_bounded
from npubench.matrix.spelling import LARGEST_NUMBER, fold
from npubench.store import spreadsheet
from npubench.store.spreadsheet import BLANKS, HeaderRule, decimal_mark, read_number

_WORDS = (
    *("id", "source", "device", "host", "toolchain", "design", "workload", "in_dtype"),
    *("out_dtype", "a_layout", "b_layout", "kernel", "timed", "status"),
    *("pattern", "l2_pattern", "direction", "subsumption", "fold_waits", "one_way"),
)
_COUNTS = (
    *("m", "n", "k", "bytes", "rows", "cols", "tile_m", "tile_n", "tile_k"),
    *("l2_m", "l2_n", "l2_k", "depth_ab", "depth_c", "kernel_repeats"),
)
_AMOUNTS = ("clock_mhz", "kernel_macs_per_cycle", "latency_us")
_COLUMNS = {name.replace("_", ""): name for name in (*_WORDS, *_COUNTS, *_AMOUNTS)}
# As mlir-aie's sweeps name them. Beside M, K and N, their m, k and n are the tile.
_COLUMNS |= {"dtypein": "in_dtype", "dtypeout": "out_dtype", "naiecols": "cols"}
_SMALL_LETTERS = {axis: f"{axis} in lower case" for axis in "mnk"}
_ITERATION = re.compile(r"[iI]t\d+")  # a latency in us
_OF_A_SWEEP = {"toolchain": "mlir-aie", "design": "whole_array"}
_MOST_MIB = 8

_log = logging.getLogger(__name__)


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


def read_sheet(path: Path, **usual: str | None) -> list[Line]:
    """`usual` gives the words for cells that are empty."""
    with blame(path):
        delimiter, titles, rows = spreadsheet.read_sheet(read_bounded(path, _MOST_MIB), _HEADER)
        names, fillers = _names(titles), {name: word for name, word in usual.items() if word}
        fillers |= _OF_A_SWEEP if any(map(_ITERATION.fullmatch, titles)) else {}
        records = {
            number: fillers | known
            for number, cells in rows.items()
            if len(known := _known(cells, names)) > 1  # one cell is a caption or a footnote
        }
        if not records:
            raise InputError("there are no rows below the header")
        numbers = (cells[name] for cells in records.values() for name in cells.keys() - _WORDS)
        mark = decimal_mark(numbers, delimiter)
        return [_line(number, cells, mark) for number, cells in records.items()]


def _column(title: str) -> str | None:
    bare = re.sub(r"[\W_]", "", fold(title).casefold().replace("\N{GREEK SMALL LETTER MU}", "u"))
    if _ITERATION.fullmatch(bare):
        return bare if title.islower() else bare.capitalize()
    return _SMALL_LETTERS.get(title.strip()) or _COLUMNS.get(bare)


def _names(titles: Sequence[str]) -> dict[str, str]:
    """A small letter is the tile where its capital is there too, and else the shape."""
    names = {title: title for title in titles}
    for axis, small in _SMALL_LETTERS.items():
        if small in names:
            names[small] = f"tile_{axis}" if axis in titles else axis
            if names[small] == axis and "It1" in titles:  # and so its case is as it was written
                raise InputError(
                    f"in a sweep of mlir-aie, {axis} is the tile: "
                    f"give the shape in a column {axis.upper()}"
                )
            if names[small] in titles:
                raise InputError(f"the columns {axis} and {names[small]} both give the tile")
    return names


_HEADER = HeaderRule(
    _column,
    lambda names: (
        all(names & {*spellings} for spellings in _SMALL_LETTERS.items())
        or ("device" in names and bool({"bytes", "pattern"} & names))
    ),
    "the columns M, N and K, or for copies device and bytes, or for transfers device and pattern",
)


def _known(cells: Mapping[str, str], names: Mapping[str, str]) -> dict[str, str]:
    return {names[n]: cell for n, cell in cells.items() if n == "id" or cell.lower() not in BLANKS}


def _line(number: int, cells: Mapping[str, str], mark: str | None) -> Line:
    counts, amounts = {}, {}
    for name in (name for name in cells if name not in _WORDS):
        try:
            value = read_number(cells[name], mark)
            if not 0 <= value <= LARGEST_NUMBER:
                raise InputError(f"must be from 0 to {LARGEST_NUMBER:,}")
            if name in _COUNTS and not value.is_integer():
                raise InputError("is not a whole number")
            if name not in _COUNTS and value == 0:
                raise InputError("must be above 0, or left empty")
        except InputError as error:
            raise InputError(f"line {number}: {name} = '{cells[name]}' {error}") from None
        if name in _COUNTS:
            counts[name] = int(value)
        else:
            amounts[name] = value
    if iterations := [amounts.pop(name) for name in cells if _ITERATION.fullmatch(name)]:
        _require_tile_within_shape(number, counts)
        if cells.get("status", "").upper() == "FAIL":
            _log.warning("line %d has the status FAIL, so its times are not used", number)
        else:
            amounts.setdefault("latency_us", median(iterations))
    return Line(number, {name: cells[name] for name in _WORDS if name in cells}, counts, amounts)


def _require_tile_within_shape(number: int, counts: Mapping[str, int]) -> None:
    """mlir-aie pads nothing, so it cannot have timed such a row."""
    for axis in counts.keys() & _SMALL_LETTERS:
        if counts.get(f"tile_{axis}", 0) > counts[axis]:
            raise InputError(
                f"line {number}: its tile is larger than its shape. "
                "M, K and N are the shape, and m, k and n the tile"
            )
