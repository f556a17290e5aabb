"""The simulator as a back end."""

import time
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from npubench.backends.checking import Checker
from npubench.backends.interface import Figures, Lineup, Outcome, driver_limit_note
from npubench.backends.remembering import recall_simulation, remember_simulation, simulation_key
from npubench.host import processor
from npubench.simulator.errors import DeadlockError, SimulationError, UnmodelledError
from npubench.simulator.machine import Launch, Machine, warm_up
from npubench.simulator.profile import Profile, select_profile
from npubench.status import FAILURES, Status
from npubench.toolchains.interface import Artifact
from npubench.workloads.trials import Trial

_TIMING_ONLY = "not checked: timed without moving data"


def failure_of(error: SimulationError) -> Outcome:
    if isinstance(error, UnmodelledError):
        return Outcome(Status.SKIPPED, f"not simulated: {error}")
    return Outcome(Status.TIMEOUT if isinstance(error, DeadlockError) else Status.ERROR, str(error))


def figures_of(launch: Launch, profile: Profile) -> Figures:
    return {
        "bytes_read": launch.bytes_read,
        "bytes_written": launch.bytes_written,
        "bank_conflicts": launch.bank_conflicts,
        "core_check": launch.core_check,
        "kernel_cycles": launch.kernel_cycles,
        "timing_profile": profile.name,
        "model_error": profile.relative_error,
        "ratio_error": profile.ratio_error,
    }


@dataclass(frozen=True)
class Simulator:
    profile: Profile | str | Path | None = None  # by default, this machine's or else the device's
    jitter: int | None = None
    checks: bool = True
    execute_cores: bool = False
    _profiles: dict[str, Profile] = field(default_factory=dict, init=False, compare=False)

    preparation: ClassVar = "starting the simulator (slow only the first time)"

    @property
    def figures(self) -> Figures:
        return {"backend": "sim", "latency_source": "model"}

    def recall(self, artifact: Artifact, trials_key: Sequence[str]) -> Outcome | None:
        """The outcome of the very same simulation, if one has passed before."""
        return recall_simulation(self._key(artifact, trials_key))

    def prepare(self, cores: bool = False) -> None:
        """One-off work that must stay out of every timing."""
        warm_up(cores)

    def execute(
        self, batch: Sequence[Lineup], jobs: int
    ) -> Generator[tuple[Artifact, Outcome], None, None]:
        pool = ThreadPoolExecutor(jobs)
        try:
            running = {
                pool.submit(self._finish, artifact, lineup): artifact
                for lineup in batch
                for artifact in lineup.case_ids
            }
            for finished in as_completed(running):
                yield running[finished], finished.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C waits for no simulation

    def _finish(self, artifact: Artifact, lineup: Lineup) -> Outcome:
        outcome = self._outcome(artifact, lineup.trials)
        if lineup.trials_key:
            remember_simulation(self._key(artifact, lineup.trials_key), outcome)
        return outcome

    def _key(self, artifact: Artifact, trials_key: Sequence[str]) -> list[str]:
        profile = self.profile_for(str(artifact.keys["device"]))
        return simulation_key(artifact, trials_key, profile, self.jitter, self.execute_cores)

    def _outcome(self, artifact: Artifact, trials: Sequence[Trial]) -> Outcome:
        checker, machine = Checker(artifact), None
        try:
            machine = self.machine(artifact)
            return self._simulate(machine, artifact, trials, checker)
        except SimulationError as error:
            outcome = failure_of(error)
        except Exception as fault:
            outcome = Outcome.of_fault(fault)
        if outcome.status not in FAILURES:
            return outcome
        core_check = machine.core_check if machine else None
        return checker.with_evidence(outcome, trials).adding({"core_check": core_check})

    def profile_for(self, device: str) -> Profile:
        """A file is read once, so that an edit during a run does not split it in two."""
        if isinstance(self.profile, Profile):
            return self.profile
        if device not in self._profiles:
            self._profiles[device] = select_profile(device, processor(), self.profile)
        return self._profiles[device]

    def machine(self, artifact: Artifact, only_counts: bool = False) -> Machine:
        profile = self.profile_for(str(artifact.keys["device"]))
        binaries = artifact.xclbin, artifact.insts
        return Machine(
            *binaries,
            profile,
            self.jitter,
            artifact.binding,
            self.execute_cores,
            only_counts=only_counts,
        )

    def _simulate(
        self, machine: Machine, artifact: Artifact, trials: Sequence[Trial], checker: Checker
    ) -> Outcome:
        """Every trial runs on the one loaded machine, which shows that it can run again."""
        machine.prepare()
        launches, seconds = [], []
        for trial in trials:
            buffers = checker.buffers(trial)
            start = time.perf_counter()
            launches.append(machine.launch(buffers))
            seconds.append(time.perf_counter() - start)
            checker.judge(trial, buffers.__getitem__)
            del buffers  # before the next are filled
        checked = checker.outcome()
        if not trials:
            start = time.perf_counter()
            launches.append(machine.time(artifact.argument_bytes))
            seconds.append(time.perf_counter() - start)
            checked = replace(checked, detail=_TIMING_ONLY)
        first, last = launches[0], launches[-1]  # a later launch may rule out a way to simulate
        warnings = (line for launch in launches for line in launch.warning_lines)
        notes = [checked.detail, driver_limit_note(first.latency_us), *last.notes, *warnings]
        if self.jitter is not None:
            notes.append(f"--jitter {self.jitter} stretches this latency at random")
        return replace(
            checked,
            detail="\n".join(filter(None, dict.fromkeys(notes))),
            samples_us=(first.latency_us,),
            figures={
                **checked.figures,
                **figures_of(first, machine.profile),
                "execute_s": seconds[0],
                "core_check": last.core_check,
                "kernel_cycles": last.kernel_cycles,
                "timing_profile": machine.profile.name + "+jitter" * (self.jitter is not None),
            },
        )
