"""One design on its way through the NPU: checked, timed, and checked again."""

import time
from dataclasses import replace

import numpy as np

from npubench.backends.checking import Checker
from npubench.backends.interface import Lineup, Outcome
from npubench.backends.xrt import advice
from npubench.backends.xrt.process import XrtError
from npubench.backends.xrt.sampling import Sampler
from npubench.backends.xrt.session import LaunchError, Session
from npubench.toolchains.interface import Artifact
from npubench.workloads.trials import Trial


class Contender:
    """With `reloads`, the design leaves tasks unfinished, and is loaded again for each launch."""

    def __init__(
        self, artifact: Artifact, lineup: Lineup, sample_s: float, reloads: bool = False
    ) -> None:
        self.artifact, self.case_id = artifact, lineup.case_ids[artifact]
        self.sampler = Sampler(0 if reloads else sample_s)
        self._reloads = reloads
        self._inputs: list[bytes] = []
        self.checker = Checker(artifact)
        self._trials = lineup.trials
        self._execute_s: float | None = None
        self._where = ""  # for the message of a failure

    def load(self, session: Session) -> None:
        self._where = "loading"
        artifact = self.artifact
        session.load(self, artifact.xclbin, artifact.insts, artifact.argument_bytes)

    def check_before(self, session: Session) -> None:
        """Leaves the last trial's inputs in place. One check is enough after a reload."""
        for trial in self._trials[-1:] if self.checker.launches else self._trials:
            self._check(session, trial)

    def launch(self, session: Session, most: int, seconds: float) -> list[float]:
        if self._reloads:
            self._reload(session)
            session.write(self, self._inputs)
            most = 1
        self._where = f"launch {self.checker.launches + 1} or soon after"
        try:
            times = session.launch(self, most, seconds)
        except XrtError as error:
            self.checker.launches += 1
            if isinstance(error, LaunchError):
                self.checker.launches += error.completed
                self._where = f"launch {self.checker.launches}"
            raise
        self.checker.launches += len(times)
        return times

    def check_after(self, session: Session) -> None:
        """What the last timed launch left, and then one more launch with other inputs."""
        self._judge(session, self._trials[-1])
        self._check(session, self._trials[-2:][0])

    def finish(self, session: Session) -> Outcome:
        self._where = "unloading"
        session.unload(self)
        checked = self.checker.outcome().adding({"execute_s": self._execute_s})
        return replace(checked, samples_us=tuple(self.sampler.samples_us))

    def failure(self, error: XrtError) -> Outcome:
        message = advice.with_known_cure(str(error))
        outcome = Outcome(error.status, f"{self._where}: {message}")
        return self.checker.with_evidence(outcome, self._trials)

    def _reload(self, session: Session) -> None:
        session.unload(self)
        self.load(session)

    def _check(self, session: Session, trial: Trial) -> None:
        if self._reloads and self._inputs:
            self._reload(session)
        buffers = [buffer.tobytes() for buffer in self.checker.buffers(trial)]
        self._inputs = buffers if self._reloads else []
        self._where = f"launch {self.checker.launches}"
        start = time.perf_counter()
        session.write(self, buffers)
        session.launch(self)
        self._execute_s = self._execute_s or time.perf_counter() - start
        self._judge(session, trial)

    def _judge(self, session: Session, trial: Trial) -> None:
        self._where = f"launch {self.checker.launches}"
        sizes = self.artifact.argument_bytes
        self.checker.judge(
            trial, lambda index: np.frombuffer(session.read(self, index, sizes[index]), np.uint8)
        )
