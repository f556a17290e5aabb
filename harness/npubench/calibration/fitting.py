"""Fits profiles to measured latencies.

Simulating every row for every trial value would take hours. So each round minimises the error of
a quick estimate, scaled row by row to agree with the last simulation, and then simulates again.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from npubench.calibration.constants import (
    CLOCK,
    DEVICE_KNOBS,
    MACHINE_KNOBS,
    Knob,
    profile_text,
    rate_knobs,
    rounded,
    value_of,
    with_values,
)
from npubench.calibration.prediction import Accuracy, accuracy, simulate_each
from npubench.calibration.subject import Subject
from npubench.errors import InputError
from npubench.simulator.profile import Profile, select_profile
from npubench.simulator.timing.prices import Floats
from npubench.simulator.timing.surrogate import Surrogate

FOLDS = 5
FEWEST_DESIGNS = 2 * FOLDS
_SMALLEST_MARGIN = 0.02  # one design varies this much from round to round
_ROUNDS = 2
_NOISE = 0.06  # of one design from run to run; a larger error counts for less than its square
_NUDGE = 1e-4
_FURTHEST = 6.0  # that a knob may turn, in units of its doubt


class Measurement(NamedTuple):
    subject: Subject
    latency_us: float
    machine: str  # the name of its profile


class Unknown(NamedTuple):
    """One knob, turned alike in the profiles of these machines."""

    knob: Knob
    machines: frozenset[str]


Profiles = dict[str, Profile]


@dataclass(frozen=True)
class _Row:
    measurement: Measurement
    surrogate: Surrogate
    at_start_us: float


class Fitter:
    """Each unknown is drawn towards its value in `start`, by how little it is doubted."""

    def __init__(
        self,
        measurements: Sequence[Measurement],
        start: Mapping[str, Profile],
        unknowns: Sequence[Unknown],
    ):
        self.measurements, self._start, self._unknowns = measurements, start, unknowns
        self.at_start_us = simulate(measurements, start)
        self._rows = [
            _Row(m, m.subject.surrogate(start[m.machine]), latency)
            for m, latency in zip(measurements, self.at_start_us, strict=True)
        ]

    def fit(self, chosen: Sequence[int] | None = None) -> Profiles:
        """To the measurements at the positions chosen, by default all."""
        rows = self._rows if chosen is None else [self._rows[index] for index in chosen]
        turns, simulated = np.zeros(len(self._unknowns)), [row.at_start_us for row in rows]
        for later_rounds in reversed(range(_ROUNDS)):
            turns = self._improve(rows, turns, np.array(simulated))
            if later_rounds:
                simulated = simulate([row.measurement for row in rows], self._profiles(turns))
        return self._profiles(turns, rounded)

    def held_out(self, groups: Sequence[Hashable], fallback: Mapping[str, str]) -> list[float]:
        """Each row's latency under profiles fitted without its group.

        A machine that then has no rows is unknown, and gets the profile that `fallback` names.
        """
        latencies: dict[int, float] = {}
        for group in dict.fromkeys(groups):
            kept = [index for index, own in enumerate(groups) if own != group]
            left = [index for index, own in enumerate(groups) if own == group]
            profiles = self.fit(kept)
            seen = {self.measurements[index].machine for index in kept}
            profiles |= {name: profiles[fallback[name]] for name in fallback.keys() - seen}
            found = simulate([self.measurements[index] for index in left], profiles)
            latencies |= zip(left, found, strict=True)
        return [latencies[index] for index in range(len(groups))]

    def folds(self) -> list[int]:
        """Rows are dealt out in turn, so that every fold has some of each machine's."""
        return [index % FOLDS for index in range(len(self.measurements))]

    def accuracy(self, predicted: Sequence[float]) -> Accuracy:
        subjects, measured, _ = zip(*self.measurements, strict=True)
        return accuracy(subjects, predicted, measured)

    def _improve(self, rows: Sequence[_Row], turns: Floats, simulated: Floats) -> Floats:
        machines = {row.measurement.machine for row in rows}
        measured = np.array([row.measurement.latency_us for row in rows])
        offset = np.log(simulated / measured) - self._log_estimates(rows, turns, machines)

        def residuals(at: Floats) -> Floats:
            errors = self._log_estimates(rows, at, machines) + offset
            return np.concatenate([_softened(errors), at])

        def slopes(at: Floats) -> Floats:
            errors = self._log_estimates(rows, at, machines) + offset
            columns = []
            for unknown, nudge in zip(self._unknowns, np.eye(len(at)) * _NUDGE, strict=True):
                nudged = self._log_estimates(rows, at + nudge, unknown.machines) + offset
                columns.append(np.nan_to_num(_softened(nudged) - _softened(errors)) / _NUDGE)
            return np.vstack([np.column_stack(columns), np.eye(len(at))])

        found = least_squares(residuals, turns, slopes, (-_FURTHEST, _FURTHEST), ftol=3e-3)
        return np.asarray(found.x)

    def _log_estimates(
        self, rows: Sequence[_Row], turns: Floats, machines: set[str] | frozenset[str]
    ) -> Floats:
        """NaN for the rows of other machines."""
        profiles = {name: self._profile(name, turns, float) for name in machines}
        estimates = [
            row.surrogate.estimate_us(row.measurement.subject.adapt(profile))
            if (profile := profiles.get(row.measurement.machine))
            else np.nan
            for row in rows
        ]
        return np.asarray(np.log(estimates))

    def _profiles(self, turns: Floats, finish: Callable[[float], float] = float) -> Profiles:
        return {name: self._profile(name, turns, finish) for name in self._start}

    def _profile(self, machine: str, turns: Floats, finish: Callable[[float], float]) -> Profile:
        logs: dict[str, float] = defaultdict(float)
        for (knob, machines), turn in zip(self._unknowns, turns.tolist(), strict=True):
            for constant in knob.constants if machine in machines else ():
                logs[constant] += turn * knob.doubt
        start = self._start[machine]
        values = {name: finish(value_of(start, name) * np.exp(log)) for name, log in logs.items()}
        return with_values(start, values)


