"""From a word on the command line to the rows that it names."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from npubench.errors import InputError
from npubench.store.exclusions import excluded_runs
from npubench.store.folder import load, oldest_first
from npubench.store.tables import complete, read_history, read_table

# What makes two rows repeats of each other.
SERIES = ["case_id", "compiler", "device", "conditions"]

_TABLE_ENDINGS = (".parquet", ".csv", ".json")
_LATEST = re.compile(r"latest(?:~(\d{1,9}))?")
_MOST_NAMED = 5


@dataclass(frozen=True)
class Selection:
    """`history` is where `rows` came from. Several rows of a case are repeats of one commit."""

    label: str
    rows: pd.DataFrame
    history: pd.DataFrame


class Selector:
    def __init__(self, results: Path) -> None:
        self._results = results

    @cached_property
    def history(self) -> pd.DataFrame:
        """Empty without a folder, which two tables do not need."""
        return complete(load(self._results) if self._results.exists() else pd.DataFrame())

    def __call__(self, word: str) -> Selection:
        path = Path(word)
        if path.suffix.lower() in _TABLE_ENDINGS and not path.is_dir():
            return _newest(word, read_table(path))
        # A folder comes last, since a compiler's label is often the name of its folder too.
        if word and (selection := self._stored(word)):
            return selection
        if word and path.is_dir():
            return _newest(word, read_history(path))
        if word and any(run.startswith(word) for run in excluded_runs(self._results)):
            raise InputError(f"run {word} is excluded. To use it: npubench exclude --undo {word}")
        raise InputError(
            f"{word!r} is no table, no folder, and no run, commit or compiler in {self._results}"
        )

    def history_of(self, *selections: Selection) -> pd.DataFrame:
        """The store, and the earlier runs that the selected tables and folders hold."""
        others = [s.history.drop(s.rows.index) for s in selections if s.history is not self.history]
        if not any(map(len, others)):
            return self.history
        rows = pd.concat([part for part in (self.history, *others) if len(part)], ignore_index=True)
        rows["timestamp"] = pd.to_datetime(rows["timestamp"], utc=True)
        return oldest_first(rows.drop_duplicates([*SERIES, "run_id", "latency_us"]))

    def _stored(self, word: str) -> Selection | None:
        history = self.history
        if _LATEST.fullmatch(word) or (history["run_id"] == word).any():
            return self._run(find_run(word, history, str(self._results)))
        if len(rows := history[history["compiler"] == word]):
            run_id = rows["run_id"].iloc[-1]
            return Selection(f"{word} in run {run_id}", rows[rows["run_id"] == run_id], history)
        commits = _starting_with(word, history["commit"])
        runs = [] if word in commits else _starting_with(word, history["run_id"])
        _refuse_several(word, [*runs, *commits])
        if commits:
            rows = history[history["commit"] == commits[0]]
            return Selection(f"commit {short_commit(commits[0])}", rows, history)
        return self._run(runs[0]) if runs else None

    def _run(self, run_id: str) -> Selection:
        rows = self.history[self.history["run_id"] == run_id]
        return Selection(f"run {run_id}", rows, self.history)


def find_run(word: str, history: pd.DataFrame, place: str) -> str:
    """The id for `latest`, `latest~N`, an id, or the start of one."""
    runs = history["run_id"].drop_duplicates(keep="last")
    if latest := _LATEST.fullmatch(word):
        back = int(latest[1] or 0)
        if back >= len(runs):
            raise InputError(f"there is no {word} in {place}: the number of runs is {len(runs)}")
        return str(runs.iloc[-1 - back])
    found = _starting_with(word, runs) if word else []
    if not found:
        raise InputError(f"there is no run {word!r} in {place}")
    _refuse_several(word, found)
    return found[0]


def short_commit(commit: str) -> str:
    return re.sub(r"^([0-9a-f]{12})[0-9a-f]{8,}", r"\1", commit)


def _starting_with(word: str, column: pd.Series) -> list[str]:
    values = column.dropna().unique().tolist()
    return [word] if word in values else [value for value in values if value.startswith(word)]


def _refuse_several(word: str, found: list[str]) -> None:
    if len(found) > 1:
        more = ", ..." * (len(found) > _MOST_NAMED)
        raise InputError(f"{word} is ambiguous: {', '.join(found[:_MOST_NAMED])}{more}")


def _newest(label: str, rows: pd.DataFrame) -> Selection:
    """Each case's last row at its compiler's last commit, so that the shards of a sweep unite."""
    current = rows[rows["commit"] == rows.groupby("compiler")["commit"].transform("last")]
    return Selection(label, current.drop_duplicates(SERIES, keep="last"), rows)
