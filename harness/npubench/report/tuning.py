"""What `tune` found, as TOML that can be pasted into a matrix."""

import json
from collections.abc import Iterator

from npubench.npu.kernels import arithmetic_note
from npubench.report.rates import padding
from npubench.status import FAILURES, Status
from npubench.text import SOURCE_WORDS, printable
from npubench.tuning.tune import Tuned, figure

_LEAST_GAIN = 0.01
_MOST_LAYOUTS = 3


def tuned_lines(tuned: Tuned, column: str) -> Iterator[str]:
    best = tuned.best
    yield from _comment(
        f"{best.workload}{arithmetic_note(best.keys.get('kernel'))} on {best.keys['device']}"
    )
    if best.status != Status.OK:
        yield from _comment(f"No design is ok. {best.status}: {best.detail}")
        return
    for row in (row for row in tuned.finalists if row.status in FAILURES):
        yield from _comment(f"Finalist {row.case_id} failed. {row.status}: {row.detail}")
    checked = "checked in full" if best.checks else "not checked"
    yield from _comment(f"The best of {tuned.designs:,} different binaries, {checked}.")
    if tuned.was_cut_short:
        yield from _comment("--max-time cut the search short, so a better design may exist.")
    yield from _comment(_gain(tuned, column))
    if padded := padding(best.cells()):
        yield from _comment(f"It needs the host to pad the shape to {padded}.")
    elif best.padded_shape:
        yield from _comment("It needs no padding.")
    for text in _layouts(tuned, column):
        yield from _comment(text)
    yield "[[workload]]"
    for key, cell in tuned.entry.items():
        yield f"{key} = {_toml(cell)}"


def _layouts(tuned: Tuned, column: str) -> Iterator[str]:
    gains = [found for found in tuned.layout_gains if found.gain >= _LEAST_GAIN]
    label = f"modelled {column}" if column == "latency_us" else column
    if tuned.layout_gains and not gains:
        yield f"No other layout that was tried gains {_LEAST_GAIN:.0%} in {label}."
    for layouts, gain in gains[:_MOST_LAYOUTS]:
        keys = ", ".join(f"{key} = {_toml(layout)}" for key, layout in layouts.items())
        yield f"With {keys}, it would gain {gain:.1%} in {label}."


def _toml(cell: object) -> str:
    """JSON spells these values as TOML does, but lets some control characters through."""
    text = json.dumps(cell, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)


def _gain(tuned: Tuned, column: str) -> str:
    best, default = tuned.best, tuned.default
    is_latency = column == "latency_us"
    label = f"{SOURCE_WORDS[best.latency_source]} {column}" if is_latency else column
    value = ("{:,.1f}" if is_latency else "{:,}").format
    won, before = figure(best, column), figure(default, column)
    if won is None:
        return f"Rows of back end {best.backend} have no {column}, so the model chose."
    if default.status != Status.OK or default.latency_source != best.latency_source:
        return f"{label} {value(won)}; the default has no such figure."
    gain = 1 - won / before if before else 0
    text = f"{label} {value(won)} against the default's {value(before)}"
    if is_latency and default.keys.get("kernel") != best.keys.get("kernel"):
        text += f" with kernel = {_toml(default.keys.get('kernel'))}"
    text += f": a gain of {gain:.1%}"
    if is_latency and best.ratio_error is not None and abs(gain) <= best.ratio_error:
        text += ", within the model's error"
    return text + "."


def _comment(text: str) -> Iterator[str]:
    return (f"# {line}" for line in printable(text).splitlines())
