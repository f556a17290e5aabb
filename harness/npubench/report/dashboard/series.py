"""The history of every case, small enough to embed a year of it."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from npubench.analysis.changes import DEFAULT_METRICS, Change, find_changes, in_commit_order
from npubench.analysis.steps import Values
from npubench.report.dashboard.cases import Catalogue, shown_statuses
from npubench.report.dashboard.timeline import RUN, Run, runs_in_order
from npubench.report.findings import commit_range
from npubench.store.tables import MEASURED, SERIES

_MOST_POINTS = 750_000  # about 8 MB. Beyond that each series loses its oldest
_MOST_EXACT_CHANGES = 10_000
_DIGITS = 6
_LONGEST_DETAIL = 160


def as_data(history: pd.DataFrame, catalogue: Catalogue) -> dict[str, Any]:
    runs = runs_in_order(history)
    history = in_commit_order(history)
    known_runs = pd.MultiIndex.from_tuples([(run.id, run.commit) for run in runs])
    run_numbers = known_runs.get_indexer(pd.MultiIndex.from_frame(history[RUN]))
    outcome_numbers, outcomes = _outcomes(history)
    columns = {metric: history[metric].to_numpy(float) for metric in DEFAULT_METRICS}
    columns["outcome"] = outcome_numbers
    rows_of = history.groupby(SERIES).indices
    kept = _MOST_POINTS // len(rows_of) if len(history) > _MOST_POINTS else len(history)
    series = []
    for number, case in enumerate(catalogue.cases):
        rows = np.asarray(rows_of[case.identity])[-kept:]
        past = {name: _packed(values[rows]) for name, values in columns.items()}
        series.append(
            {
                **case.as_data(),
                "number": number,
                "run": known_runs.get_loc((case.row["run_id"], case.row["commit"])),
                "past": {"runs": run_numbers[rows].tolist(), **past},
            }
        )
    return {
        "runs": [asdict(run) for run in runs],
        "outcomes": outcomes,
        "series": series,
        **_changes(find_changes(history), runs, catalogue),
    }


def _outcomes(history: pd.DataFrame) -> tuple[Values, list[Any]]:
    """Few rows end differently, so each row has only a number into the list of endings."""
    first_lines = history["detail"].str.replace(r"(?s)\n.*", "", regex=True)
    endings = history.reindex(columns=["core_check"]).astype("string").fillna("")
    endings["status"] = shown_statuses(history)
    endings["detail"] = first_lines.str.slice(0, _LONGEST_DETAIL)
    numbers = endings.groupby(list(endings.columns), sort=False).ngroup()
    return np.asarray(numbers, float), endings.drop_duplicates().to_dict("records")


def _packed(values: Values) -> list[float | list[float | None] | None]:
    """A stretch of equal values is [value, length], since counts seldom move."""
    values = np.nan_to_num(values, nan=-1, posinf=-1)
    starts = np.flatnonzero(np.diff(values, prepend=-2))
    lengths = np.diff(starts, append=len(values)).tolist()
    cells = map(_short, values[starts].tolist())
    return [cell if n == 1 else [cell, n] for cell, n in zip(cells, lengths, strict=True)]


def _short(value: float) -> float | None:
    if value < 0:
        return None
    return int(value) if value.is_integer() else float(f"{value:.{_DIGITS}g}")


def _changes(
    changes: Sequence[Change], runs: Sequence[Run], catalogue: Catalogue
) -> dict[str, Any]:
    """Newest first. Every measured one stays, since a case's chart takes its marks from them."""
    places = {(run.id, run.commit): place for place, run in enumerate(runs)}
    changes = sorted(changes, key=lambda change: -places[change.run_id, change.commit])
    kept = [
        change
        for index, change in enumerate(changes)
        if index < _MOST_EXACT_CHANGES or change.latency_source == MEASURED
    ]
    shown = ("metric", "latency_source", "kind", "previous_run_id", "run_id", "note")
    records = [
        {
            **{name: getattr(change, name) for name in (*shown, "before", "after", "effect")},
            "series": catalogue.number_of(vars(change)),
            "commits": commit_range(change),
            "order": (place := places[change.run_id, change.commit]),
            "time": runs[place].time,
        }
        for change in kept
    ]
    return {"changes": records, "changes_left_out": len(changes) - len(kept)}
