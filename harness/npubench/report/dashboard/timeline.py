"""All runs in order of time, whichever device they ran on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from npubench.analysis.changes import undated_commit_places
from npubench.analysis.lookup import short_commit

RUN = ["run_id", "commit"]  # a run of two compilers has a commit for each


@dataclass(frozen=True)
class Run:
    id: str
    commit: str
    short_commit: str
    time: str


def runs_in_order(history: pd.DataFrame) -> list[Run]:
    """Oldest first. Runs without a date come before all others."""
    runs = history.drop_duplicates(RUN, keep="last")
    is_dated = runs["timestamp"].notna()
    undated = runs[~is_dated]
    places = undated["commit"].map(undated_commit_places(runs)).to_numpy(float)
    ordered = pd.concat([undated.iloc[np.argsort(places, kind="stable")], runs[is_dated]])
    return [
        Run(run_id, commit, short_commit(commit), "" if pd.isna(time) else f"{time:%Y-%m-%d %H:%M}")
        for run_id, commit, time in ordered[[*RUN, "timestamp"]].itertuples(index=False)
    ]
