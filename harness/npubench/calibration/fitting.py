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
    SHARED_KNOBS,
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

FOLDS = 5
FEWEST_DESIGNS = 2 * FOLDS
_FEWEST_PAIRS = 10
_SMALLEST_ERROR = 0.02  # one design varies this much from round to round
_ROUNDS = 2
_UNKNOWN_MACHINE = 2  # a user's may be so much further off than the published ones are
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


class Fitter:
    """Each unknown is drawn towards its value in `start`, by how little it is doubted.

    It fits all measurements when it is made: `fitted` has the profiles.
    """

    def __init__(
        self,
        measurements: Sequence[Measurement],
        start: Mapping[str, Profile],
        unknowns: Sequence[Unknown],
    ):
        self.measurements, self._start, self._unknowns = measurements, start, unknowns
        self._surrogates = [m.subject.surrogate(start[m.machine]) for m in measurements]
        self.at_start_us = self.fitted_us = simulate(measurements, start)
        everything, turns = range(len(measurements)), np.zeros(len(unknowns))
        for _ in range(_ROUNDS):
            self._anchor(turns)
            turns = self._improve(everything, turns)
            self.fitted = self._profiles(turns, rounded)
            self.fitted_us = simulate(measurements, self.fitted)
        self._anchor(turns)

    def without_own(
        self, groups: Sequence[Hashable], fallback: Mapping[str, str]
    ) -> list[Profiles]:
        """For each row, the profiles that are fitted afresh without its group.

        A machine that then has no rows is unknown, and gets the profile that `fallback` names.
        """
        fits = {}
        for group in dict.fromkeys(groups):
            kept = [index for index, own in enumerate(groups) if own != group]
            profiles = self._profiles(self._improve(kept, np.zeros(len(self._unknowns))), rounded)
            seen = {self.measurements[index].machine for index in kept}
            fits[group] = profiles | {m: profiles[fallback[m]] for m in fallback.keys() - seen}
        return [fits[group] for group in groups]

    def held_out(self, fits: Sequence[Profiles], by_default: bool = False) -> list[float]:
        """Each row's latency in its fit: on its machine's profile, or on its device's default."""
        rows = [
            (m.subject, profiles[m.subject.device if by_default else m.machine])
            for m, profiles in zip(self.measurements, fits, strict=True)
        ]
        return simulate_each(lambda row: row[0].latency_us(row[1]), rows)

    def folds(self) -> list[int]:
        """Rows are dealt out in turn, so that every fold has some of each machine's."""
        return [index % FOLDS for index in range(len(self.measurements))]

    def accuracy(self, predicted: Sequence[float]) -> Accuracy:
        subjects, measured, _ = zip(*self.measurements, strict=True)
        return accuracy(subjects, predicted, measured)

    def _anchor(self, turns: Floats) -> None:
        """Scales each row's estimate to its latest simulation. No measured latency enters."""
        estimates = self._log_estimates(range(len(self.measurements)), turns, set(self._start))
        self._log_scales = np.log(self.fitted_us) - estimates

    def _improve(self, rows: Sequence[int], turns: Floats) -> Floats:
        machines = {self.measurements[row].machine for row in rows}
        measured = [self.measurements[row].latency_us for row in rows]
        offset = self._log_scales[list(rows)] - np.log(measured)

        def residuals(at: Floats) -> Floats:
            errors = self._log_estimates(rows, at, machines) + offset
            return np.concatenate([_softened(errors), at])

        def slopes(at: Floats) -> Floats:
            """Unknowns that scale the same constants share the rows' slopes."""
            errors = _softened(self._log_estimates(rows, at, machines) + offset)
            by_constants: dict[tuple[str, ...], Floats] = {}
            columns = []
            for (constants, doubt), own in self._unknowns:
                if constants not in by_constants:
                    turned = {m for knob, ms in self._unknowns if knob[0] == constants for m in ms}
                    nudged = self._log_estimates(rows, at, turned & machines, constants) + offset
                    by_constants[constants] = (_softened(nudged) - errors) / _NUDGE
                is_own = [self.measurements[row].machine in own for row in rows]
                columns.append(np.where(is_own, doubt * by_constants[constants], 0))
            return np.vstack([np.column_stack(columns), np.eye(len(at))])

        found = least_squares(residuals, turns, slopes, (-_FURTHEST, _FURTHEST), ftol=1e-3)
        return np.asarray(found.x)

    def _log_estimates(
        self, rows: Sequence[int], turns: Floats, machines: set[str], nudged: Sequence[str] = ()
    ) -> Floats:
        """NaN for the rows of other machines."""
        profiles = {name: self._profile(name, turns, float, nudged) for name in machines}
        estimates = [
            self._surrogates[row].estimate_us(self.measurements[row].subject.adapt(profile))
            if (profile := profiles.get(self.measurements[row].machine))
            else np.nan
            for row in rows
        ]
        return np.asarray(np.log(estimates))

    def _profiles(self, turns: Floats, finish: Callable[[float], float] = float) -> Profiles:
        return {name: self._profile(name, turns, finish) for name in self._start}

    def _profile(
        self,
        machine: str,
        turns: Floats,
        finish: Callable[[float], float],
        nudged: Sequence[str] = (),
    ) -> Profile:
        logs = defaultdict(float, dict.fromkeys(nudged, _NUDGE))
        for (knob, machines), turn in zip(self._unknowns, turns.tolist(), strict=True):
            for constant in knob.constants if machine in machines else ():
                logs[constant] += turn * knob.doubt
        start = self._start[machine]
        start = start.at_clock(finish(start.clock_mhz * np.exp(logs.pop("clock_mhz", 0))))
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
    own = (knob._replace(doubt=_UNKNOWN_MACHINE * knob.doubt) for knob in MACHINE_KNOBS)
    knobs = [*SHARED_KNOBS, *DEVICE_KNOBS, *own, *rate_knobs(subjects)]
    sources = error_sources("each left out of the fit")
    if clocks := [s.conditions.clock_mhz for s in subjects if s.conditions.clock_mhz]:
        start = base.at_clock(median(clocks))
        sources["clock_mhz"] = "stated with the measurements"
    else:
        knobs.append(CLOCK)
    measurements = [Measurement(subject, latency, base.name) for subject, latency in designs]
    unknowns = [Unknown(knob, frozenset({base.name})) for knob in knobs]
    fitter = Fitter(measurements, {base.name: start}, unknowns)
    held_out = fitter.accuracy(fitter.held_out(fitter.without_own(fitter.folds(), {})))
    profile = fitter.fitted[base.name].model_copy(update={**errors_of(held_out), "processors": ()})
    return Calibration(
        base=base.name,
        text=profile_text(profile, base, sources, f"fitted to {len(designs)} measured designs"),
        before=fitter.accuracy(fitter.at_start_us),
        after=fitter.accuracy(fitter.fitted_us),
        held_out=held_out,
    )


def simulate(measurements: Sequence[Measurement], profiles: Mapping[str, Profile]) -> list[float]:
    return simulate_each(lambda m: m.subject.latency_us(profiles[m.machine]), measurements)


def errors_of(held_out: Accuracy) -> dict[str, float]:
    """The errors that a profile states. With too few pairs, a ratio is given a latency's."""
    ratios = held_out.ratio_errors if len(held_out.ratio_errors) >= _FEWEST_PAIRS else ()
    samples = {"relative_error": held_out.errors, "ratio_error": ratios or held_out.errors}
    return {
        name: max(round(float(np.percentile(errors, 200 / 3)), 3), _SMALLEST_ERROR)
        for name, errors in samples.items()
    }


def error_sources(how: str) -> dict[str, str]:
    return {
        "relative_error": f"two latencies in three, {how}, are within it",
        "ratio_error": "and so are two in three of the ratios between near variants",
    }


def _softened(log_errors: Floats) -> Floats:
    """Its square is that of the error near 0, and grows in proportion to the error far from 0."""
    scaled = log_errors / _NOISE
    softened: Floats = scaled * np.sqrt(2 / (1 + np.sqrt(1 + scaled**2 / 2)))
    return softened
