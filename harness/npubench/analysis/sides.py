"""One side of a comparison, and which rows of several runs make one."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from npubench.store.damage import IMPORTED, Unreadable
from npubench.store.tables import SERIES

_SHARDS_APART = pd.Timedelta(days=1)  # how much earlier another shard of a sweep may have begun


@dataclass(frozen=True, eq=False)
class Side:
    """Several rows of a case are repeats of one commit.

    `unreadable` may hold more of its rows, or newer ones. `absent` are columns left out of a table.
    """

    label: str
    rows: pd.DataFrame
    unreadable: tuple[Unreadable, ...] = ()
    absent: frozenset[str] = frozenset()
    is_table: bool = False

    @property
    def runs(self) -> tuple[str, ...]:
        return self._newest_last("run_id")

    @property
    def commits(self) -> tuple[str, ...]:
        return self._newest_last("commit")

    @property
    def time(self) -> pd.Timestamp | None:
        time = self.rows["timestamp"].max()
        return None if pd.isna(time) else time

    @property
    def not_run(self) -> int:
        """A run that was cut short stops counting once later runs have repeated all of it."""
        rows = self.rows[[*SERIES, "run_id", "cases_not_run"]]
        current = rows.drop_duplicates(SERIES, keep="last")
        return int(current.drop_duplicates("run_id")["cases_not_run"].sum())

    def _newest_last(self, column: str) -> tuple[str, ...]:
        return tuple(filter(None, self.rows[column].drop_duplicates(keep="last")))


def newest(rows: pd.DataFrame, *, fill_gaps: bool) -> pd.DataFrame:
    """Each case's last row at its compiler's last commit, so that the shards of a sweep unite.

    Without `fill_gaps`, a run that is not known to be whole hides each earlier run of its cases.
    """
    current = rows[rows["commit"] == rows.groupby("compiler")["commit"].transform("last")]
    if not fill_gaps:
        current = current[~current["run_id"].isin(_hidden_runs(current))]
    return current.drop_duplicates(SERIES, keep="last")


def unreadable_since(rows: pd.DataFrame, files: Iterable[Unreadable]) -> tuple[Unreadable, ...]:
    """Those that may hold a part of these rows' runs, or a later run."""
    start = pd.to_datetime(rows["timestamp"], utc=True).min()
    if (rows["shard"] != "").any():
        start -= _SHARDS_APART

    def may_be_later(file: Unreadable) -> bool:
        if pd.isna(start):
            return True
        return file.started >= start if file.started else not file.run_id.startswith(IMPORTED)

    runs = set(rows["run_id"])
    return tuple(file for file in files if file.run_id in runs or may_be_later(file))


def _hidden_runs(rows: pd.DataFrame) -> list[str]:
    cases = rows.groupby(SERIES).ngroup().to_numpy()
    is_whole = (rows["cases_not_run"] == 0).to_numpy()
    places = rows.groupby("run_id").indices
    hidden: list[str] = []
    seen: set[int] = set()
    in_doubt: set[int] = set()
    for run_id in reversed(rows["run_id"].drop_duplicates(keep="last").tolist()):
        held = set(cases[places[run_id]].tolist())
        if held & in_doubt:
            hidden.append(run_id)
            continue
        if not is_whole[places[run_id][0]]:
            in_doubt |= held - seen
        seen |= held
    return hidden
