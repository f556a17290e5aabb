"""Host buffers for a launch, and the verdicts on what the launches leave in them."""

import numpy as np
from numpy.typing import NDArray

from npubench.backends.interface import Outcome
from npubench.status import Status
from npubench.toolchains.interface import Artifact
from npubench.workloads.check import Verdict, check, poison
from npubench.workloads.trials import Trial

_UNCHECKED = "not checked: unless kernel_repeats is 1, the output is not the workload's result"


class Checker:
    """Follows one loaded artifact through its launches."""

    def __init__(self, artifact: Artifact) -> None:
        self._artifact = artifact
        self._verdicts: list[Verdict] = []
        self._previous: Trial | None = None

    def buffers(self, trial: Trial) -> list[NDArray[np.uint8]]:
        """In the kernel's order. The output is wrong wherever the launch does not write."""
        operands = zip(self._artifact.buffers, (*trial.inputs, poison(trial)), strict=True)
        stored = [storage.to_buffer(operand) for storage, operand in operands]
        return [
            stored[argument] if isinstance(argument, int) else np.zeros(argument.nbytes, np.uint8)
            for argument in self._artifact.arguments
        ]

    def judge(self, trial: Trial, output: NDArray[np.uint8]) -> None:
        if self._artifact.arithmetic is None:
            return
        actual = self._artifact.buffers[-1].from_buffer(output)
        verdict = check(trial, actual, self._artifact.arithmetic, previous=self._previous)
        self._verdicts.append(verdict)
        self._previous = trial

    def outcome(self) -> Outcome:
        wrong = [
            f"launch {launch}: {verdict.message}"
            for launch, verdict in enumerate(self._verdicts, 1)
            if not verdict.ok
        ]
        figures = {
            "checks": len(self._verdicts),
            "failures": len(wrong),
            "max_abs_error": max((v.max_abs_error for v in self._verdicts), default=None),
        }
        if wrong:
            return Outcome(Status.MISMATCH, wrong[0], figures=figures)
        return Outcome(Status.OK, "" if self._verdicts else _UNCHECKED, figures=figures)
