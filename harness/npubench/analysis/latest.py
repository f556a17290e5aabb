"""What a run is judged against when nobody names a base."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from npubench.analysis.lookup import Selection, Selector, UnknownNameError, find_run
from npubench.analysis.sides import Side, newest, unreadable_since
from npubench.analysis.state import Outcome, RunState, judge
from npubench.status import Status
from npubench.store.folder import Stored
from npubench.store.tables import CASE, SERIES, read_stored
from npubench.text import counted

PREVIOUS = "previous"

# Each of these groups of columns gets a number, which makes a long history quick to search.
_IDENTITIES = {
    "case": CASE,
    "series": SERIES,
    "version": ["compiler", "commit"],
    "binary": [*CASE, "binary_hash"],
    "setting": ["compiler", "device", "conditions"],
}
_DECIDING = [
    *SERIES,
    "run_id",
    "commit",
    "binary_hash",
    "shard",
    "status",
    "latency_us",
    "cases_not_run",
]


def named_state(
    base: Selection,
    new: Selection,
    results: Path,
    gates: Collection[str] | None,
    across_machines: bool,
) -> RunState:
    """Of the two words that `npubench compare` takes."""
    select = Selector(results)
    try:
        old = select(base, is_base=True)
    except UnknownNameError:
        if base != PREVIOUS or not isinstance(new, str):
            raise
        stored = read_stored(results)
        run_id = None if new == "latest" else find_run(new, stored.rows, str(results))
        return latest_state(stored, run_id, gates, across_machines)
    return judge(old, select(new, is_base=False), select.history, gates, across_machines)


def latest_state(
    stored: Stored,
    run_id: str | None = None,
    gates: Collection[str] | None = None,
    across_machines: bool = False,
) -> RunState:
    """Of the last run, or as it was when `run_id` ended.

    It is judged against the version before it, so that running it again clears nothing, and also
    against the run before it, which may be of the same version. The worse answer holds.
    """
    history, unreadable = stored.rows, stored.unreadable
    if run_id is not None:
        history = history.loc[: history.index[history["run_id"] == run_id][-1]]
        end = history["timestamp"].max()
        unreadable = tuple(f for f in unreadable if not (f.started and f.started > end))
    keys = history[_DECIDING].assign(
        **{name: history.groupby(group, sort=False).ngroup() for name, group in _IDENTITIES.items()}
    )
    sweep = _last_sweep(keys)
    rest = keys.drop(sweep.index)
    is_same = _is_same_version(rest, sweep)
    candidates = [rest[~is_same], rest] if is_same.any() else [rest]
    bases = [history.loc[_base_among(earlier, sweep).index] for earlier in candidates]
    rows = history.loc[sweep.index]
    new = Side(_label(rows), rows, unreadable_since(rows, unreadable))
    sides = [
        Side(_label(base), base, unreadable_since(_last_run(base), unreadable))
        for base in bases
        if len(base)
    ]
    if not sides:
        # A file that cannot be read may be the base.
        return judge(None, Side(new.label, rows, unreadable), lambda: history, gates)
    states = [judge(base, new, lambda: history, gates, across_machines) for base in sides]
    seeing = [state for state in states if not state.is_blind or state.regressions] or states
    return max(seeing, key=lambda state: (list(Outcome).index(state.outcome), state.compared))


def _last_run(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["run_id"] == str(rows["run_id"].iloc[-1])]


def _last_sweep(history: pd.DataFrame) -> pd.DataFrame:
    """The last run, and the other runs of its commit that complete it."""
    runs = history["run_id"][_is_in(history, _last_run(history), "version")]
    return newest(history[history["run_id"].isin(runs.unique())], fill_gaps=False)


def _is_same_version(rows: pd.DataFrame, new: pd.DataFrame) -> pd.Series:
    """A user's binaries can change under one commit. The version then began with the change."""
    built = new[new["binary_hash"] != ""]
    is_rebuilt = (rows["binary_hash"] != "") & _is_in(rows, built, "case")
    is_rebuilt &= ~_is_in(rows, built, "binary")
    is_same_commit = _is_in(rows, new, "version")
    is_older = rows["run_id"].isin(rows["run_id"][is_rebuilt & is_same_commit].unique())
    return is_same_commit & ~is_older[::-1].cummax()[::-1]


def _base_among(earlier: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """The last sweep of these cases. Where it lacks a case or its latency, an older row serves."""
    is_case, is_series = _is_in(earlier, new, "case"), _is_in(earlier, new, "series")
    is_related = is_series if is_series.any() else is_case
    if (new["shard"] != "").any():  # a shard that has not run shares no case with the others
        is_related |= (earlier["shard"] != "") & _is_in(earlier, new, "setting")
    runs = earlier["run_id"][is_related].unique()
    sweep = newest(earlier[earlier["run_id"].isin(runs)], fill_gaps=True)
    is_due = is_case | (is_related & _is_of_silent_shard(earlier, new, sweep))
    lacking = earlier[is_due & ~_is_in(earlier, sweep, "case")]
    # Otherwise a case could come back from a failure at any speed.
    passing = new[new["status"] == Status.OK]
    timed = earlier[earlier["latency_us"].notna() & _is_in(earlier, passing, "series")]
    timed = timed[~_is_in(timed, sweep[sweep["latency_us"].notna()], "series")]
    rows = pd.concat([lacking, sweep, timed])
    return rows.drop_duplicates(SERIES, keep="last").sort_index()


def _is_of_silent_shard(earlier: pd.DataFrame, new: pd.DataFrame, base: pd.DataFrame) -> pd.Series:
    """The last run of each shard that neither side has, as when its runner stays down."""
    counts = tuple(f"/{shard.partition('/')[2]}" for shard in new["shard"].unique() if shard)
    heard = {*new["shard"].unique(), *base["shard"].unique()}
    silent = [s for s in earlier["shard"].unique() if s.endswith(counts) and s not in heard]
    rows = earlier[earlier["shard"].isin(silent)]
    return earlier["run_id"].isin(rows.drop_duplicates(["shard", "setting"], keep="last")["run_id"])


def _is_in(rows: pd.DataFrame, others: pd.DataFrame, identity: str) -> pd.Series:
    return rows[identity].isin(others[identity])


def _label(rows: pd.DataFrame) -> str:
    others = rows["run_id"].nunique() - 1
    more = f" and {counted(others, 'earlier run')}" if others else ""
    return f"run {rows['run_id'].iloc[-1]}{more}"
