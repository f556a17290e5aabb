"""What each swept key does, across workloads."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from statistics import geometric_mean
from typing import NamedTuple

import pandas as pd

from npubench.analysis.ranking import Record, operation_title, records, varied_keys
from npubench.matrix.keys import KEYS, as_text
from npubench.status import Status
from npubench.store.row import SCHEMA
from npubench.store.tables import SERIES, complete, is_bfp16


class Change(NamedTuple):
    key: str
    before: str
    after: str


class Pair(NamedTuple):
    """Two variants of a workload that differ in one key alone."""

    change: Change
    before: Record
    after: Record

    @property
    def is_block_float(self) -> bool:
        return is_bfp16(self.before) or is_bfp16(self.after)

    def ratio(self, metric: str) -> float | None:
        rows = self.before, self.after
        if all(row["status"] == Status.OK and row[metric] for row in rows):
            return float(self.after[metric] / self.before[metric])
        return None


@dataclass(frozen=True)
class Effect:
    """Its fields are the columns of docs/effects.md."""

    device: str
    compiler: str
    conditions: str
    metric: str
    key: str
    before: str
    after: str
    geometric_mean: float | None
    lowest: float | None
    highest: float | None
    gains_most: str | None
    loses_most: str | None
    workloads: int
    as_bfp16: int
    pairs: int
    breaks: int
    mends: int


def effects(rows: pd.DataFrame, metric: str = "latency_us") -> pd.DataFrame:
    """One row for each change of a key, within each device, compiler and set of conditions."""
    rows = complete(rows.reindex(columns=rows.columns.union(SCHEMA.names, sort=False)))
    rows[metric] = rows.groupby(SERIES)[metric].transform("median")  # of a case's repeats
    variants = defaultdict(list)
    for row in records(rows.drop_duplicates(SERIES, keep="last")):
        view = row["device"], row["compiler"], row["conditions"]
        variants[view, operation_title(row)].append(row)
    changes: dict[tuple[tuple[str, str, str], Change], dict[str, list[Pair]]] = defaultdict(dict)
    for (view, workload), own in variants.items():
        for pair in neighbours(own):
            changes[view, pair.change].setdefault(workload, []).append(pair)
    found = [_effect(view, change, pairs, metric) for (view, change), pairs in changes.items()]
    found.sort(key=lambda e: (e.device, e.compiler, e.conditions, [*KEYS].index(e.key)))
    return pd.DataFrame(map(vars, found), columns=[field.name for field in fields(Effect)])


def _effect(
    view: tuple[str, str, str], change: Change, by_workload: Mapping[str, list[Pair]], metric: str
) -> Effect:
    """Each workload counts once, however many other keys are swept for it."""
    ratios = {
        workload: [ratio for pair in pairs if (ratio := pair.ratio(metric))]
        for workload, pairs in by_workload.items()
    }
    means = {workload: geometric_mean(found) for workload, found in ratios.items() if found}
    gains = [workload for workload, mean in means.items() if round(mean, 9) < 1]
    losses = [workload for workload, mean in means.items() if round(mean, 9) > 1]
    are_ok = [
        (pair.before["status"] == Status.OK, pair.after["status"] == Status.OK)
        for pairs in by_workload.values()
        for pair in pairs
    ]
    return Effect(
        *view,
        metric,
        *change,
        geometric_mean=geometric_mean(means.values()) if means else None,
        lowest=min(means.values(), default=None),
        highest=max(means.values(), default=None),
        gains_most=min(gains, key=means.__getitem__, default=None),
        loses_most=max(losses, key=means.__getitem__, default=None),
        workloads=len(means),
        as_bfp16=sum(
            any(pair.is_block_float for pair in pairs if pair.ratio(metric))
            for pairs in by_workload.values()
        ),
        pairs=sum(map(len, ratios.values())),
        breaks=are_ok.count((True, False)),
        mends=are_ok.count((False, True)),
    )


def swept_keys(variants: Sequence[Record]) -> list[str]:
    """A default that merely follows from another key would hide which variants are neighbours."""
    varied = list(varied_keys(variants))
    commands = [row["command"] or "" for row in variants]
    asked = [key for key in varied if any(re.search(f"--set '?{key}=", c) for c in commands)]
    return asked or varied


def neighbours(variants: Sequence[Record]) -> Iterator[Pair]:
    """Each value of a key against its first, with all other keys equal."""
    swept = swept_keys(variants)
    for key in swept:
        lines: dict[tuple[object, ...], dict[str, Record]] = defaultdict(dict)
        for row in (row for row in variants if row[key] is not None):
            lines[tuple(row[other] for other in swept if other != key)][as_text(row[key])] = row
        for rows in lines.values():
            first, *others = sorted(rows, key=lambda value: _place(key, value))
            yield from (Pair(Change(key, first, v), rows[first], rows[v]) for v in others)


def _place(key: str, value: str) -> tuple[bool, str]:
    """A switch starts from off, another key from its default, and else from its lowest value."""
    is_start = value in ("false", "row") or (value != "true" and value == str(KEYS[key].default))
    return not is_start, re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), value)
