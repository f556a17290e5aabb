"""The simulator as a back end."""

import time
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from npubench.backends.checking import Checker
from npubench.backends.interface import Outcome, Variants
from npubench.host import processor
from npubench.simulator.errors import DeadlockError, SimulationError, UnboundError
from npubench.simulator.machine import Machine, warm_up
from npubench.simulator.profile import select_profile
from npubench.status import Status
from npubench.toolchains.interface import Artifact
from npubench.workloads.trials import Trial

_TIMING_ONLY = "not checked: timed without moving data"


def failure_of(error: SimulationError) -> Outcome:
    if isinstance(error, UnboundError):
        return Outcome(Status.SKIPPED, f"not simulated: {error}")
    return Outcome(Status.TIMEOUT if isinstance(error, DeadlockError) else Status.ERROR, str(error))


@dataclass(frozen=True)
class Simulator:
    profile: str | Path | None = None  # by default, this machine's or else the device's
    jitter: int | None = None
    checks: bool = True

    name: ClassVar = "sim"
    latency_source: ClassVar = "model"
    preparation: ClassVar = "starting the simulator (slow only the first time)"

    def prepare(self) -> None:
        warm_up()

    def execute(
        self, batch: Sequence[Variants], jobs: int
    ) -> Generator[tuple[Artifact, Outcome], None, None]:
        pool = ThreadPoolExecutor(jobs)
        try:
            running = {
                pool.submit(self._outcome, artifact, variants.trials): artifact
                for variants in batch
                for artifact in variants.artifacts
            }
            for finished in as_completed(running):
                yield running[finished], finished.result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _outcome(self, artifact: Artifact, trials: Sequence[Trial]) -> Outcome:
        try:
            return self._simulate(artifact, trials)
        except SimulationError as error:
            return failure_of(error)
        except Exception as fault:
            return Outcome.of_fault(fault)

    def machine(self, artifact: Artifact) -> Machine:
        profile = select_profile(str(artifact.keys["device"]), processor(), self.profile)
        return Machine(artifact.xclbin, artifact.insts, profile, self.jitter, artifact.binding)

    def _simulate(self, artifact: Artifact, trials: Sequence[Trial]) -> Outcome:
        """Every trial runs on the one loaded machine, which shows that it can run again."""
        machine, checker = self.machine(artifact), Checker(artifact)
        launches, seconds = [], []
        for trial in trials:
            buffers = checker.buffers(trial)
            start = time.perf_counter()
            launches.append(machine.launch(buffers))
            seconds.append(time.perf_counter() - start)
            checker.judge(trial, buffers[artifact.output_argument])
        checked = checker.outcome()
        if not trials:
            start = time.perf_counter()
            launches.append(machine.time(artifact.argument_bytes))
            seconds.append(time.perf_counter() - start)
            checked = replace(checked, detail=_TIMING_ONLY)
        first = launches[0]
        notes = [checked.detail, *(f"warning: {text}" for x in launches for text in x.warnings)]
        if self.jitter is not None:
            notes.append(f"--jitter {self.jitter} stretches this latency at random")
        return replace(
            checked,
            detail="\n".join(filter(None, dict.fromkeys(notes))),
            samples_us=(first.latency_us,),
            figures={
                **checked.figures,
                "execute_s": seconds[0],
                "bytes_read": first.bytes_read,
                "bytes_written": first.bytes_written,
                "bank_conflicts": first.bank_conflicts,
                "timing_profile": machine.profile.name + "+jitter" * (self.jitter is not None),
                "model_error": machine.profile.relative_error,
            },
        )
