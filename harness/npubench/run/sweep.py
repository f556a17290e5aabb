"""A whole sweep: from a matrix to saved rows."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from npubench.errors import InputError
from npubench.matrix.cost import estimate
from npubench.matrix.filtering import parse_filter
from npubench.matrix.plan import Group, cases_of
from npubench.matrix.subsets import Shard, only
from npubench.progress import progress_bar
from npubench.run.cluster import Cluster, ClusterExecutor
from npubench.run.execute import Executor
from npubench.run.record import Recorder
from npubench.run.resume import Earlier, Terms, begin, find_earlier, require_saved_cases, terms_of
from npubench.run.settings import Settings
from npubench.store.export import export, prepare_export
from npubench.store.row import Cells, to_frame, to_table
from npubench.text import counted

_log = logging.getLogger(__name__)


def run_sweep(settings: Settings) -> pd.DataFrame:
    """One row a finished case and build, in the matrix's order. A dry run gives its estimate."""
    deadline = time.monotonic() + (settings.max_time_s or math.inf)
    with _executor(settings) as executor:
        sweep = _Sweep(executor, _wanted(executor))
        if settings.dry_run:
            return sweep.estimate()
        if settings.output is not None:
            prepare_export(Path(settings.output), results=Path(settings.results))
        if sweep.groups:
            sweep.run(deadline)
    table = to_table(sweep.rows)
    if settings.output is not None:
        export(table, Path(settings.output))
    return to_frame(table)


class _Sweep:
    def __init__(self, executor: Executor, groups: Sequence[Group]) -> None:
        self._executor, self._settings, self.groups = executor, executor.settings, groups
        self._results = Path(executor.settings.results)
        self._saved: dict[tuple[object, object], Cells] = {}  # by case id and compiler

    @property
    def rows(self) -> list[Cells]:
        identities = ((case.case_id, case.label) for case in cases_of(self.groups))
        return [self._saved[each] for each in identities if each in self._saved]

    def estimate(self) -> pd.DataFrame:
        settings, executor = self._settings, self._executor
        if settings.resume and self.groups:
            self._take_up(terms_of(executor, self.groups))
        cost = estimate(
            self._rest,
            executor.jobs,
            None if settings.timing_only else settings.repeat_check,
            executor.backends.measures,
            settings.warm_up,
            settings.sample_time,
        )
        return pd.DataFrame([asdict(cost)])

    def run(self, deadline: float) -> None:
        terms = terms_of(self._executor, self.groups)
        earlier = self._take_up(terms) if self._settings.resume else None
        if rest := cases_of(self._rest):
            self._executor.require(rest)
        with begin(self._results, terms, earlier) as run_id:
            try:
                saved, planned = [*self._saved.values()], len(cases_of(self.groups))
                with Recorder(self._executor, self._results, run_id, saved, planned) as recorder:
                    self._save_rest(recorder, deadline)
            finally:
                if self._saved and self._rest:
                    _log.warning(
                        "Run %s is not finished: %s. Add --resume to do the rest.",
                        run_id,
                        self._progress,
                    )

    def _take_up(self, terms: Terms) -> Earlier | None:
        earlier = find_earlier(self._results, terms)
        if earlier is None:
            _log.warning("%s has no run of this matrix to resume, so all is to do.", self._results)
            return None
        require_saved_cases(earlier, cases_of(self.groups))
        self._saved |= {(row["case_id"], row["compiler"]): row for row in earlier.rows}
        _log.warning("Resuming run %s: %s.", earlier.run_id, self._progress)
        return earlier

    def _save_rest(self, recorder: Recorder, deadline: float) -> None:
        if not (rest := self._rest):
            return
        remembered = 0
        with (
            progress_bar(len(cases_of(rest))) as bar,
            closing(recorder.rows(rest, bar.announce)) as rows,
        ):
            for row in rows:
                self._saved[row.case_id, row.compiler] = row.cells()
                remembered += bool(row.cached)
                bar.advance()
                if time.monotonic() > deadline:
                    break
        if not self._rest:
            recorder.mark_finished()
            for case in cases_of(rest):
                identity = case.case_id, case.label
                self._saved[identity] = {**self._saved[identity], "run_finished": True}
        if remembered:
            _log.warning(
                "The cache had the simulations of %s. --no-cache runs them again.",
                counted(remembered, "case"),
            )

    @property
    def _rest(self) -> list[Group]:
        if not self._saved:
            return [*self.groups]
        return only(self.groups, lambda case: (case.case_id, case.label) not in self._saved)

    @property
    def _progress(self) -> str:
        return f"{len(self.rows):,} of {len(cases_of(self.groups)):,} cases are saved"


@contextmanager
def _executor(settings: Settings) -> Iterator[Executor]:
    if settings.scheduler is None:
        yield Executor(settings)
        return
    with closing(Cluster(settings.scheduler)) as cluster:
        yield ClusterExecutor(settings, cluster)


def _wanted(executor: Executor) -> list[Group]:
    settings = executor.settings
    tests = [parse_filter(expression) for expression in settings.filters]
    shard = None if settings.shard is None else Shard.parse(settings.shard)
    groups = executor.plan()
    for expression, test in zip(settings.filters, tests, strict=True):
        count = len(cases_of(groups))
        if not (groups := only(groups, test)):
            raise InputError(f"--filter '{expression}' matches none of the {count:,} cases")
    if shard and not (groups := shard.of(groups)):
        _log.warning("This shard is empty, since there are more shards than workloads.")
    return groups
