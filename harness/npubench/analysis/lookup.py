"""From a word on the command line to the rows that it names."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from npubench.analysis.mismatches import could_be_checked
from npubench.analysis.noise import HISTORY_RUNS
from npubench.analysis.sides import Side, newest, unreadable_since
from npubench.errors import InputError
from npubench.store.damage import is_run_id
from npubench.store.exclusions import excluded_runs
from npubench.store.folder import Stored, older_files, oldest_first, read_folder
from npubench.store.tables import MACHINE, RUNTIME, SERIES, complete, read_stored
from npubench.store.user_tables import READERS, read_frame, read_table

Selection = str | pd.DataFrame

_LATEST = re.compile(r"latest(?:~(\d{1,9}))?")
_MOST_NAMED = 5
_RECENT_RUNS = 200  # older ones are opened only if these do not have the answer
# What the noise of a case and its last check are learnt from.
_HISTORY_COLUMNS = (
    *("device", "backend", "latency_source", "timing_profile", *MACHINE, *RUNTIME),
    *("commit", "latency_us", "binary_hash", "checks", "detail"),
)


class UnknownNameError(InputError):
    pass


class Selector:
    """Of the store, it reads in full only the runs that are named."""

    def __init__(self, results: Path) -> None:
        self._results = results
        self._other_rows: list[pd.DataFrame] = []  # of the tables and folders that were named
        self._sides: list[Side] = []
        self._unopened = older_files(results, _RECENT_RUNS)
        self._known: Stored | None = None

    def __call__(self, word: Selection, *, is_base: bool) -> Side:
        self._sides.append(self._select(word, is_base))
        return self._sides[-1]

    def _select(self, word: Selection, is_base: bool) -> Side:
        if isinstance(word, pd.DataFrame):
            label = "the base table" if is_base else "the table"
            return replace(self._newest(label, read_frame(word, label), is_base), is_table=True)
        path = Path(word)
        if path.suffix.lower() in READERS and not path.is_dir():
            return replace(self._newest(word, read_table(path), is_base), is_table=True)
        # A folder comes last, since a compiler's label is often the name of its folder too.
        if word and (side := self._stored(word)):
            return side
        if word and path.is_dir():
            return self._newest(word, read_stored(path), is_base)
        if word and any(run.startswith(word) for run in excluded_runs(self._results)):
            raise InputError(f"run {word} is excluded. To use it: npubench exclude --undo {word}")
        raise UnknownNameError(
            f"{word!r} is no table, no folder, and no run, commit or compiler in {self._results}"
        )

    def history(self) -> pd.DataFrame:
        """The store, and the earlier runs that the selected tables and folders hold."""
        stored = complete(self._read(_HISTORY_COLUMNS, [*self._damaged, *self._unopened]).rows)
        if self._unopened and not self._is_enough(stored):
            stored = complete(self._read(_HISTORY_COLUMNS, self._damaged).rows)
        if not any(map(len, self._other_rows)):
            return stored
        parts = [part for part in (stored, *self._other_rows) if len(part)]
        rows = pd.concat(parts, ignore_index=True)
        rows["timestamp"] = pd.to_datetime(rows["timestamp"], utc=True)
        return oldest_first(rows.drop_duplicates([*SERIES, "run_id", "latency_us"]))

    def _is_enough(self, recent: pd.DataFrame) -> bool:
        """Whether older runs could tell nothing more of any case's noise or last check."""
        if any(could_be_checked(side.rows).any() or side.time is None for side in self._sides):
            return False
        start = min(side.rows["timestamp"].min() for side in self._sides)
        earlier = recent[recent["timestamp"] < start]
        base = self._sides[0].rows.dropna(subset="latency_us")
        runs = earlier.groupby(SERIES)["latency_us"].count()
        counts = runs.reindex(pd.MultiIndex.from_frame(base[SERIES]))
        return bool((counts >= HISTORY_RUNS).all())

    @property
    def _index(self) -> Stored:
        if self._known is None:
            self._known = self._read(["commit"], self._unopened, with_lost_runs=True)
        return self._known

    def _open_enough_for(self, word: str) -> None:
        """Any run may be of a commit, or have an id that starts with the word."""
        if not self._unopened:
            return
        if is_run_id(word) and (own := {path for path in self._unopened if word in str(path)}):
            self._unopened, self._known = [p for p in self._unopened if p not in own], None
        if latest := _LATEST.fullmatch(word):
            # Half of them are a margin for runs that overlap, or have names of their own.
            named = sum(map(is_run_id, self._index.rows["run_id"].unique()))
            is_found = int(latest[1] or 0) < min(named, _RECENT_RUNS) // 2
        else:
            is_found = is_run_id(word) and word in set(self._index.rows["run_id"])
        if not is_found:
            self._unopened, self._known = [], None

    @property
    def _damaged(self) -> list[Path]:
        """They have been named once, if the index was read."""
        runs_in = self._known.runs_in if self._known else {}
        return [path for path, runs in runs_in.items() if not runs]

    def _read(
        self, columns: Sequence[str] | None, skipping: Sequence[Path], with_lost_runs: bool = False
    ) -> Stored:
        """Empty without a folder, which two tables do not need."""
        if not self._results.exists():
            return Stored(complete(pd.DataFrame()))
        return read_folder(self._results, columns, skipping, with_lost_runs=with_lost_runs)

    def _newest(self, label: str, stored: Stored, is_base: bool) -> Side:
        rows = newest(stored.rows, fill_gaps=is_base)
        self._other_rows.append(stored.rows.drop(rows.index))
        return Side(label, rows, unreadable_since(rows, stored.unreadable), stored.absent)

    def _stored(self, word: str) -> Side | None:
        self._open_enough_for(word)
        index = self._index.rows
        if _LATEST.fullmatch(word):
            return self._side([find_run(word, index, str(self._results))])
        if (index["run_id"] == word).any():
            return self._run(word)
        if len(rows := index[index["compiler"] == word]):
            side = self._side([rows["run_id"].iloc[-1]])
            own = side.rows[side.rows["compiler"] == word]
            return replace(side, label=f"{word} in {side.label}", rows=own)
        commits = _starting_with(word, index["commit"])
        runs = [] if word in commits else _starting_with(word, index["run_id"])
        _refuse_several(word, [*runs, *commits])
        if commits:
            side = self._side(index["run_id"][index["commit"] == commits[0]].unique().tolist())
            own = side.rows[side.rows["commit"] == commits[0]]
            return replace(side, label=f"commit {short_commit(commits[0])}", rows=own)
        return self._run(runs[0]) if runs else None

    def _run(self, run_id: str) -> Side:
        """It is named by its id, so no other run's file can change what it means."""
        side = self._side([run_id])
        return replace(side, unreadable=tuple(f for f in side.unreadable if f.run_id == run_id))

    def _side(self, runs: Sequence[str]) -> Side:
        others = [path for path, held in self._index.runs_in.items() if not {*held} & {*runs}]
        stored = self._read(None, [*others, *self._unopened])
        rows = complete(stored.rows[stored.rows["run_id"].isin(runs)])
        if rows.empty:
            raise InputError(f"run {runs[-1]} in {self._results} cannot be read")
        unreadable = (*unreadable_since(rows, self._index.unreadable), *stored.unreadable)
        return Side(f"run {runs[-1]}", rows, unreadable)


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
