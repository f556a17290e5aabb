"""All runs in order of time, whichever device they ran on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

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
    places = undated["commit"].map(_commit_places(undated)).to_numpy(float)
    ordered = pd.concat([undated.iloc[np.argsort(places, kind="stable")], runs[is_dated]])
    return [
        Run(run_id, commit, short_commit(commit), "" if pd.isna(time) else f"{time:%Y-%m-%d %H:%M}")
        for run_id, commit, time in ordered[[*RUN, "timestamp"]].itertuples(index=False)
    ]


def _commit_places(runs: pd.DataFrame) -> dict[str, int]:
    """Imported histories come a device at a time. The commits that they share interleave them."""
    order: list[str] = []
    for _, of_device in runs.groupby("device", sort=False):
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
