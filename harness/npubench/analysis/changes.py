"""What moved in the history, and when."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from npubench.analysis.steps import Values, find_drifts, find_steps
from npubench.store.tables import MODEL, RUNTIME, SERIES, is_bfp16, name_of

LATENCY = "latency_us"
DEFAULT_METRICS = (LATENCY, "instructions", "control_words")
ROUNDING = 1e-9  # a table that went through JSON may keep only ten digits

_LEVEL_RUNS = 5  # before and after are medians of at most this many


@dataclass(frozen=True)
class Change:
    """It happened after `previous_commit`, and no later than `commit`."""

    name: str
    case_id: str
    compiler: str
    device: str
    metric: str
    latency_source: str
    conditions: str
    kind: str
    previous_commit: str
    commit: str
    previous_run_id: str
    run_id: str
    before: float
    after: float
    effect: float | None
    note: str
    as_bfp16: bool


@dataclass(frozen=True)
class _Found:
    """`previous` and `first` are positions in the history."""

    kind: str
    previous: int
    first: int
    before: float
    after: float


def in_commit_order(history: pd.DataFrame) -> pd.DataFrame:
    """A later run of an old commit, as in a bisection, moves back beside that commit's first."""
    position = pd.Series(np.arange(len(history)), history.index)
    groups = [history[column] for column in ("case_id", "compiler", "device", "commit")]
    first = position.groupby(groups).transform("min").where(history["commit"] != "", position)
    return history.iloc[np.argsort(first.to_numpy(), kind="stable")].reset_index(drop=True)


def undated_commit_places(rows: pd.DataFrame) -> dict[str, int]:
    """Imported histories come a device at a time. The commits that they share interleave them."""
    order: list[str] = []
    for _, of_device in rows[rows["timestamp"].isna()].groupby("device", sort=False):
        known, waiting, end = set(order), list[str](), len(order)
        for commit in of_device["commit"].unique():
            if commit in known:
                place = order.index(commit)
                order[place:place] = waiting
                end, waiting = place + len(waiting) + 1, []
            else:
                waiting.append(commit)
        order[end:end] = waiting
    return {commit: place for place, commit in enumerate(order)}


def find_changes(history: pd.DataFrame, metrics: Sequence[str] = DEFAULT_METRICS) -> list[Change]:
    """Oldest first."""
    places = undated_commit_places(history)
    history = in_commit_order(history)
    found = sorted(
        ((change, metric) for metric in metrics for change in _in_metric(history, metric)),
        key=lambda pair: pair[0].first,
    )
    positions = sorted({at for change, _ in found for at in (change.previous, change.first)})
    columns = [*SERIES, *RUNTIME, "name", "workload", "latency_source", "commit", "run_id"]
    rows = history.iloc[positions].filter([*columns, "binary_hash", "kernel"]).to_dict("index")
    changes = (_describe(c, metric, rows[c.previous], rows[c.first]) for c, metric in found)
    return sorted(changes, key=lambda change: places.get(change.commit, len(places)))


def changes_table(changes: Sequence[Change]) -> pa.Table:
    others = dict.fromkeys(("before", "after", "effect"), pa.float64()) | {"as_bfp16": pa.bool_()}
    types = {name: others.get(name, pa.string()) for name in Change.__annotations__}
    return pa.Table.from_pylist([asdict(change) for change in changes], pa.schema(types))


def _in_metric(history: pd.DataFrame, metric: str) -> Iterator[_Found]:
    values = history[metric].to_numpy(float)
    modelled = (history["latency_source"] == MODEL).to_numpy(bool)
    conditions = history.groupby("conditions").ngroup().to_numpy()
    for case in history.groupby(["case_id", "compiler", "device"]).indices.values():
        rows = np.asarray(case)[np.isfinite(values[case])]
        if metric != LATENCY:  # counts are the same on every machine
            yield from _exact(values, rows)
            continue
        noisy: list[_Found] = []
        for condition in np.unique(conditions[rows]):
            series = rows[conditions[rows] == condition]
            if modelled[series[0]]:
                yield from _exact(values, series)
            else:
                noisy += _noisy(values, series)
        yield from (change for change in noisy if not any(_pins(o, change) for o in noisy))


def _exact(values: Values, rows: NDArray[np.intp]) -> Iterator[_Found]:
    moved = ~np.isclose(values[rows[1:]], values[rows[:-1]], rtol=ROUNDING, atol=0)
    for previous, first in zip(rows[:-1][moved].tolist(), rows[1:][moved].tolist(), strict=True):
        yield _Found("step", previous, first, values[previous], values[first])


def _noisy(values: Values, rows: NDArray[np.intp]) -> Iterator[_Found]:
    series = values[rows]
    steps = find_steps(np.log(series))
    edges = [0, *steps, len(series)]
    for start, step, end in zip(edges, steps, edges[2:], strict=False):
        before, after = series[start:step][-_LEVEL_RUNS:], series[step:end][:_LEVEL_RUNS]
        levels = float(np.median(before)), float(np.median(after))
        yield _Found("step", int(rows[step - 1]), int(rows[step]), *levels)
    for drift in find_drifts(np.log(series), steps):
        ends = int(rows[drift.first]), int(rows[drift.last])
        yield _Found("drift", *ends, np.exp(drift.before), np.exp(drift.after))


def _pins(narrow: _Found, wide: _Found) -> bool:
    """Whether another machine saw this same step, and within fewer commits."""
    sizes = np.log(narrow.after / narrow.before), np.log(wide.after / wide.before)
    inside = wide.previous < narrow.previous and narrow.first < wide.first
    return bool(inside and narrow.kind == "step" and 0.5 < sizes[0] / (sizes[1] or np.inf) < 2)


def _describe(found: _Found, metric: str, previous: Any, first: Any) -> Change:
    notes = []
    if first["commit"] and first["commit"] == previous["commit"]:
        notes.append("same commit")
    if metric == LATENCY:
        if first["binary_hash"] and first["binary_hash"] == previous["binary_hash"]:
            notes.append("identical binary")
        notes += [
            f"{column} {previous[column] or '?'} -> {first[column] or '?'}"
            for column in RUNTIME
            if previous[column] != first[column]
        ]
    return Change(
        name=name_of(first),
        case_id=first["case_id"],
        compiler=first["compiler"],
        device=first["device"],
        metric=metric,
        latency_source=first["latency_source"] if metric == LATENCY else "",
        conditions=first["conditions"] if metric == LATENCY else "",
        kind=found.kind,
        previous_commit=previous["commit"],
        commit=first["commit"],
        previous_run_id=previous["run_id"],
        run_id=first["run_id"],
        before=float(found.before),
        after=float(found.after),
        effect=float(found.after / found.before - 1) if found.before else None,
        note="; ".join(notes),
        as_bfp16=is_bfp16(first),
    )
