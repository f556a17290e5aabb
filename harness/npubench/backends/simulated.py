"""The simulator as a back end."""

import time
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace

from npubench.backends.checking import Checker
from npubench.backends.interface import Outcome, Variants
from npubench.simulator.errors import DeadlockError, SimulationError
from npubench.simulator.machine import Machine, warm_up
from npubench.status import Status
from npubench.toolchains.interface import Artifact
from npubench.workloads.trials import Trial


class Simulator:
    name = "sim"
    latency_source = "model"
    preparation = "starting the simulator (slow only the first time)"

    def prepare(self) -> None:
        warm_up()

    def execute(
        self, batch: Sequence[Variants], jobs: int
    ) -> Generator[tuple[Artifact, Outcome], None, None]:
        pool = ThreadPoolExecutor(jobs)
        try:
            running = {
                pool.submit(_outcome, artifact, variants.trials): artifact
                for variants in batch
                for artifact in variants.artifacts
            }
            for finished in as_completed(running):
                yield running[finished], finished.result()
        finally:
            pool.shutdown(cancel_futures=True)


def _outcome(artifact: Artifact, trials: Sequence[Trial]) -> Outcome:
    try:
        return _simulate(artifact, trials)
    except DeadlockError as error:
        return Outcome(Status.TIMEOUT, str(error))
    except SimulationError as error:
        return Outcome(Status.ERROR, str(error))
    except Exception as fault:
        return Outcome.of_fault(fault)


def _simulate(artifact: Artifact, trials: Sequence[Trial]) -> Outcome:
    """Every trial runs on the one loaded machine, which shows that the design can run again."""
    machine, checker = Machine(artifact.xclbin, artifact.insts), Checker(artifact)
    launches, seconds = [], []
    for trial in trials:
        buffers = checker.buffers(trial)
        start = time.perf_counter()
        launches.append(machine.launch(buffers))
        seconds.append(time.perf_counter() - start)
        checker.judge(trial, buffers[-1])
    checked, first = checker.outcome(), launches[0]
    warnings = dict.fromkeys(f"warning: {text}" for launch in launches for text in launch.warnings)
    return replace(
        checked,
        detail="\n".join(filter(None, (checked.detail, *warnings))),
        samples_us=(first.latency_us,),
        figures={
            **checked.figures,
            "execute_s": seconds[0],
            "bytes_read": first.bytes_read,
            "bytes_written": first.bytes_written,
            "bank_conflicts": first.bank_conflicts,
            "timing_profile": machine.profile.name,
            "model_error": machine.profile.relative_error,
        },
    )
