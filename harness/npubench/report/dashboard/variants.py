"""The newest rows as workloads and their variants, and what each key does to them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd

from npubench.analysis.changes import DEFAULT_METRICS
from npubench.analysis.ranking import Record, varied_keys
from npubench.matrix.keys import as_text
from npubench.report.dashboard.roofline import intensity
from npubench.status import Status
from npubench.store.row import SCHEMA
from npubench.store.tables import title

_SHOWN = (
    *("case_id", "compiler", "device", "conditions", "latency_source", "status", "detail"),
    *("command", "run_id", "predicted_us", "gops", "binary_hash", *DEFAULT_METRICS),
)


@dataclass(frozen=True)
class ShownCase:
    """`keys` are those in which it differs from other variants of its workload."""

    row: Record
    keys: dict[str, str]

    @property
    def variant(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.keys.items())

    def as_data(self) -> dict[str, Any]:
        return {
            **{column: self.row[column] for column in _SHOWN},
            "workload": title(self.row),
            "variant": self.variant,
            "keys": self.keys,
            "view": view(self.row),
            "intensity": intensity(self.row),
        }


@dataclass(frozen=True)
class ShownWorkload:
    """Its cases share a view, so their latencies can be compared."""

    cases: Sequence[ShownCase]


@dataclass(frozen=True)
class Effect:
    """Ratios between variants that differ in one key alone."""

    view: str
    metric: str
    change: str
    mean: float
    low: float
    high: float
    pairs: int


def view(row: Record) -> str:
    """The rows that one chart may show together."""
    return " · ".join(filter(None, (row["device"], row["compiler"], row["conditions"])))


def workloads(newest: pd.DataFrame) -> list[ShownWorkload]:
    newest = newest.reindex(columns=newest.columns.union(SCHEMA.names, sort=False))
    groups: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in newest.astype(object).to_dict("records"):
        row = {str(column): _plain(cell) for column, cell in record.items()}
        samples = record["samples_us"]
        has_samples = isinstance(samples, np.ndarray) and len(samples) > 0
        row["samples_us"] = samples.tolist() if has_samples else [row["latency_us"]]
        groups[title(row), view(row)].append(row)
    return [ShownWorkload(list(_cases(rows))) for _, rows in sorted(groups.items())]


def effects(workloads: Sequence[ShownWorkload]) -> list[Effect]:
    ratios = defaultdict(list)
    for workload in workloads:
        for change, start, end in _neighbours(workload.cases):
            for metric in DEFAULT_METRICS:
                if start[metric] and end[metric]:
                    ratios[view(start), metric, change].append(end[metric] / start[metric])
    return [
        Effect(*key, geometric_mean(found), min(found), max(found), len(found))
        for key, found in ratios.items()
    ]


def _plain(cell: object) -> object:
    """JSON has neither NaN nor infinity."""
    is_null = (
        cell is pd.NA or cell is pd.NaT or (isinstance(cell, float) and not math.isfinite(cell))
    )
    return None if is_null else cell


def _cases(rows: Sequence[Record]) -> Iterator[ShownCase]:
    varied = list(varied_keys(rows))
    # A default that merely follows from another key would hide which variants are neighbours.
    asked = [key for key in varied if any(f" {key}=" in (row["command"] or "") for row in rows)]
    for row in rows:
        keys = {key: as_text(row[key]) for key in asked or varied if row[key] is not None}
        yield ShownCase(row, keys)


def _neighbours(cases: Sequence[ShownCase]) -> Iterator[tuple[str, Record, Record]]:
    """Each value of a key against its lowest, with all other keys equal."""
    lines: dict[tuple[str, frozenset[tuple[str, str]]], dict[str, Record]] = defaultdict(dict)
    for case in cases:
        if case.row["status"] == Status.OK:
            for key, value in case.keys.items():
                lines[key, frozenset(case.keys.items() - {(key, value)})][value] = case.row
    for (key, _), rows in lines.items():
        first, *others = sorted(
            rows, key=lambda value: value.zfill(20) if value.isdigit() else value
        )
        yield from ((f"{key}: {first} → {value}", rows[first], rows[value]) for value in others)
