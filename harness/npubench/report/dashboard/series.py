"""The history of every case, small enough to embed a year of it."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from npubench.analysis.changes import DEFAULT_METRICS, Change, in_commit_order
from npubench.analysis.lookup import short_commit
from npubench.analysis.steps import Values
from npubench.report.dashboard.variants import ShownCase, view
from npubench.store.tables import SERIES, title

_MOST_POINTS = 750_000  # about 8 MB. Beyond that each series loses its oldest
_DIGITS = 6


def as_data(
    history: pd.DataFrame, changes: Sequence[Change], cases: Sequence[ShownCase]
) -> dict[str, Any]:
    history = in_commit_order(history)
    run_numbers = history.groupby(["run_id", "commit"], sort=False).ngroup().to_numpy()
    runs = history.drop_duplicates(["run_id", "commit"])
    run_list = [
        {
            "id": run_id,
            "commit": short_commit(commit),
            "date": "" if pd.isna(t) else f"{t:%Y-%m-%d}",
        }
        for run_id, commit, t in zip(runs["run_id"], runs["commit"], runs["timestamp"], strict=True)
    ]
    groups = [np.asarray(rows) for rows in history.groupby(SERIES).indices.values()]
    kept = _MOST_POINTS // len(groups) if len(history) > _MOST_POINTS else len(history)
    columns = [*SERIES, "name", "workload", "latency_source"]
    lasts: list[Any] = history[columns].iloc[[rows[-1] for rows in groups]].to_dict("records")
    metrics = {metric: history[metric].to_numpy(float) for metric in DEFAULT_METRICS}
    variants = {case.row["case_id"]: case.variant for case in cases}
    series = [
        {
            **{column: last[column] for column in (*SERIES, "latency_source")},
            "workload": title(last),
            "variant": variants.get(last["case_id"], ""),
            "view": view(last),
            "runs": run_numbers[rows[-kept:]].tolist(),
            **{metric: _packed(values[rows[-kept:]]) for metric, values in metrics.items()},
        }
        for rows, last in zip(groups, lasts, strict=True)
    ]
    return {"runs": run_list, "series": series, "marks": _marks(changes)}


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


def _marks(changes: Sequence[Change]) -> list[dict[str, Any]]:
    """Of noisy series. The page itself sees where an exact one moves."""
    shown = ("case_id", "compiler", "conditions", "kind", "previous_run_id", "run_id")
    marks = (asdict(change) for change in changes if change.latency_source == "measured")
    return [{name: mark[name] for name in (*shown, "before", "after")} for mark in marks]
