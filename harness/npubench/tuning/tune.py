"""From a matrix to one best design for each workload and device."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from npubench.errors import InputError
from npubench.matrix.case import Case
from npubench.matrix.keys import cells
from npubench.matrix.plan import Group, plan
from npubench.matrix.reading import MatrixSource
from npubench.matrix.spelling import Cell, suggestion
from npubench.progress import progress_bar
from npubench.run.places import Here
from npubench.run.record import Run
from npubench.run.settings import Settings
from npubench.status import Status
from npubench.store.export import export, prepare_export
from npubench.store.row import to_table
from npubench.toolchains.building import Toolchains
from npubench.tuning.scoring import COUNTED, SIMULATED, Scored, Scorer
from npubench.tuning.search import search
from npubench.tuning.space import Space, tunable_keys

COLUMNS = (*SIMULATED, *COUNTED)
_FINALISTS = 3

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Tuned:
    """`best` is not `ok` if no finalist is. `entry` holds its keys, as a matrix spells them."""

    best: Row
    default: Row
    finalists: Sequence[Row]
    entry: dict[str, Cell]
    designs: int


@dataclass(frozen=True)
class _Shortlist:
    finalists: Sequence[Case]
    default: Case
    designs: int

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


def tune(matrix: MatrixSource, column: str, settings: Settings) -> list[Tuned]:
    """The finalists and the defaults are run and saved like any sweep."""
    if column not in COLUMNS:
        raise InputError(f"cannot minimize '{column}': {suggestion(column, COLUMNS)}")
    groups = plan(matrix, settings.overrides, default_device=settings.selection.default_device)
    if settings.output:
        prepare_export(settings.output)
    backend, simulator = settings.selection.backend, settings.selection.simulator
    backend.require([case for group in groups for case in group.cases])
    toolchains, winners = Toolchains(), []
    with (
        Run(settings, Here(settings, settings.selection)) as run,
        progress_bar(len(groups)) as bar,
        ThreadPoolExecutor(settings.jobs or os.cpu_count()) as pool,
    ):
        bar.announce(simulator.preparation)
        simulator.prepare()
        for group in groups:
            shortlist = _shortlist(group, Scorer(column, toolchains, simulator, pool), bar.announce)
            with closing(run.rows([shortlist.group], bar.announce)) as finished:
                rows = {row["case_id"]: row for row in finished}
            winners.append(_winner(shortlist, rows, column))
            bar.advance()
    if settings.output:
        export(to_table([winner.best for winner in winners]), settings.output)
    return winners


def _shortlist(group: Group, scorer: Scorer, announce: Callable[[str], None]) -> _Shortlist:
    first = group.cases[0]
    ranked = search(Space(group.cases), scorer, lambda news: announce(f"{news}: {first.title}"))
    distinct: dict[str, Scored] = {}
    for scored in ranked:
        distinct.setdefault(scored.binary_hash, scored)
    finalists = [_spelled_out(scored) for scored in [*distinct.values()][:_FINALISTS]] or [first]
    default = first.without(group.swept) if tunable_keys(first) else first
    if allowed := scorer.by_case.get(default.case_id):  # on an NPU it may beat the model's choices
        finalists.append(_spelled_out(allowed))
    return _Shortlist(finalists, default, len(distinct))


def _spelled_out(scored: Scored) -> Case:
    """With no key left to a default, which a later release may change."""
    resolved = {name: scored.keys[name] for name in tunable_keys(scored.case)}
    return replace(scored.case, asked={**scored.case.asked, **resolved})


def _winner(shortlist: _Shortlist, rows: Mapping[object, Row], column: str) -> Tuned:
    finalists = [(case, rows[case.case_id]) for case in shortlist.finalists]
    passed = [(case, row) for case, row in finalists if row["status"] == Status.OK]
    # A modelled figure is never ranked against a measured one.
    measured = [(case, row) for case, row in passed if row["latency_source"] == "measured"]
    case, best = min(
        measured or passed, key=lambda pair: pair[1].get(column, 0), default=finalists[0]
    )
    entry = cells({**case.asked, "device": case.keys["device"]})
    default = rows[shortlist.default.case_id]
    return Tuned(best, default, [row for _, row in finalists], entry, shortlist.designs)
