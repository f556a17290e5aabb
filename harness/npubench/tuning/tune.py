"""From a matrix to one best design for each workload and device."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from typing import Any

from npubench.errors import InputError
from npubench.matrix.case import Case
from npubench.matrix.keys import cells
from npubench.matrix.plan import Group, cases_of
from npubench.matrix.spelling import Cell, suggestion
from npubench.progress import progress_bar
from npubench.run.execute import Executor
from npubench.run.record import Recorder
from npubench.run.settings import Settings
from npubench.status import Status
from npubench.store.export import export, prepare_export
from npubench.store.row import Row, to_table
from npubench.tuning.layouts import LayoutGain, layout_gains
from npubench.tuning.scoring import COUNTED, SIMULATED, Scored, Scorer
from npubench.tuning.search import search
from npubench.tuning.space import Space, tunable_keys

COLUMNS = (*SIMULATED, *COUNTED)
_FINALISTS = 3
_SEARCHING = 0.75  # of a workload's share of --max-time; the rest is for layouts and finalists


@dataclass(frozen=True)
class Tuned:
    """`best` is not `ok` if no finalist is. `entry` holds its keys, as a matrix spells them."""

    best: Row
    default: Row
    finalists: Sequence[Row]
    entry: dict[str, Cell]
    designs: int
    was_cut_short: bool  # by --max-time
    layout_gains: Sequence[LayoutGain]


@dataclass(frozen=True)
class _Shortlist:
    finalists: Sequence[Case]
    default: Case
    designs: int
    was_cut_short: bool
    layout_gains: Sequence[LayoutGain]

    @property
    def group(self) -> Group:
        cases = {case.case_id: case for case in (self.default, *self.finalists)}
        varied = {
            key
            for case in self.finalists
            for key, value in case.asked.items()
            if self.default.asked.get(key) != value
        }
        return Group([*cases.values()], frozenset(varied))


def tune(settings: Settings, column: str) -> list[Tuned]:
    """The finalists and the defaults are run and saved like any sweep."""
    if column not in COLUMNS:
        raise InputError(f"cannot minimize '{column}': {suggestion(column, COLUMNS)}")
    deadline = time.monotonic() + (settings.max_time_s or inf)
    executor, winners = Executor(settings), []
    groups, simulator = executor.plan(), executor.backends.simulator
    if settings.output is not None:
        prepare_export(Path(settings.output))
    executor.require(cases_of(groups))
    with (
        Recorder(executor, Path(settings.results)) as recorder,
        progress_bar(len(groups)) as bar,
        ThreadPoolExecutor(executor.jobs) as pool,
    ):
        bar.announce(simulator.preparation)
        simulator.prepare(any(g.cases[0].workload.operation.uses_cores for g in groups))
        for done, group in enumerate(groups):
            seconds = (deadline - time.monotonic()) / (len(groups) - done)
            scorer = Scorer(column, executor.toolchains, simulator, pool)
            with executor.foreseeing(group.cases[0].workload):
                shortlist = _shortlist(group, scorer, seconds, bar.announce)
            with closing(recorder.rows([shortlist.group], bar.announce)) as finished:
                rows = {row.case_id: row for row in finished}
            winners.append(_winner(shortlist, rows, column))
            bar.advance()
    if settings.output is not None:
        export(to_table([winner.best.cells() for winner in winners]), Path(settings.output))
    return winners


def figure(row: Row, column: str) -> Any:
    return row.cells().get(column)


def _shortlist(
    group: Group, scorer: Scorer, seconds: float, announce: Callable[[str], None]
) -> _Shortlist:
    first, start = group.cases[0], time.monotonic()
    ranked = search(
        Space(group.cases),
        scorer,
        start + _SEARCHING * seconds,
        lambda news: announce(f"{news}: {first.title}"),
    )
    distinct: dict[str, Scored] = {}
    for scored in ranked:
        distinct.setdefault(scored.launch_hash, scored)
    finalists = [_spelled_out(scored) for scored in [*distinct.values()][:_FINALISTS]] or [first]
    default = first.without(group.swept) if tunable_keys(first) else first
    if allowed := scorer.by_case.get(default.case_id):  # on an NPU it may beat the model's choices
        finalists.append(_spelled_out(allowed))
    scorer.deadline = start + seconds
    gains = layout_gains(ranked[0], default, scorer) if ranked else []
    return _Shortlist(finalists, default, len(distinct), scorer.was_cut_short, gains)


def _spelled_out(scored: Scored) -> Case:
    """With no key left to a default, which a later release may change."""
    resolved = {name: scored.keys[name] for name in tunable_keys(scored.case)}
    return replace(scored.case, asked={**scored.case.asked, **resolved})


def _winner(shortlist: _Shortlist, rows: Mapping[str, Row], column: str) -> Tuned:
    finalists = [(case, rows[case.case_id]) for case in shortlist.finalists]
    passed = [(case, row) for case, row in finalists if row.status == Status.OK]
    # A modelled figure is never ranked against a measured one.
    measured = [(case, row) for case, row in passed if row.latency_source == "measured"]
    case, best = min(
        measured or passed, key=lambda pair: figure(pair[1], column) or 0, default=finalists[0]
    )
    entry = cells({**case.asked, "device": case.keys["device"]})
    default = rows[shortlist.default.case_id]
    return Tuned(
        best,
        default,
        [row for _, row in finalists],
        entry,
        shortlist.designs,
        shortlist.was_cut_short,
        shortlist.layout_gains,
    )
