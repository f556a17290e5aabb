"""Host buffers for a launch, and the verdicts on what the launches leave in them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from npubench.backends.interface import Evidence, Figures, Outcome
from npubench.simulator.machine import HostMemory
from npubench.status import Status
from npubench.toolchains.interface import Artifact
from npubench.workloads.check import Judgement, check, poison
from npubench.workloads.trials import Trial

_UNCHECKED = "not checked: unless kernel_repeats is 1, the output is not the workload's result"
_UNDESCRIBED = "not checked: nothing says what it computes, so it ran on zeros; give the key mlir"


class Checker:
    """Follows one loaded artifact through its launches.

    `launches` counts one for each call of `buffers`. A back end adds those that reuse buffers.
    """

    def __init__(self, artifact: Artifact) -> None:
        self.launches = 0
        self._artifact = artifact
        self._recent: tuple[Trial, ...] = ()  # the last two
        self._verdicts: list[Judgement] = []
        self._first_wrong: tuple[str, Evidence] | None = None

    @property
    def has_failed(self) -> bool:
        return self._first_wrong is not None

    def buffers(self, trial: Trial) -> HostMemory:
        """In the kernel's order. The output is wrong wherever the launch does not write."""
        self.launches += 1
        self._recent = (*self._recent[-1:], trial)
        buffers = HostMemory(self._artifact.argument_bytes)
        contents = *trial.inputs, *map(poison, trial.by_output)
        operands = list(zip(self._artifact.buffers, contents, strict=True))
        for argument, buffer in zip(self._artifact.arguments, buffers, strict=True):
            if isinstance(argument, int):
                storage, operand = operands[argument]
                storage.to_buffer(operand, buffer)
        return buffers

    def judge(self, trial: Trial, read: Callable[[int], NDArray[np.uint8]]) -> None:
        """`read` gives what the latest launch left in one of the kernel's arguments."""
        artifact, outputs = self._artifact, trial.by_output
        if artifact.arithmetic is None:
            return
        verdicts = []
        for number, output in enumerate(outputs):
            operand = len(trial.inputs) + number
            actual = artifact.buffers[operand].from_buffer(read(artifact.arguments.index(operand)))
            previous = next((earlier.by_output[number] for earlier in self._recent[:-1]), None)
            verdict = check(output, actual, artifact.arithmetic, previous)
            verdicts.append(verdict)
            if not verdict.ok and not self.has_failed:
                message = f"in output{number}, " * (len(outputs) > 1) + verdict.message
                self._first_wrong = message, Evidence(self._recent, self.launches, actual)
        wrong = sum(verdict.wrong for verdict in verdicts)
        self._verdicts.append(Judgement(wrong, max(v.max_abs_error for v in verdicts), ""))

    def outcome(self) -> Outcome:
        figures = self._figures()
        if self._first_wrong is None:
            unchecked = _UNCHECKED if self._artifact.buffers else _UNDESCRIBED
            return Outcome(Status.OK, "" if self._verdicts else unchecked, figures=figures)
        message, evidence = self._first_wrong
        rate = f"{self._failures} of {len(self._verdicts)} checked launches are wrong"
        rate += f" ({100 * self._failures / len(self._verdicts):.3g}%)"
        detail = f"{rate}. The first is launch {evidence.launch}: {message}"
        return Outcome(Status.MISMATCH, detail, figures=figures, evidence=evidence)

    def with_evidence(self, failure: Outcome, trials: Sequence[Trial]) -> Outcome:
        """For a latest launch that gave no output, or a design that did not load."""
        evidence = Evidence(self._recent or trials[:1], self.launches)
        return replace(failure, figures=self._figures(), evidence=evidence)

    @property
    def _failures(self) -> int:
        return sum(not verdict.ok for verdict in self._verdicts)

    def _figures(self) -> Figures:
        return {
            "checks": len(self._verdicts),
            "failures": self._failures,
            "max_abs_error": max((v.max_abs_error for v in self._verdicts), default=None),
        }
