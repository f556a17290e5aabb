"""Ranks the variants of one workload on one device."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

import pandas as pd

from npubench.matrix.keys import VARIANT_KEYS, as_text
from npubench.median import median_interval
from npubench.status import Status
from npubench.workloads.matmul import spell_layouts

Record = Mapping[str, Any]  # a result row, with None for null
KeyValues = tuple[str, ...]  # for each varied key: a value, several joined by "|", or ANY

ANY = "any"

_RATES = ("gops", "gb_per_s", "share_of_roof")


@dataclass(frozen=True)
class Entry:
    """Variants whose bytes and launch are the same. Entries that are tied share a rank."""

    rank: int
    rows: Sequence[Record]

    @cached_property
    def figures(self) -> Record:
        return _pooled(self.rows)

    @property
    def is_default(self) -> bool:
        return any(row["is_default"] for row in self.rows)


def records(frame: pd.DataFrame) -> list[Record]:
    names, cells = [*map(str, frame.columns)], frame.to_numpy(object, copy=True)
    cells[pd.isna(cells)] = None
    return [dict(zip(names, row, strict=True)) for row in cells.tolist()]


def operation_title(row: Record) -> str:
    """What all variants and all layouts of one operation have in common."""
    layouts = spell_layouts(row["a_layout"] == "col", row["b_layout"] == "col")
    return str(row["workload"] or row["name"] or row["case_id"]).replace(layouts, "")


def tie_margin(row: Record) -> float:
    """The model's error for a ratio. Rows of the first release have only that for a latency."""
    return float(row["model_error"] or 0 if row["ratio_error"] is None else row["ratio_error"])


def is_tie(row: Record, reference: Record) -> bool:
    """Whether the model is too coarse, or the samples too noisy, to tell the two apart."""
    if reference["latency_source"] == "measured":
        lows, highs = zip(
            *(median_interval(r["samples_us"]) for r in (row, reference)), strict=True
        )
        return bool(max(lows) <= min(highs))
    margin = tie_margin(reference) * reference["latency_us"]
    return bool(abs(row["latency_us"] - reference["latency_us"]) <= margin)


def rank(rows: Iterable[Record]) -> list[Entry]:
    """The `ok` rows of one latency source, fastest first.

    A rank is shared by all that tie with its fastest entry.
    """
    by_launch = defaultdict(list)
    for row in rows:
        if row["status"] == Status.OK:
            by_launch[launch_of(row)].append(row)
    entries: list[Entry] = []
    leader = None
    for twins in sorted(by_launch.values(), key=_merit):
        if leader is None or not is_tie(_pooled(twins), leader.figures):
            leader = Entry(len(entries) + 1, twins)
        entries.append(Entry(leader.rank, twins))
    return entries


def launch_of(row: Record) -> object:
    """Equal for rows of one workload that were launched alike."""
    if row.get("launch_hash"):
        return row["launch_hash"]
    # Older rows lack that column. How a prebuilt binary was launched depended on its keys.
    return row["binary_hash"], row["case_id"] if row["compiler"] == "prebuilt" else None


def _merit(twins: Sequence[Record]) -> tuple[float, int]:
    return _pooled(twins)["latency_us"], twins[0]["control_words"]


def _pooled(twins: Sequence[Record]) -> Record:
    """On an NPU, each variant with these bytes has samples of its own."""
    if twins[0]["latency_source"] != "measured":
        return twins[0]
    samples = [sample for row in twins for sample in row["samples_us"]]
    first, latency = twins[0], median(samples)
    rates = {
        name: first[name] * first["latency_us"] / latency for name in _RATES if first.get(name)
    }
    return {**first, **rates, "samples_us": samples, "latency_us": latency}


def varied_keys(rows: Sequence[Record]) -> dict[str, list[str]]:
    """The keys in which the rows differ, each with its values.

    A row that was never compiled has no value for what the compiler would have chosen.
    """
    values = {
        key: list(dict.fromkeys(as_text(row[key]) for row in rows if row.get(key) is not None))
        for key in VARIANT_KEYS
    }
    return {key: found for key, found in values.items() if len(found) > 1}


def patterns(rows: Iterable[Record], varied: Mapping[str, Sequence[str]]) -> list[KeyValues]:
    """Few lines that together cover exactly these rows."""
    boxes = [
        tuple(frozenset(["-" if row[key] is None else as_text(row[key])]) for key in varied)
        for row in rows
    ]
    for axis in range(len(varied)):
        merged: dict[tuple[frozenset[str], ...], set[str]] = defaultdict(set)
        for box in boxes:
            merged[box[:axis] + box[axis + 1 :]] |= box[axis]
        boxes = [(*rest[:axis], frozenset(found), *rest[axis:]) for rest, found in merged.items()]
    return list(dict.fromkeys(tuple(map(_spell, box, varied.values())) for box in boxes))


def _spell(found: frozenset[str], every: Sequence[str]) -> str:
    if found.issuperset(every):
        return ANY
    return "|".join(value or '""' for value in (*every, "-") if value in found)
