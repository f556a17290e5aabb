"""Fits the shipped timing profiles to the sheets here, and draws the plot of docs/timing.md.

Run as `python measurements/refit.py`. It prints the tables of that page.
"""

import tomllib
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

from npubench.calibration.constants import (
    DEVICE_KNOBS,
    MACHINE_KNOBS,
    SHARED_KNOBS,
    profile_text,
    rate_knobs,
)
from npubench.calibration.fitting import (
    Fitter,
    Measurement,
    Profiles,
    Unknown,
    error_sources,
    errors_of,
)
from npubench.calibration.prediction import Accuracy, accuracy
from npubench.calibration.sheet import Line, read_sheet
from npubench.calibration.sheet_keys import subject_of
from npubench.simulator.profile import SHIPPED, load_profile

HERE = Path(__file__).parent
SHEETS = "silicon.csv", "silicon-more.csv", "transfers.csv"
FEWEST_ROWS = 5  # for a machine to count as known
PLOT = Path(__file__).parents[1] / "docs" / "timing.svg"


class Kind(NamedTuple):
    """A table of machines.toml."""

    device: str
    extends: str | None = None  # the profile that it would get if it had none
    processors: Sequence[str] = ()
    clock_mhz: float | None = None
    clock_source: str = ""


_TABLES = tomllib.loads((HERE / "machines.toml").read_text(encoding="utf-8"))
KINDS = {name: Kind(**table) for name, table in _TABLES.items()}
FALLBACKS = {name: kind.extends or name for name, kind in KINDS.items()}
DEVICES = list(dict.fromkeys(kind.device for kind in KINDS.values()))


def starting_profiles() -> Profiles:
    profiles = {}
    for name, kind in KINDS.items():
        published = load_profile(f"{kind.device}-published")
        profiles[name] = published.at_clock(kind.clock_mhz or published.clock_mhz).model_copy(
            update={"name": name, "processors": tuple(kind.processors)}
        )
    return profiles


def measurement_of(line: Line, start: Profiles) -> Measurement:
    subject = subject_of(line)
    machines = (name for name in start if start[name].describes(subject.conditions.host))
    return Measurement(subject, line.amounts["latency_us"], next(machines, subject.device))


def source_of(line: Line) -> str:
    """Its repository or archive."""
    name = line.words["source"].removeprefix("https://github.com/").split()[0]
    return "/".join(name.split("/")[:2])


def unknowns_of(measurements: Sequence[Measurement]) -> list[Unknown]:
    """A device's default has no knobs of its own, so it is the middle of the machines."""
    unknowns = [Unknown(knob, frozenset(KINDS)) for knob in SHARED_KNOBS]
    for device in DEVICES:
        machines = frozenset(name for name in KINDS if KINDS[name].device == device)
        subjects = [m.subject for m in measurements if m.subject.device == device]
        unknowns += [Unknown(knob, machines) for knob in (*DEVICE_KNOBS, *rate_knobs(subjects))]
    for name in dict.fromkeys(m.machine for m in measurements if m.machine not in DEVICES):
        unknowns += [Unknown(knob, frozenset({name})) for knob in MACHINE_KNOBS]
    return unknowns


def accuracy_where(
    measurements: Sequence[Measurement], predicted: Sequence[float], chosen: Sequence[bool]
) -> Accuracy:
    rows = zip(measurements, predicted, chosen, strict=True)
    kept = [(m.subject, guess, m.latency_us) for m, guess, is_chosen in rows if is_chosen]
    return accuracy(*zip(*kept, strict=True))


def is_design(measurement: Measurement) -> bool:
    """The transfers are fitted too, but are scored apart."""
    return bool(measurement.subject.keys["op"] != "transfer")


def write_profiles(fitter: Fitter, by_fold: Sequence[float], unknown: Sequence[float]) -> None:
    measurements = fitter.measurements
    counts = Counter(m.machine for m in measurements)
    written: Profiles = {}
    for name, kind in KINDS.items():
        on_device = [m.subject.device == kind.device for m in measurements]
        scored = [m.subject.device == kind.device and is_design(m) for m in measurements]
        is_known = name not in DEVICES and counts[name] >= FEWEST_ROWS
        errors = errors_of(accuracy_where(measurements, by_fold if is_known else unknown, scored))
        sources = error_sources(f"each without its {'fold' if is_known else 'source and machine'}")
        sources["clock_mhz"] = kind.clock_source
        if kind.extends:
            base, source = written[kind.extends], f"fitted to its {counts[name]} rows"
        else:
            base, source = load_profile(f"{name}-published"), f"fitted to {sum(on_device)} rows"
        written[name] = fitter.fitted[name].model_copy(update=errors)
        text = profile_text(written[name], base, sources, source)
        heading = "# Written by measurements/refit.py.\n"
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
            marker = "o^sD"[DEVICES.index(KINDS[name].device)]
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
    lines, start = (
        [line for name in SHEETS for line in read_sheet(HERE / name)],
        starting_profiles(),
    )
    measurements = [measurement_of(line, start) for line in lines]
    fitter = Fitter(measurements, start, unknowns_of(measurements))
    sources, designs = list(map(source_of, lines)), list(map(is_design, measurements))
    by_fold = fitter.held_out(fitter.without_own(fitter.folds(), FALLBACKS))
    without_source = fitter.without_own(sources, FALLBACKS)
    by_source = fitter.held_out(without_source)
    unknown = fitter.held_out(without_source, by_default=True)
    write_profiles(fitter, by_fold, unknown)
    panels = {"Five folds, each left out": by_fold, "Each source left out": by_source}
    draw(measurements, panels)
    fits = {"Starting values, no fit": fitter.at_start_us, "Fitted to all rows": fitter.fitted_us}
    strictest = {"The same, with the device's default for every machine": unknown}
    for label, predicted in (fits | panels | strictest).items():
        print_row(label, accuracy_where(measurements, predicted, designs))
    print()
    for source in dict.fromkeys(compress(sources, designs)):
        own = [is_scored and s == source for s, is_scored in zip(sources, designs, strict=True)]
        print_row(source, accuracy_where(measurements, by_source, own))
    print()
    for line, m, *guesses in zip(lines, measurements, fitter.fitted_us, by_source, strict=True):
        if not is_design(m):
            latencies = " | ".join(f"{us:,.0f}" for us in (m.latency_us, *guesses))
            print(f"| {line.id} | {m.machine} | {latencies} |")


if __name__ == "__main__":
    main()
