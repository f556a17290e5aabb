"""Turns what a place finishes into saved rows."""

import secrets
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Self

from npubench.matrix.plan import Group
from npubench.run.evidence import Keeper, with_log
from npubench.run.places import Announce, Place, Result
from npubench.run.rows import RowMaker
from npubench.run.settings import Settings
from npubench.store.folder import RunWriter, new_run_id
from npubench.store.row import Row
from npubench.toolchains.building import Built


class Run:
    """Rows under one `run_id`. Each is saved as it finishes, whatever happens afterwards.

    `earlier` are the rows that the run has already. It adds a file and rewrites none.
    """

    def __init__(
        self,
        settings: Settings,
        place: Place,
        run_id: str | None = None,
        earlier: Sequence[Row] = (),
    ) -> None:
        self._settings, self._place = settings, place
        run_id = run_id or new_run_id()
        name = f"{run_id}+{secrets.token_hex(4)}" if earlier else run_id
        self._writer = RunWriter(settings.results, name)
        self._keeper = Keeper(settings.results, run_id, settings.seed, settings.jitter)
        self._make_row = RowMaker({"run_id": run_id, "seed": settings.seed}, settings.flags)
        # A commit that left the compiler as it was must not split the run in two.
        self._commits = {row["compiler"]: row["commit"] for row in earlier}

    def __enter__(self) -> Self:
        self._writer.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._writer.__exit__(*exception)

    def rows(
        self, groups: Sequence[Group], announce: Announce = lambda activity: None
    ) -> Generator[Row, None, None]:
        with closing(self._place.results(groups, announce)) as results:
            for result in results:
                row = self._row(result)
                self._writer.append(row)
                yield row

    def _row(self, result: Result) -> Row:
        build, outcome = result.variant.build, result.outcome
        if isinstance(build, Built):
            evidence = self._keeper.keep(build, outcome)
        else:
            evidence = self._keeper.keep_log(build)
            outcome = with_log(outcome, evidence)
        label, toolchains = build.case.label, self._place.toolchains
        if label not in self._commits:
            self._commits[label] = self._settings.commit or toolchains.for_case(build.case).commit
        return {
            **result.provenance,
            **self._make_row(result.variant, outcome, result.columns),
            "commit": self._commits[label],
            "evidence": evidence,
        }
