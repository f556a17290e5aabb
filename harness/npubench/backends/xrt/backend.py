"""Decides which cases of a batch go to the NPU, and what becomes of the others."""

import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import cache
from typing import ClassVar

from npubench.backends.interface import Figures, Outcome, Variants
from npubench.backends.simulated import Simulator
from npubench.backends.xrt.contender import Contender
from npubench.backends.xrt.identity import Npu
from npubench.backends.xrt.lock import exclusive
from npubench.backends.xrt.options import XrtOptions
from npubench.backends.xrt.rounds import Rounds
from npubench.backends.xrt.session import DRIVER_LIMIT_S
from npubench.errors import UnavailableError
from npubench.matrix.case import Case
from npubench.npu import txn
from npubench.simulator.machine import RELOADED
from npubench.status import Status
from npubench.toolchains.interface import Artifact
from npubench.toolchains.peano import HOW_TO_INSTALL, find_peano

SIMULATED_BECAUSE = "simulated, because "
_LONGEST_US = 1.5e6

_log = logging.getLogger(__name__)

Finished = tuple[Artifact, Outcome]


class Hardware:
    """With `falls_back`, what this NPU cannot run is simulated. Otherwise it is skipped."""

    preparation: ClassVar = Simulator.preparation
    checks = True

    def __init__(self, npu: Npu, options: XrtOptions, simulator: Simulator, falls_back: bool):
        self.npu, self._options = npu, options
        self._simulator, self._falls_back = simulator, falls_back
        self._rounds = Rounds(npu, options)
        self._announced: set[str] = set()
        self._columns: Figures = {"backend": "xrt", "latency_source": "measured", **npu.provenance}
        self._lack_of_peano = cache(_lack_of_peano)

    def columns(self, case: Case) -> Figures:
        if self._falls_back and (case.keys["device"] != self.npu.device or self._lack(case)):
            return self._simulator.columns(case)
        return self._columns

    def measures(self, artifact: Artifact) -> bool:
        return self._obstacle(artifact) is None

    def recall(self, artifact: Artifact, trials_key: Sequence[str]) -> Outcome | None:
        if not self._falls_back or (obstacle := self._obstacle(artifact)) is None:
            return None
        outcome = self._simulator.recall(artifact, trials_key)
        if outcome is None:
            return None
        self._announce(obstacle)
        return outcome.noting(SIMULATED_BECAUSE + obstacle)

    def require(self, cases: Sequence[Case]) -> None:
        if not self._falls_back:
            for case in cases:
                if case.keys["device"] == self.npu.device and (lack := self._lack(case)):
                    raise UnavailableError(f"{case.title} cannot go to the NPU: {lack}")

    def prepare(self) -> None:
        self._simulator.prepare()

    def execute(self, batch: Sequence[Variants], jobs: int) -> Generator[Finished, None, None]:
        """All simulation ends before any timing starts, since the two would share DRAM."""
        artifacts = [artifact for variants in batch for artifact in variants.artifacts]
        obstacles = {a: obstacle for a in artifacts if (obstacle := self._obstacle(a))}
        yield from self._divert(batch, obstacles, jobs)

        runnable = [artifact for artifact in artifacts if artifact not in obstacles]
        with ThreadPoolExecutor(jobs) as pool:
            predictions = dict(zip(runnable, pool.map(self._predict, runnable), strict=True))
        for artifact in runnable:
            predicted_us = predictions[artifact].figures.get("predicted_us")
            if isinstance(predicted_us, float) and predicted_us > _LONGEST_US:
                detail = (
                    f"modelled at {predicted_us / 1e6:.1f} s, "
                    f"and the driver ends a launch at {DRIVER_LIMIT_S} s"
                )
                skipped = Outcome(Status.SKIPPED, detail)
                yield artifact, self._merge(skipped, predictions.pop(artifact))
        if predictions:
            yield from self._measure(_only(batch, predictions.__contains__), predictions)

    def _obstacle(self, artifact: Artifact) -> str | None:
        """XRT would load a binary for the other device, so the stream's own header decides."""
        target = txn.decode_header(artifact.insts).device.name
        if target != self.npu.device:
            return f"the binary is for {target}, and this NPU is an {self.npu.device}"
        return artifact.not_runnable

    def _lack(self, case: Case) -> str | None:
        needs_peano = (case.keys["op"], case.keys["toolchain"]) == ("matmul", "builtin")
        return self._lack_of_peano() if needs_peano else None

    def _divert(
        self, batch: Sequence[Variants], obstacles: dict[Artifact, str], jobs: int
    ) -> Iterator[Finished]:
        if not self._falls_back:
            for artifact, obstacle in obstacles.items():
                yield artifact, Outcome(Status.SKIPPED, obstacle, figures=self._columns)
            return
        for obstacle in obstacles.values():
            self._announce(obstacle)
        with closing(self._simulator.execute(_only(batch, obstacles.__contains__), jobs)) as done:
            for artifact, outcome in done:
                yield artifact, outcome.noting(SIMULATED_BECAUSE + obstacles[artifact])

    def _announce(self, obstacle: str) -> None:
        if obstacle not in self._announced:
            self._announced.add(obstacle)
            _log.warning("Simulating some cases, because %s.", obstacle)

    def _predict(self, artifact: Artifact) -> Outcome:
        """A design that the simulator cannot follow, or finds fault with, is measured anyway."""
        try:
            machine = self._simulator.machine(artifact)
            launch = machine.time(artifact.argument_bytes)
        except Exception as error:
            return Outcome(Status.OK, f"no prediction, because the simulator says: {error}")
        figures: Figures = {
            "predicted_us": launch.latency_us,
            "bytes_read": launch.bytes_read,
            "bytes_written": launch.bytes_written,
            "timing_profile": machine.profile.name,
        }
        warnings = "\n".join(f"warning: {text}" for text in launch.warnings)
        return Outcome(Status.OK, warnings, figures=figures)

    def _measure(
        self, batch: Sequence[Variants], predictions: dict[Artifact, Outcome]
    ) -> Iterator[Finished]:
        with exclusive(self.npu), closing(self._rounds):
            for variants in batch:
                sample_s = self._options.sample_s
                contenders = (
                    Contender(a, variants, sample_s, reloads=RELOADED in predictions[a].detail)
                    for a in variants.artifacts
                )
                for contender, outcome in self._rounds.measure(contenders):
                    yield contender.artifact, self._merge(outcome, predictions[contender.artifact])

    def _merge(self, outcome: Outcome, prediction: Outcome) -> Outcome:
        figures = {**self._columns, **prediction.figures, **outcome.figures}
        return replace(outcome, figures=figures).noting(prediction.detail)


def _only(batch: Sequence[Variants], wanted: Callable[[Artifact], bool]) -> list[Variants]:
    return [
        replace(variants, case_ids={a: i for a, i in variants.case_ids.items() if wanted(a)})
        for variants in batch
    ]


def _lack_of_peano() -> str | None:
    try:
        return None if find_peano() else f"its core program needs Peano: {HOW_TO_INSTALL}"
    except UnavailableError as error:
        return str(error)
