"""A whole sweep: from a matrix to saved rows."""

import logging
import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass

import pandas as pd

from npubench.errors import InputError
from npubench.matrix.case import Case
from npubench.matrix.cost import estimate
from npubench.matrix.filtering import parse_filter
from npubench.matrix.plan import Group, plan
from npubench.matrix.reading import MatrixSource
from npubench.matrix.subsets import only
from npubench.progress import progress_bar
from npubench.run.cluster import Cluster
from npubench.run.places import Here, Place
from npubench.run.record import Run
from npubench.run.remote import Remote
from npubench.run.resume import Earlier, begin, find_earlier
from npubench.run.settings import Settings
from npubench.run.terms import Terms, terms_of
from npubench.store.export import export, prepare_export
from npubench.store.row import Row, to_frame, to_table

_log = logging.getLogger(__name__)

_Identity = tuple[object, object]  # a case's id, and its compiler's label


def run_sweep(matrix: MatrixSource, settings: Settings) -> pd.DataFrame:
    """One row a finished case and build, in the matrix's order."""
    deadline = time.monotonic() + (settings.max_time_s or math.inf)
    with _place(settings) as place:
        groups = _wanted(matrix, settings, place)
        if settings.output:
            prepare_export(settings.output)
        sweep = _Sweep(settings, place, groups, {})
        if groups:
            sweep.run(matrix, deadline)
    identities = map(_identity, _cases(groups))
    table = to_table([sweep.rows[each] for each in identities if each in sweep.rows])
    if settings.output:
        export(table, settings.output)
    return to_frame(table)


def estimate_sweep(matrix: MatrixSource, settings: Settings) -> pd.DataFrame:
    """One row on what `run_sweep` would do. It saves nothing."""
    with _place(settings) as place:
        sweep = _Sweep(settings, place, _wanted(matrix, settings, place), {})
        if settings.resume and sweep.groups:
            sweep.take_up(sweep.terms(matrix))
        jobs = settings.jobs or os.cpu_count() or 1
        repeats = None if settings.timing_only else settings.repeat_check
        cost = estimate(
            sweep.rest, jobs, repeats, place.measures, settings.xrt.warm_up_s, settings.xrt.sample_s
        )
    return pd.DataFrame([asdict(cost)])


@dataclass(frozen=True)
class _Sweep:
    settings: Settings
    place: Place
    groups: Sequence[Group]
    rows: dict[_Identity, Row]  # those that are saved

    @property
    def rest(self) -> list[Group]:
        if not self.rows:
            return [*self.groups]
        return only(self.groups, lambda case: _identity(case) not in self.rows)

    def terms(self, matrix: MatrixSource) -> Terms:
        place = self.place
        return terms_of(
            matrix, self.settings, _cases(self.groups), place.toolchains, place.measures
        )

    def take_up(self, terms: Terms) -> Earlier | None:
        earlier = find_earlier(self.settings.results, terms)
        if earlier is None:
            _log.warning(
                "%s has no run of this matrix to resume, so all is to do.", self.settings.results
            )
            return None
        self.rows.update({(row["case_id"], row["compiler"]): row for row in earlier.rows})
        _log.warning("Resuming run %s: %s.", earlier.run_id, self._progress)
        return earlier

    def run(self, matrix: MatrixSource, deadline: float) -> None:
        terms = self.terms(matrix)
        earlier = self.take_up(terms) if self.settings.resume else None
        if rest := _cases(self.rest):
            self.place.require(rest)
        with begin(self.settings.results, terms, earlier) as run_id:
            try:
                with Run(self.settings, self.place, run_id, [*self.rows.values()]) as run:
                    self._save_rest(run, deadline)
            finally:
                if self.rows and self.rest:
                    _log.warning(
                        "Run %s is not finished: %s. Add --resume to do the rest.",
                        run_id,
                        self._progress,
                    )

    def _save_rest(self, run: Run, deadline: float) -> None:
        if not (rest := self.rest):
            return
        remembered = 0
        with (
            progress_bar(len(_cases(rest))) as bar,
            closing(run.rows(rest, bar.announce)) as finished,
        ):
            for row in finished:
                self.rows[row["case_id"], row["compiler"]] = row
                remembered += bool(row["cached"])
                bar.advance()
                if time.monotonic() > deadline:
                    break
        if remembered:
            _log.warning(
                "The cache had the simulations of %d cases. --no-cache runs them again.", remembered
            )

    @property
    def _progress(self) -> str:
        total = len(_cases(self.groups))
        return f"{total - len(_cases(self.rest)):,} of {total:,} cases are saved"


@contextmanager
def _place(settings: Settings) -> Iterator[Place]:
    if settings.scheduler is None:
        yield Here(settings, settings.selection)
        return
    with closing(Cluster(settings.scheduler)) as cluster:
        yield Remote(settings, cluster)


def _wanted(matrix: MatrixSource, settings: Settings, place: Place) -> list[Group]:
    tests = [parse_filter(expression) for expression in settings.filters]
    case_ids = frozenset(settings.case_ids)
    groups = plan(matrix, settings.overrides, case_ids, place.default_device, settings.compilers)
    for expression, test in zip(settings.filters, tests, strict=True):
        count = len(_cases(groups))
        if not (groups := only(groups, test)):
            raise InputError(f"--filter '{expression}' matches none of the {count:,} cases")
    if settings.shard and not (groups := settings.shard.of(groups)):
        _log.warning("This shard is empty, since there are more shards than workloads.")
    return groups


def _cases(groups: Sequence[Group]) -> list[Case]:
    return [case for group in groups for case in group.cases]


def _identity(case: Case) -> _Identity:
    return case.case_id, case.label
