"""The newest row of every case, among the other variants of its workload."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from npubench.analysis.changes import DEFAULT_METRICS
from npubench.analysis.effects import swept_keys
from npubench.analysis.ranking import Record
from npubench.matrix.keys import KEYS, as_text
from npubench.report.dashboard.roofline import intensity
from npubench.store.row import SCHEMA
from npubench.store.tables import SERIES, is_unchecked, title

Identity = tuple[str, ...]  # the values of SERIES

UNCHECKED = "unchecked"  # shown in place of `ok`

_CURRENT = pd.Timedelta(days=30)  # a case not run for this long appears in the history alone
_SHOWN = (
    *(*SERIES, "latency_source", "status", "detail", "core_check"),
    *("command", "run_id", "predicted_us", "gops", "binary_hash", *DEFAULT_METRICS),
)


@dataclass(frozen=True)
class ShownCase:
    """`varied` has the keys in which it differs from other variants of its workload."""

    row: Record
    varied: dict[str, str]

    @property
    def identity(self) -> Identity:
        return identity(self.row)

    def as_data(self) -> dict[str, Any]:
        row = self.row
        return {
            **{column: row.get(column) for column in _SHOWN},
            "status": row["shown_status"],
            "is_current": row["is_current"],
            "workload": title(row),
            "variant": " ".join(f"{key}={value}" for key, value in self.varied.items()),
            "varied": self.varied,
            "keys": {key: as_text(row[key]) for key in KEYS if row[key] not in (None, "")},
            "view": view(row),
            "intensity": intensity(row),
        }


class Catalogue:
    """The page refers to a case by its place in `cases`.

    `rulings` are cells that replace those of a case's newest row.
    """

    def __init__(self, history: pd.DataFrame, rulings: Mapping[Identity, Record]) -> None:
        groups: dict[tuple[bool, str, str], list[Record]] = defaultdict(list)
        for row in _records(newest_rows(history)):
            row.update(rulings.get(identity(row), {}))
            groups[not row["is_current"], title(row), view(row)].append(row)
        workloads = [list(_cases(rows)) for _, rows in sorted(groups.items())]
        self.cases = [case for cases in workloads for case in cases]
        # The variants of one workload share a view, so their latencies can be compared.
        self.workloads = [cases for cases in workloads if cases[0].row["is_current"]]
        self._numbers = {case.identity: number for number, case in enumerate(self.cases)}
        by_time = sorted(self.cases, key=lambda case: case.row["place"])
        self._newest = {case.identity[:-1]: self._numbers[case.identity] for case in by_time}

    def number_of(self, row: Record) -> int:
        """A count has no conditions. It is shown with the case's newest row under any."""
        key = identity(row)
        return self._numbers.get(key, self._newest[key[:-1]])


def identity(row: Record) -> Identity:
    return tuple(row[column] for column in SERIES)


def view(row: Record) -> str:
    """The rows that one chart may show together."""
    return " · ".join(filter(None, (row["device"], row["compiler"], row["conditions"])))


def shown_statuses(rows: pd.DataFrame) -> pd.Series:
    return rows["status"].mask(is_unchecked(rows), UNCHECKED)


def newest_rows(history: pd.DataFrame) -> pd.DataFrame:
    newest = history.drop_duplicates(SERIES, keep="last")
    newest = newest.reindex(columns=newest.columns.union(SCHEMA.names, sort=False))
    times = pd.to_datetime(newest["timestamp"], utc=True)
    return newest.assign(
        is_current=~(times.max() - times > _CURRENT),  # so imported rows, which have no date, stay
        shown_status=shown_statuses(newest),
        place=range(len(newest)),
    )


def _records(newest: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for record in newest.astype(object).to_dict("records"):
        row = {str(column): plain(cell) for column, cell in record.items()}
        samples = record["samples_us"]
        has_samples = isinstance(samples, np.ndarray) and len(samples) > 0
        yield row | {"samples_us": samples.tolist() if has_samples else [row["latency_us"]]}


def plain(cell: object) -> object:
    """JSON has neither NaN nor infinity."""
    is_null = (
        cell is pd.NA or cell is pd.NaT or (isinstance(cell, float) and not math.isfinite(cell))
    )
    return None if is_null else cell


def _cases(rows: Sequence[Record]) -> Iterator[ShownCase]:
    swept = swept_keys(rows)
    for row in rows:
        keys = {key: as_text(row[key]) for key in swept if row[key] is not None}
        yield ShownCase(row, keys)
