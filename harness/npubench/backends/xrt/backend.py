"""An NPU as a back end: predicts each launch on the simulator, and then measures it."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace

from npubench.backends.interface import Figures, Lineup, Outcome, driver_limit_note
from npubench.backends.simulated import Simulator, figures_of
from npubench.backends.xrt.contender import Contender
from npubench.backends.xrt.identity import Npu
from npubench.backends.xrt.lock import exclusive
from npubench.backends.xrt.process import XrtOptions
from npubench.backends.xrt.rounds import Rounds
from npubench.status import CoreCheck, Status
from npubench.toolchains.interface import Artifact

_LONGEST_US = 1.5e6


@dataclass(frozen=True)
class _Prediction:
    remarks: str
    figures: Figures = field(default_factory=Figures)
    needs_reload: bool = False
    modelled_us: float | None = None  # on a virtual NPU, where it stands for the samples

    def added_to(self, outcome: Outcome) -> Outcome:
        if outcome.status is Status.OK and self.modelled_us is not None:
            outcome = replace(outcome, samples_us=(self.modelled_us,))
        elif outcome.status is Status.OK and not outcome.samples_us:
            outcome = replace(outcome, status=Status.SKIPPED)
        return outcome.adding(self.figures).noting(self.remarks)


class Hardware:
    def __init__(self, npu: Npu, options: XrtOptions, simulator: Simulator):
        self.npu, self._options, self._simulator = npu, options, simulator
        self._rounds = Rounds(npu, options)

    @property
    def figures(self) -> Figures:
        source = "model" if self.npu.is_virtual else "measured"
        return {"backend": "xrt", "latency_source": source, **self.npu.provenance}

    def execute(
        self, batch: Sequence[Lineup], jobs: int
    ) -> Generator[tuple[Artifact, Outcome], None, None]:
        """All simulation ends before any timing starts, since the two would share DRAM."""
        artifacts = [artifact for lineup in batch for artifact in lineup.case_ids]
        with ThreadPoolExecutor(jobs) as pool:
            predictions = dict(zip(artifacts, pool.map(self._predict, artifacts), strict=True))
        for artifact in artifacts:
            predicted_us = predictions[artifact].figures.get("predicted_us", 0)
            if detail := driver_limit_note(predicted_us, _LONGEST_US):
                yield artifact, predictions.pop(artifact).added_to(Outcome(Status.SKIPPED, detail))
        if predictions:
            yield from self._measure(batch, predictions)

    def _predict(self, artifact: Artifact) -> _Prediction:
        """A design that the simulator cannot follow, or finds fault with, is measured anyway."""
        try:
            machine = self._simulator.machine(artifact)
            launch = machine.time(artifact.argument_bytes)
        except Exception as error:
            return _Prediction(f"no prediction, because the simulator says: {error}")
        warnings = "\n".join(launch.warning_lines)
        if self.npu.is_virtual:
            modelled = figures_of(launch, machine.profile)
            modelled["core_check"] = launch.core_check and CoreCheck.EXECUTED
            return _Prediction(warnings, modelled, launch.needs_reload, launch.latency_us)
        figures: Figures = {
            "predicted_us": launch.latency_us,
            "bytes_read": launch.bytes_read,
            "bytes_written": launch.bytes_written,
            "kernel_cycles": launch.kernel_cycles,
            "timing_profile": machine.profile.name,
        }
        return _Prediction(warnings, figures, launch.needs_reload)

    def _measure(
        self, batch: Sequence[Lineup], predictions: Mapping[Artifact, _Prediction]
    ) -> Iterator[tuple[Artifact, Outcome]]:
        with exclusive(self.npu), closing(self._rounds):
            for lineup in batch:
                contenders = (
                    Contender(a, lineup, self._options.sample_s, predictions[a].needs_reload)
                    for a in lineup.case_ids
                    if a in predictions
                )
                for contender, outcome in self._rounds.measure(contenders):
                    yield contender.artifact, predictions[contender.artifact].added_to(outcome)
