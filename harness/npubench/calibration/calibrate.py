"""Fits a profile to one machine's measurements, starting from the nearest shipped profile."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from npubench.calibration.accuracy import Accuracy
from npubench.calibration.constants import (
    CLOCK,
    DEVICE_KNOBS,
    MACHINE_KNOBS,
    profile_text,
    rate_knobs,
)
from npubench.calibration.fitting import Fitter, Measurement, Unknown, simulate, tie_margin
from npubench.calibration.subject import Subject
from npubench.errors import InputError
from npubench.simulator.profile import select_profile

FEWEST_DESIGNS = 10  # two for each fold
_SMALLEST_MARGIN = 0.02  # one design varies this much from round to round


@dataclass(frozen=True)
class Calibration:
    base: str  # the profile that it started from
    text: str  # of the new profile's file
    before: Accuracy
    after: Accuracy
    held_out: Accuracy


def calibrate(designs: Sequence[tuple[Subject, float]]) -> Calibration:
    """Takes each design with its measured latency."""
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
