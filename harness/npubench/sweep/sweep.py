"""A whole sweep: from a matrix to saved rows."""

import os
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd

from npubench.backends.interface import Backend
from npubench.backends.selection import Selection
from npubench.backends.simulated import Simulator
from npubench.backends.xrt.options import XrtOptions
from npubench.cases.compilers import Compiler
from npubench.errors import InputError
from npubench.results.export import export, prepare_export
from npubench.results.provenance import provenance
from npubench.results.schema import Row, to_frame, to_table
from npubench.results.store import RunWriter, new_run_id
from npubench.simulator.profile import select_profile
from npubench.sweep import repeats
from npubench.sweep.building import Built
from npubench.sweep.evidence import Keeper, with_log
from npubench.sweep.matrix import MatrixSource
from npubench.sweep.plan import Group, plan
from npubench.sweep.progress import progress_bar
from npubench.sweep.rows import RowMaker
from npubench.sweep.runner import Runner
from npubench.toolchains.selection import Toolchains

MAX_SEED = 2**63 - 1


@dataclass(frozen=True)
class Settings:
    """The flags of `npubench run`."""

    results: Path
    backend: str = "auto"
    overrides: Mapping[str, object] = field(default_factory=dict)
    case_ids: Collection[str] = ()
    seed: int = 0
    jobs: int | None = None
    output: Path | None = None
    commit: str | None = None
    profile: str | Path | None = None
    jitter: int | None = None
    timing_only: bool = False
    repeat_check: int = 0
    xrt: XrtOptions = field(default_factory=XrtOptions)
    compilers: tuple[Compiler, ...] = ()

    def __post_init__(self) -> None:
        if not 0 <= self.seed <= MAX_SEED:
            raise InputError(f"--seed must be from 0 to {MAX_SEED}, not {self.seed}")
        if self.jitter is not None and self.jitter < 0:
            raise InputError(f"--jitter must be a seed of 0 or more, not {self.jitter}")
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"--jobs must be at least 1, not {self.jobs}")
        repeats.require_valid(self.repeat_check)
        if self.repeat_check and self.timing_only:
            raise InputError("--repeat-check cannot go with --timing-only, which checks nothing")

    @cached_property
    def selection(self) -> Selection:
        simulator = Simulator(self.profile, self.jitter, checks=not self.timing_only)
        return Selection(self.backend, simulator, self.xrt)

    @property
    def flags(self) -> list[str]:
        """Those that reproducing a case needs, besides its seed and back end."""
        values = {
            "--jitter": self.jitter,
            "--repeat-check": self.repeat_check or None,
            "--xrt-python": self.xrt.python,
        }
        return [
            w for flag, value in values.items() if value is not None for w in (flag, str(value))
        ]


class Run:
    """Rows under one `run_id`. Each is saved as it finishes, whatever happens afterwards."""

    def __init__(
        self, settings: Settings, backend: Backend, toolchains: Toolchains | None = None
    ) -> None:
        self._settings, self._backend = settings, backend
        self._toolchains = toolchains or Toolchains()
        run_id, seed = new_run_id(), settings.seed
        self._writer = RunWriter(settings.results, run_id)
        self._keeper = Keeper(settings.results, run_id, seed, settings.jitter)
        shared = {"run_id": run_id, "commit": settings.commit, "seed": seed, **provenance()}
        self._make_row = RowMaker(shared, settings.flags)

    def __enter__(self) -> Self:
        self._writer.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._writer.__exit__(*exception)

    def rows(
        self, groups: Sequence[Group], announce: Callable[[str], None] = lambda activity: None
    ) -> Generator[Row, None, None]:
        settings, backend = self._settings, self._backend
        jobs = settings.jobs or os.cpu_count() or 1
        runner = Runner(
            self._toolchains, backend, settings.seed, settings.repeat_check, jobs, announce
        )
        with closing(runner.run(groups)) as finished:
            for variant, outcome in finished:
                build = variant.build
                if isinstance(build, Built):
                    evidence = self._keeper.keep(build, outcome)
                else:
                    evidence = self._keeper.keep_log(build)
                    outcome = with_log(outcome, evidence)
                columns = backend.columns(build.case)
                row = {**self._make_row(variant, outcome, columns), "evidence": evidence}
                self._writer.append(row)
                yield row


def run_sweep(matrix: MatrixSource, settings: Settings) -> pd.DataFrame:
    """One row a case and build, in the matrix's order."""
    selection = settings.selection
    groups = plan(
        matrix, settings.overrides, frozenset(settings.case_ids), selection, settings.compilers
    )
    if settings.output:
        prepare_export(settings.output)
    for device in {str(group.cases[0].keys["device"]) for group in groups}:
        select_profile(device, requested=settings.profile)  # refuses a bad one early
    cases = [case for group in groups for case in group.cases]
    toolchains = Toolchains()
    toolchains.require(cases)
    selection.backend.require(cases)
    rows = {}
    with (
        Run(settings, selection.backend, toolchains) as run,
        progress_bar(len(cases)) as bar,
        closing(run.rows(groups, bar.announce)) as finished,
    ):
        for row in finished:
            rows[row["case_id"], row["compiler"]] = row
            bar.advance()
    table = to_table([rows[case.case_id, case.label] for case in cases])
    if settings.output:
        export(table, settings.output)
    return to_frame(table)
