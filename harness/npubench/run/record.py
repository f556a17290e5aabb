"""Turns finished cases into saved rows."""

import secrets
import shlex
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import numpy as np

from npubench.backends.interface import Figures
from npubench.errors import InputError
from npubench.matrix.case import Case
from npubench.matrix.keys import as_text, cells
from npubench.matrix.plan import Group
from npubench.matrix.reading import NO_MATRIX
from npubench.npu.device import DEVICES
from npubench.run.evidence import Keeper
from npubench.run.execute import Announce, Executor, Finished
from npubench.run.roof import least_us
from npubench.run.settings import FLAGS
from npubench.simulator.profile import shipped_names
from npubench.status import Status
from npubench.store.folder import RunWriter, new_run_id
from npubench.store.row import REWRITE_COLUMNS, Cells, Row, reproducing
from npubench.text import spell_shape
from npubench.toolchains.building import Built
from npubench.workloads.operations import Computation

_NOT_LAUNCHED: Figures = {"cached": False, "checks": 0, "failures": 0}


class Recorder:
    """Rows under one `run_id`. Each is saved as it finishes, whatever happens afterwards.

    `earlier` are the rows that the run has already. It adds a file and rewrites none. A sweep gives
    `planned`, the number of rows that the whole run should have.
    """

    def __init__(
        self,
        executor: Executor,
        results: Path,
        run_id: str | None = None,
        earlier: Sequence[Cells] = (),
        planned: int | None = None,
    ) -> None:
        self._executor, self._settings = executor, executor.settings
        self._run_id, self._planned = run_id or new_run_id(), planned
        name = f"{self._run_id}+{secrets.token_hex(4)}" if earlier else self._run_id
        self._writer = RunWriter(results, name)
        self._keeper = Keeper(results, self._run_id, self._settings)
        # A commit that left the compiler as it was must not split the run in two.
        self._commits = {row["compiler"]: row["commit"] for row in earlier}

    def __enter__(self) -> Self:
        self._writer.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._writer.__exit__(*exception)

    def mark_finished(self) -> None:
        self._writer.mark_finished()

    def rows(
        self, groups: Sequence[Group], announce: Announce = lambda activity: None
    ) -> Generator[Row, None, None]:
        with closing(self._executor.run(groups, announce)) as cases:
            for finished in cases:
                row = self._row(finished)
                self._writer.append(row.cells())
                yield row

    def _row(self, finished: Finished) -> Row:
        build, case, outcome = finished.build, finished.build.case, finished.outcome
        if finished.simulated_because and isinstance(build, Built):
            outcome = outcome.noting(f"simulated, because {finished.simulated_because}")
        if isinstance(build, Built):
            outcome = outcome.noting(build.artifact.note)
        if left_out := ", ".join(case.left_out):
            outcome = outcome.noting(f"left out: {left_out}")
        evidence, note = self._keeper.keep(build, outcome)
        detail = outcome.noting(note).detail
        command = self._command(case, outcome.figures["backend"])
        figures: Figures = {**_NOT_LAUNCHED, **outcome.figures}
        row = Row(
            run_id=self._run_id,
            timestamp=datetime.now(UTC),
            case_id=case.case_id,
            compiler=case.label,
            commit=self._commit(case),
            workload=case.title,
            keys=cells({**build.keys, "count": case.count}),
            left_out=left_out or None,
            is_default=finished.is_default,
            status=outcome.status,
            detail=detail + reproducing(command) if outcome.status == Status.MISMATCH else detail,
            simulated_because=finished.simulated_because,
            seed=self._settings.seed,
            command=command,
            evidence=evidence,
            planned_cases=self._planned,
            shard=self._settings.shard,
            **figures,
            **finished.provenance,
        )
        if part := case.part:
            row = replace(row, part_of=part.model, part=part.number, parts=part.total)
        if isinstance(build, Built):
            row = _with_build(row, build)
        if outcome.status == Status.OK:
            row = _with_timing(row, case.workload.operation, outcome.samples_us)
            row = replace(row, share_of_roof=self._share_of_roof(case, row))
        return row

    def _share_of_roof(self, case: Case, row: Row) -> float | None:
        if case.keys.get("kernel_repeats", 1) != 1 or not row.latency_us:
            return None
        device = DEVICES[str(case.keys["device"])]
        try:
            profile = self._executor.backends.simulator.profile_for(device.name)
        except InputError:  # an NPU needs no profile to measure
            return None
        return least_us(case.workload.operation, device, profile) / row.latency_us

    def _commit(self, case: Case) -> str | None:
        if case.label not in self._commits:
            toolchain = self._executor.toolchains.for_case(case)
            self._commits[case.label] = self._settings.commit or toolchain.commit
        commit = self._commits[case.label]
        return None if commit is None else str(commit)

    def _command(self, case: Case, backend: str) -> str:
        """It spells the case out, so it needs no matrix file, which may change or never exist.

        It also names what this machine would settle by itself, and another machine otherwise.
        """
        device, words = str(case.keys["device"]), ["npubench", "run", NO_MATRIX]
        for name, cell in cells(case.asked).items():
            words += ["--set", f"{name}={as_text(cell)}"]
        if case.compiler:
            words += ["--compiler", f"{case.compiler.label}={case.compiler.root}"]
        if "device" not in case.asked:
            words += ["--device", device]  # unlike the key, this leaves the case's id as it is
        if (given := self._settings.profile) is not None:
            is_shipped = str(given) in shipped_names()
            words += ["--profile", str(given if is_shipped else Path(given).absolute())]
        elif backend == "sim":
            words += ["--profile", self._executor.backends.simulator.profile_for(device).name]
        words += ["--seed", str(self._settings.seed), "--backend", backend]
        for name, flag in FLAGS.items():
            words += self._settings.typed(name) if flag.in_command else []
        return shlex.join(words)


def _with_build(row: Row, built: Built) -> Row:
    artifact, counted = built.artifact, built.artifact.rewrites
    return replace(
        row,
        padded_shape=spell_shape(artifact.padded_shape),
        counts=built.counts,
        rewrites={
            key: counted.get(key, 0)
            for key in REWRITE_COLUMNS
            if key in artifact.keys and counted is not None
        },
        binary_hash=artifact.binary_hash,
        launch_hash=artifact.launch_hash,
        compile_s=artifact.compile_s,
    )


def _with_timing(row: Row, operation: Computation, samples_us: Sequence[float]) -> Row:
    lower, median, upper = np.percentile(samples_us, (25, 50, 75)).tolist()
    nanoseconds = median * 1000
    return replace(
        row,
        latency_us=median,
        samples_us=list(samples_us),
        spread_us=upper - lower,
        gops=operation.operation_count / nanoseconds if operation.operation_count else None,
        gb_per_s=sum(operation.moved_bytes) / nanoseconds or None,
    )
