"""Modelled latencies for the rows of a sheet, and how far they are from measured ones."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import TypeVar

import numpy as np
import pyarrow as pa

from npubench.backends.interface import driver_limit_note
from npubench.calibration.sheet import Line
from npubench.calibration.sheet_keys import subject_of
from npubench.calibration.subject import Subject
from npubench.compiler.errors import IllegalError
from npubench.errors import InputError
from npubench.host import usable_cores
from npubench.npu.kernels import Kernel
from npubench.simulator.errors import SimulationError
from npubench.simulator.machine import warm_up
from npubench.simulator.profile import Profile, select_profile

_In = TypeVar("_In")
_Out = TypeVar("_Out")

_CLEAR_DIFFERENCE = 0.10  # two measurements closer than this have no order to get right
_NEAR = 1.5  # only two predictions within this factor could be taken for a tie
_COLUMNS = pa.schema(
    {
        "id": pa.string(),
        "predicted_us": pa.float64(),
        "latency_source": pa.string(),
        "checks": pa.int64(),
        "timing_profile": pa.string(),
        "detail": pa.string(),
    }
)


@dataclass(frozen=True)
class Prediction:
    """Without a subject, `detail` says why the row could not be built or run."""

    line: Line
    detail: str
    subject: Subject | None = None
    latency_us: float | None = None
    profile: str | None = None


def predict(lines: Sequence[Line], requested: Profile | None = None) -> list[Prediction]:
    """A profile that is requested serves the rows of its device."""
    return simulate_each(partial(_predict, requested=requested), lines)


def simulate_each(job: Callable[[_In], _Out], items: Iterable[_In]) -> list[_Out]:
    """On every core: the engine runs outside Python's lock."""
    warm_up()
    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(job, items))


def _predict(line: Line, requested: Profile | None) -> Prediction:
    if requested and not line.words.keys() & {"device", "host"}:
        line = replace(line, words={**line.words, "device": requested.device})
    try:
        subject = subject_of(line)
        profile, notes = _profile_for(subject, requested)
        latency_us = subject.latency_us(profile)
    except (InputError, IllegalError, SimulationError) as error:
        return Prediction(line, f"no prediction: {error}")
    notes += _kernel_notes(subject, profile)
    detail = "; ".join(filter(None, [*subject.notes, *notes, driver_limit_note(latency_us)]))
    return Prediction(line, detail, subject, latency_us, profile.name)


def _kernel_notes(subject: Subject, profile: Profile) -> list[str]:
    if not subject.keys.get("kernel_repeats"):
        return []
    kernel, dtype, rate = (
        subject.keys["kernel"],
        subject.keys["dtype"],
        subject.adapt(profile).core.rate,
    )
    if kernel.is_block_float:
        return ["computed as bfp16"]
    if not kernel.is_native and rate(kernel, dtype) == profile.core.rate(Kernel.SCALAR, dtype):
        return [f"{kernel} has no measured rate for {dtype}, so that of a scalar loop is assumed"]
    return []


def _profile_for(subject: Subject, requested: Profile | None) -> tuple[Profile, list[str]]:
    if requested and requested.device == subject.device:
        return requested, []
    host = subject.conditions.host
    profile = select_profile(subject.device, host)
    notes = [f"profile {requested.name} is for {requested.device}"] if requested else []
    if host and not profile.describes(host):
        notes.append(f"this host has no profile, so that of {subject.device} is used")
    return profile, notes


def as_table(predictions: Sequence[Prediction]) -> pa.Table:
    rows = [
        (p.line.id, p.latency_us and round(p.latency_us, 2), "model", 0, p.profile, p.detail)
        for p in predictions
    ]
    records = [dict(zip(_COLUMNS.names, row, strict=True)) for row in rows]
    return pa.Table.from_pylist(records, _COLUMNS)


@dataclass(frozen=True)
class Accuracy:
    """Errors are relative to the measurement."""

    errors: tuple[float, ...]
    pairs: int
    pairs_in_order: int
    ratio_errors: tuple[float, ...]  # of the ratio of two variants whose predictions are near

    def percentile(self, percent: float) -> float:
        return float(np.percentile(self.errors, percent))

    def __str__(self) -> str:
        text = f"median error {self.percentile(50):.1%}, 90th percentile {self.percentile(90):.1%}"
        if self.pairs:
            text += (
                f", {self.pairs_in_order} of {self.pairs} same-shape pairs in the right order "
                f"({self.pairs_in_order / self.pairs:.1%})"
            )
        return text


def accuracy(
    subjects: Sequence[Subject], predicted: Sequence[float], measured: Sequence[float]
) -> Accuracy:
    """A pair is two rows with one machine, shape and input type, whose measurements differ."""
    alike = defaultdict(list)
    for subject, guess, truth in zip(subjects, predicted, measured, strict=True):
        machine = subject.device, subject.conditions.host.lower()
        alike[machine, subject.keys["shape"], subject.keys["dtype"]].append((truth, guess))
    ratios = [
        (slow / fast, slow_guess / fast_guess)
        for rows in alike.values()
        for (fast, fast_guess), (slow, slow_guess) in combinations(sorted(rows), 2)
    ]
    in_order = [guess > 1 for truth, guess in ratios if truth > 1 + _CLEAR_DIFFERENCE]
    ratio_errors = [abs(guess / truth - 1) for truth, guess in ratios if 1 / _NEAR < guess < _NEAR]
    errors = (abs(guess / truth - 1) for guess, truth in zip(predicted, measured, strict=True))
    return Accuracy(tuple(errors), len(in_order), sum(in_order), tuple(ratio_errors))


def accuracy_of(predictions: Sequence[Prediction]) -> Accuracy | None:
    """Over the rows that have both a prediction and a measurement."""
    scored = [
        (p.subject, p.latency_us, p.line.amounts["latency_us"])
        for p in predictions
        if p.subject and p.latency_us and "latency_us" in p.line.amounts
    ]
    return accuracy(*zip(*scored, strict=True)) if scored else None
