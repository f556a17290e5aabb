"""A whole sweep: from a matrix to saved rows."""

import os
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from npubench.backends.selection import select_backend
from npubench.backends.simulated import Simulator
from npubench.errors import InputError
from npubench.results.export import export, prepare_export
from npubench.results.provenance import provenance
from npubench.results.schema import Row, to_frame, to_table
from npubench.results.store import RunWriter, new_run_id
from npubench.simulator.profile import select_profile
from npubench.sweep.matrix import MatrixSource
from npubench.sweep.plan import plan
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

    def __post_init__(self) -> None:
        if not 0 <= self.seed <= MAX_SEED:
            raise InputError(f"--seed must be from 0 to {MAX_SEED}, not {self.seed}")
        if self.jitter is not None and self.jitter < 0:
            raise InputError(f"--jitter must be a seed of 0 or more, not {self.jitter}")
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"--jobs must be at least 1, not {self.jobs}")


def run_sweep(matrix: MatrixSource, settings: Settings) -> pd.DataFrame:
    """One row a case, in the matrix's order."""
    groups = plan(matrix, settings.overrides, frozenset(settings.case_ids))
    if settings.output:
        prepare_export(settings.output)
    for device in {str(group.cases[0].keys["device"]) for group in groups}:
        select_profile(device, requested=settings.profile)  # refuses a bad one before any work
    simulator = Simulator(settings.profile, settings.jitter, checks=not settings.timing_only)
    backend, run_id = select_backend(settings.backend, simulator), new_run_id()
    make_row = RowMaker(
        {
            "run_id": run_id,
            "commit": settings.commit,
            "backend": backend.name,
            "latency_source": backend.latency_source,
            "seed": settings.seed,
            **provenance(),
        },
        flags=[] if settings.jitter is None else ["--jitter", str(settings.jitter)],
    )
    cases = [case for group in groups for case in group.cases]
    jobs = settings.jobs or os.cpu_count() or 1
    rows: dict[str, Row] = {}
    with RunWriter(settings.results, run_id) as writer, progress_bar(len(cases)) as bar:
        runner = Runner(Toolchains(), backend, settings.seed, jobs, bar.announce)
        with closing(runner.run(groups)) as finished:
            for variant, outcome in finished:
                rows[variant.build.case.case_id] = row = make_row(variant, outcome)
                writer.append(row)
                bar.advance()
    table = to_table([rows[case.case_id] for case in cases])
    if settings.output:
        export(table, settings.output)
    return to_frame(table)
