"""Fits the shipped timing profiles to silicon.csv, and draws the plot of docs/timing.md.

Run as `python measurements/refit.py`. It prints the tables of that page.
"""

import tomllib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

from npubench.calibration.constants import (
    CLOCK,
    DEVICE_KNOBS,
    MACHINE_KNOBS,
    profile_text,
    rate_knobs,
)
from npubench.calibration.fitting import (
    Fitter,
    Measurement,
    Profiles,
    Unknown,
    simulate,
    tie_margin,
)
from npubench.calibration.prediction import Accuracy, accuracy
from npubench.calibration.sheet import Line, read_sheet
from npubench.calibration.sheet_keys import subject_of
from npubench.simulator.profile import SHIPPED, load_profile

SHEET = Path(__file__).with_name("silicon.csv")
PLOT = Path(__file__).parents[1] / "docs" / "timing.svg"


class Kind(NamedTuple):
    """A table of machines.toml."""

    device: str
    processors: Sequence[str] = ()
    clock_mhz: float | None = None
    clock_source: str = ""
    fits_clock: bool = False


_TABLES = tomllib.loads(SHEET.with_name("machines.toml").read_text(encoding="utf-8"))
KINDS = {name: Kind(**table) for name, table in _TABLES.items()}
DEFAULTS = {name: kind.device for name, kind in KINDS.items()}
DEVICES = list(dict.fromkeys(DEFAULTS.values()))


def starting_profiles() -> Profiles:
    return {
        name: load_profile(f"{kind.device}-published").model_copy(
            update={"name": name, "processors": tuple(kind.processors)}
            | ({"clock_mhz": kind.clock_mhz} if kind.clock_mhz else {})
        )
        for name, kind in KINDS.items()
    }


def measurement_of(line: Line, start: Profiles) -> Measurement:
    subject = subject_of(line)
    machines = (name for name in start if start[name].describes(subject.conditions.host))
    return Measurement(subject, line.amounts["latency_us"], next(machines, subject.device))


def unknowns_of(measurements: Sequence[Measurement]) -> list[Unknown]:
    unknowns = [Unknown(CLOCK, frozenset({name})) for name in KINDS if KINDS[name].fits_clock]
    for device in DEVICES:
        machines = frozenset(name for name in KINDS if DEFAULTS[name] == device)
        subjects = [m.subject for m in measurements if m.subject.device == device]
        unknowns += [Unknown(knob, machines) for knob in (*DEVICE_KNOBS, *rate_knobs(subjects))]
    for name in dict.fromkeys(m.machine for m in measurements):
        unknowns += [Unknown(knob, frozenset({name})) for knob in MACHINE_KNOBS]
    return unknowns


def accuracy_where(
    measurements: Sequence[Measurement], predicted: Sequence[float], chosen: Sequence[bool]
) -> Accuracy:
    rows = zip(measurements, predicted, chosen, strict=True)
    kept = [(m.subject, guess, m.latency_us) for m, guess, is_chosen in rows if is_chosen]
    return accuracy(*zip(*kept, strict=True))


def write_profiles(
    fitted: Profiles, measurements: Sequence[Measurement], held_out: Sequence[float]
) -> None:
    counts = Counter(m.machine for m in measurements)
    written: Profiles = {}
    for name, kind in KINDS.items():
        on_device = [m.subject.device == kind.device for m in measurements]
        margin = tie_margin(accuracy_where(measurements, held_out, on_device))
        written[name] = fitted[name].model_copy(update={"relative_error": margin})
        sources = {"relative_error": "two rows in three, each left out of the fit, are within it"}
        if name == kind.device:
            base = load_profile(f"{name}-published")
            source = f"fitted to the {sum(on_device)} {name} rows"
            own = f"the {counts[name]} rows that name no host"
            for knob in (CLOCK, *MACHINE_KNOBS) if counts[name] else ():
                sources |= dict.fromkeys(knob.constants, f"fitted to {own}")
        else:
            base = written[kind.device]
            source = f"fitted to this machine's {counts[name]} rows"
            sources |= {"clock_mhz": kind.clock_source} if kind.clock_mhz else {}
        text = profile_text(written[name], base, sources, source)
        heading = "# Written by measurements/refit.py from measurements/silicon.csv.\n"
        (SHIPPED / f"{name}.toml").write_text(heading + text, encoding="utf-8")


def draw(measurements: Sequence[Measurement], panels: dict[str, list[float]]) -> None:
    figure = Figure(figsize=(10, 5.2), layout="constrained")
    span = 100, 400_000
    for axes, (title, predicted) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        band = [[0.7 * end for end in span], [1.3 * end for end in span]]
        axes.fill_between(span, *band, color="0.9", label="within 30%")
        axes.plot(span, span, color="0.4", linewidth=0.8)
        for name in dict.fromkeys(m.machine for m in measurements):
            rows = zip(measurements, predicted, strict=True)
            points = [(m.latency_us, guess) for m, guess in rows if m.machine == name]
            label = name if KINDS[name].processors else f"{name}, host unknown"
            marker = "o^sD"[DEVICES.index(DEFAULTS[name])]
            axes.plot(*zip(*points, strict=True), marker, markersize=4, alpha=0.8, label=label)
        axes.set(xscale="log", yscale="log", xlim=span, ylim=span, aspect=1, title=title)
        axes.set(xlabel="measured (µs)", ylabel="predicted (µs)")
    figure.axes[0].legend(loc="upper left", fontsize="small", frameon=False)
    with rc_context({"svg.hashsalt": "npubench", "svg.fonttype": "none"}):
        figure.savefig(PLOT, metadata={"Date": None, "Creator": None})


def print_row(label: str, found: Accuracy) -> None:
    order = f"{found.pairs_in_order} of {found.pairs}" if found.pairs else "no pairs"
    errors = f"{found.percentile(50):.1%} | {found.percentile(90):.1%}"
    print(f"| {label} | {len(found.errors)} | {errors} | {order} |", flush=True)


def main() -> None:
    lines, start = read_sheet(SHEET), starting_profiles()
    measurements = [measurement_of(line, start) for line in lines]
    fitter = Fitter(measurements, start, unknowns_of(measurements))
    print_row("Published figures, no fit", fitter.accuracy(fitter.at_start_us))
    fitted = fitter.fit()
    print_row("Fitted to all rows", fitter.accuracy(simulate(measurements, fitted)))
    by_fold = fitter.held_out(fitter.folds(), DEFAULTS)
    print_row("Five folds, each left out", fitter.accuracy(by_fold))
    write_profiles(fitted, measurements, by_fold)
    sources = [line.words["source"].split()[0] for line in lines]
    by_source = fitter.held_out(sources, DEFAULTS)
    print_row("Each source left out", fitter.accuracy(by_source))
    for source in dict.fromkeys(sources):
        print_row(source, accuracy_where(measurements, by_source, [s == source for s in sources]))
    draw(measurements, {"Five folds, each left out": by_fold, "Each source left out": by_source})


if __name__ == "__main__":
    main()