@dataclass(frozen=True)
class Calibration:
    base: str  # the profile that it started from
    text: str  # of the new profile's file
    before: Accuracy
    after: Accuracy
    held_out: Accuracy


def calibrate(designs: Sequence[tuple[Subject, float]]) -> Calibration:
    """Fits one machine's designs and their latencies, from the nearest shipped profile."""
    if len(designs) < FEWEST_DESIGNS:
        raise InputError(
            f"a fit needs measured latencies of at least {FEWEST_DESIGNS} different designs, "
            f"and there are {len(designs)}. Modelled latencies never count."
        )
    subjects = [subject for subject, _ in designs]
    start = base = select_profile(subjects[0].device, subjects[0].conditions.host)
    knobs = [*DEVICE_KNOBS, *MACHINE_KNOBS, *rate_knobs(subjects)]
    sources = {"relative_error": "two designs in three, each left out of the fit, are within it"}
    if clocks := [s.conditions.clock_mhz for s in subjects if s.conditions.clock_mhz]:
        start = base.model_copy(update={"clock_mhz": median(clocks)})
        sources["clock_mhz"] = "stated with the measurements"
    else:
        knobs.append(CLOCK)
    measurements = [Measurement(subject, latency, base.name) for subject, latency in designs]
    unknowns = [Unknown(knob, frozenset({base.name})) for knob in knobs]
    fitter = Fitter(measurements, {base.name: start}, unknowns)
    fitted, held_out = fitter.fit(), fitter.accuracy(fitter.held_out(fitter.folds(), {}))
    margin = max(tie_margin(held_out), _SMALLEST_MARGIN)
    profile = fitted[base.name].model_copy(update={"relative_error": margin, "processors": ()})
    return Calibration(
        base=base.name,
        text=profile_text(profile, base, sources, f"fitted to {len(designs)} measured designs"),
        before=fitter.accuracy(fitter.at_start_us),
        after=fitter.accuracy(simulate(measurements, fitted)),
        held_out=held_out,
    )


def simulate(measurements: Sequence[Measurement], profiles: Mapping[str, Profile]) -> list[float]:
    return simulate_each(lambda m: m.subject.latency_us(profiles[m.machine]), measurements)


def tie_margin(held_out: Accuracy) -> float:
    """A profile's `relative_error`: two rows in three are predicted within it."""
    return round(held_out.percentile(200 / 3), 3)


def _softened(log_errors: Floats) -> Floats:
    """Its square is that of the error near 0, and grows in proportion to the error far from 0."""
    scaled = log_errors / _NOISE
    softened: Floats = scaled * np.sqrt(2 / (1 + np.sqrt(1 + scaled**2 / 2)))
    return softened
