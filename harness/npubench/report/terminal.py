"""A run as tables in the terminal."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from npubench.analysis.effects import effects
from npubench.analysis.ranking import (
    ANY,
    Entry,
    KeyValues,
    Record,
    is_tie,
    operation_title,
    patterns,
    rank,
    records,
    tie_margin,
    varied_keys,
)
from npubench.npu.kernels import Kernel, arithmetic_note
from npubench.report.builds import BuildPair, pairs_by_build, verdict
from npubench.report.effects import effect_tables
from npubench.report.layout import WIDTH, new_console, new_table, one_line
from npubench.report.rates import padding, rate, rate_unit, share_of_roof
from npubench.report.totals import model_totals
from npubench.status import FAILURES, CoreCheck, Status
from npubench.store.row import reproducing
from npubench.text import SOURCE_WORDS, printable

_FIGURES_WIDTH = 54  # rank, latency, instructions, words and ratio, with their padding
_PREDICTED_WIDTH = 11
_RATES_WIDTH = 14
_MOST_ENTRIES = 40
_MOST_PATTERNS = 4

Varied = Mapping[str, Sequence[str]]


def print_run(frame: pd.DataFrame, results: Path) -> None:
    console, rows = new_console(), records(frame)
    for heading, parts in _sections(rows):
        console.print(one_line(heading, "bold"))
        for part in parts:
            console.print(part)
        console.print()
    if len(rows) > len(titles := set(map(operation_title, rows))) and len(titles) > 1:
        found = effects(frame)
        for part in effect_tables(found[found["workloads"] > 1]):
            console.print(part)
    for line in (*model_totals(rows), *_summary(rows, results)):
        console.print(line)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style, overflow="fold")


def _sections(rows: Sequence[Record]) -> Iterator[tuple[str, Iterator[RenderableType]]]:
    """Workloads that have nothing to rank share a table, which comes first."""
    by_operation = defaultdict(list)
    for row in rows:
        by_operation[operation_title(row), row["device"]].append(row)
    alone = defaultdict(list)
    for first, *others in by_operation.values():
        if not others and first["status"] == Status.OK:
            alone[first["device"], first["latency_source"]].append(first)
    for (device, _), shared in alone.items():
        if len(shared) > 1:
            yield f"{len(shared)} workloads on {device}", _shared_section(shared)
            for row in shared:
                del by_operation[operation_title(row), device]
    for (operation, device), variants in by_operation.items():
        titles = sorted(
            {row["workload"] for row in variants}, key=lambda title: (len(title), title)
        )
        # Each layout has a default. That of the one with the fewest transposes stands for all.
        variants = [
            {**r, "is_default": r["is_default"] and r["workload"] == titles[0]} for r in variants
        ]
        # Where only some variants have a note, the table has a column for their kernel.
        note = min((arithmetic_note(r["kernel"]) for r in variants if r["kernel"]), default="")
        yield f"{operation if len(titles) > 1 else titles[0]}{note} on {device}", _section(variants)


def _shared_section(rows: Sequence[Record]) -> Iterator[RenderableType]:
    source = SOURCE_WORDS[rows[0]["latency_source"]]
    predicted = ["modelled\nus"] if source == "measured" else []
    table = new_table()
    table.add_column("", justify="right", no_wrap=True)
    table.add_column("workload", overflow="fold")
    for heading in (f"{source}\nlatency us", *predicted, "rate", "of\nroof", "words"):
        table.add_column(heading, justify="right", no_wrap=True)
    entries = [Entry(number, [row]) for number, row in enumerate(rows, 1)]
    for number, row in enumerate(rows, 1):
        is_marked = _is_assumed(entries[number - 1]) and not all(map(_is_assumed, entries))
        padded = f", padded to {row['padded_shape']}" if padding(row) else ""
        table.add_row(
            str(number),
            one_line(f"{row['workload']}{arithmetic_note(row['kernel'])}{padded}"),
            f"{row['latency_us']:,.1f}" + "\nassumed" * is_marked,
            *(_prediction(row) for _ in predicted),
            f"{rate(row)} {rate_unit(row)}",
            share_of_roof(row),
            f"{row['control_words']:,}",
        )
    yield table
    yield from _caveats(entries)
    numbers = defaultdict(list)
    for number, row in enumerate(rows, 1):
        for remark in row["detail"].splitlines():
            numbers[remark].append(str(number))
    for remark, concerned in numbers.items():
        yield _text(f"{'all' if len(concerned) == len(rows) else ', '.join(concerned)}: {remark}")


def _section(rows: Sequence[Record]) -> Iterator[RenderableType]:
    varied = varied_keys(rows)
    if len(labels := list(dict.fromkeys(row["compiler"] for row in rows))) > 1:
        varied.pop("toolchain", None)
        varied = {"compiler": labels, **varied}
    for source in SOURCE_WORDS:
        entries = rank(row for row in rows if row["latency_source"] == source)
        yield from _ranking(entries, varied, labels)
    for pairs in pairs_by_build(rows):
        yield from _builds(pairs)
    yield from _paddings([row for row in rows if row["status"] == Status.OK], varied)
    yield from _remarks(rows, varied)


def _paddings(rows: Sequence[Record], varied: Varied) -> Iterator[RenderableType]:
    by_padding = defaultdict(list)
    for row in rows:
        if padded := padding(row):
            by_padding[padded].append(row)
    for padded, concerned in by_padding.items():
        yield _text(f"Padded by the host to {padded}{':' if len(concerned) < len(rows) else '.'}")
        if len(concerned) < len(rows):
            yield _variants(concerned, varied)


def _variants(rows: Sequence[Record], varied: Varied) -> RenderableType:
    lines = [_assignments(pattern, varied) for pattern in patterns(rows, varied)]
    if len(lines) > _MOST_PATTERNS:
        lines[_MOST_PATTERNS:] = ["and others"]
    return Padding(_text("\n".join(lines)), (0, 0, 0, 2), expand=False)


def _builds(pairs: Sequence[BuildPair]) -> Iterator[RenderableType]:
    base, other = pairs[0].base, pairs[0].other
    yield _text(
        f"\n{other['compiler']} ({other['commit']}) against {base['compiler']} ({base['commit']})"
    )
    varied = varied_keys([pair.base for pair in pairs])
    table = new_table()
    table.add_column("variant", overflow="fold")
    for row in (base, other):
        table.add_column(_text(f"{row['compiler']}\nwords"), justify="right")
    source = SOURCE_WORDS[base["latency_source"]]
    for heading in ("words\nratio", f"{source}\nlatency ratio"):
        table.add_column(heading, justify="right", no_wrap=True)
    for pair in pairs[:_MOST_ENTRIES]:
        table.add_row(
            _text(_assignments(patterns([pair.base], varied)[0], varied)),
            *(f"{row['control_words']:,}" for row in (pair.base, pair.other)),
            f"{pair.words_ratio:.2f}",
            pair.latency_ratio,
        )
    yield table
    if len(pairs) > _MOST_ENTRIES:
        yield _text(f"{len(pairs) - _MOST_ENTRIES} more cases are in the saved rows.")
    yield _text(verdict(pairs), "bold")


def _ranking(
    entries: Sequence[Entry], varied: Varied, labels: Sequence[str]
) -> Iterator[RenderableType]:
    """Each build has a default variant. Ratios are to that of the first."""
    if entries:
        defaults = {row["compiler"]: e for e in entries for row in e.rows if row["is_default"]}
        default = next((defaults[label] for label in labels if label in defaults), None)
        shown = [e for place, e in enumerate(entries) if place < _MOST_ENTRIES or e is default]
        yield _table(shown, default or entries[0], varied)
        if len(shown) < len(entries):
            yield _text(f"{len(entries) - len(shown)} slower binaries are in the saved rows.")
        if default is None:
            yield _text("No default variant is ok here, so ratios are to the fastest.")
    yield from _caveats(entries)


def _caveats(entries: Sequence[Entry]) -> Iterator[RenderableType]:
    if any(entry.figures["kernel"] == Kernel.SCALAR for entry in entries):
        yield _text("The scalar kernel is so slow that it hides every DMA effect.", "yellow")
    if any(arithmetic_note(entry.figures["kernel"]) for entry in entries):
        yield _text(
            "bfp16 is block floating point: 8 values share an exponent. kernel = native is exact.",
            "yellow",
        )
    if assumed := sum(map(_is_assumed, entries)):
        which = "" if assumed == len(entries) else " where it says so"
        yield _text(f"The cores' work is assumed{which}: no machine code was run.", "yellow")


def _is_assumed(entry: Entry) -> bool:
    return entry.figures.get("core_check") == CoreCheck.ASSUMED


def _table(entries: Sequence[Entry], reference: Entry, varied: Varied) -> Table:
    lines = [patterns(entry.rows, varied) for entry in entries]
    widths = [
        max(map(len, [*key.split("_"), *(line[i] for group in lines for line in group)]))
        for i, key in enumerate(varied)
    ]
    source = SOURCE_WORDS[reference.figures["latency_source"]]
    predicted = ["modelled\nus"] if source == "measured" else []
    room = WIDTH - _FIGURES_WIDTH - _PREDICTED_WIDTH * len(predicted)
    column_a_key = sum(widths) + 2 * len(widths) <= room
    fastest, rates = entries[0].figures, []

    table = new_table()
    if fastest["gb_per_s"] and sum(widths) + 2 * len(widths) + _RATES_WIDTH <= room:
        rates = [rate_unit(fastest), "of\nroof"]
    elif fastest["gb_per_s"]:  # the keys need the room
        speed = f"{rate(fastest)} {rate_unit(fastest)}"
        table.caption = f"Rank 1 reaches {speed}. Share of the roof: {share_of_roof(fastest)}."
        table.caption_justify, table.caption_style = "left", "none"
    table.add_column("rank", no_wrap=True)
    for heading in varied if column_a_key else ["variant"]:
        table.add_column(heading.replace("_", "\n"), overflow="fold")
    against = "default" if reference.is_default else "fastest"
    latencies = [f"{source}\nlatency us", *predicted]
    for heading in (*latencies, *rates, "instructions", "words", f"ratio to\n{against}"):
        table.add_column(heading, justify="right", no_wrap=True)

    sharers = Counter(entry.rank for entry in entries)
    for entry, group in zip(entries, lines, strict=True):
        latency = f"{entry.figures['latency_us']:,.1f}"
        if column_a_key:
            latency += "\nsame bytes" * (len(group) - 1)
            keys = ["\n".join(values) for values in zip(*group, strict=True)]
        else:
            keys = ["\nor ".join(_assignments(line, varied) for line in group)]
        figures = entry.figures
        if _is_assumed(entry) and not all(map(_is_assumed, entries)):
            latency += "\nassumed"
        table.add_row(
            f"{entry.rank}{'=' if sharers[entry.rank] > 1 else ''}",
            *map(printable, keys),
            latency,
            *(_prediction(figures) for _ in predicted),
            *((rate(figures), share_of_roof(figures)) if rates else ()),
            f"{figures['instructions']:,}",
            f"{figures['control_words']:,}",
            _ratio(entry, reference),
            style="bold" if entry.is_default else None,
        )
    return table


def _prediction(row: Record) -> str:
    return "-" if row["predicted_us"] is None else f"{row['predicted_us']:,.1f}"


def _ratio(entry: Entry, reference: Entry) -> str:
    ratio = f"{entry.figures['latency_us'] / reference.figures['latency_us']:.2f}"
    if entry.is_default:
        return f"default {ratio}"
    tied = entry is not reference and is_tie(entry.figures, reference.figures)
    return f"tie {ratio}" if tied else ratio


def _assignments(pattern: KeyValues, varied: Varied) -> str:
    pairs = zip(varied, pattern, strict=True)
    return " ".join(f"{key}={value}" for key, value in pairs if value not in (ANY, "-")) or "all"


def _remarks(rows: Sequence[Record], varied: Varied) -> Iterator[RenderableType]:
    """Each reason or warning once, with the variants that it concerns."""
    by_remark = defaultdict(list)
    for row in rows:
        if row["status"] != Status.OK or row["detail"]:
            remark = row["detail"].removesuffix(reproducing(row["command"]))
            by_remark[row["status"], remark].append(row)
    for (status, remark), concerned in by_remark.items():
        yield _text(f"{status} ({len(concerned)}): {remark}", "red" if status in FAILURES else "")
        if len(concerned) < len(rows):
            yield _variants(concerned, varied)
        if status in FAILURES:
            yield _text("  Reproduce with:")
            yield _text(_continued(concerned[0]["command"]))
        if status == Status.SKIPPED:
            yield from _counts(concerned, varied)
        if (evidence := concerned[0]["evidence"]) and concerned[0]["binary_hash"]:
            yield _text("  Or run the same bytes and inputs:")
            yield _text(_continued(shlex.join(["npubench", "replay", evidence])))


def _counts(rows: Sequence[Record], varied: Varied) -> Iterator[RenderableType]:
    """Of variants that were compiled but not run, and so are in no ranking."""
    for row in [row for row in rows if row["control_words"] is not None][:_MOST_ENTRIES]:
        variant = _assignments(patterns([row], varied)[0], varied)
        counts = f"{row['instructions']:,} instructions, {row['control_words']:,} words"
        yield Padding(_text(f"{counts}: {variant}"), (0, 0, 0, 2), expand=False)


def _continued(command: str) -> str:
    """A long command on several lines, in a form that a shell still takes."""
    lines = ["   "]
    for word in shlex.split(command):
        if len(f"{lines[-1]} {shlex.quote(word)} \\") > WIDTH:
            lines[-1] += " "
            lines.append("     ")
        lines[-1] += " "
        # A word too long for any line goes on at the start of the next, where the shell joins it.
        piece = ""
        for character in word:
            if len(f"{lines[-1]}{shlex.quote(piece + character)} \\") > WIDTH:
                lines[-1] += shlex.quote(piece)
                lines.append("")
                piece = ""
            piece += character
        lines[-1] += shlex.quote(piece)
    return "\\\n".join(lines)


def _summary(rows: Sequence[Record], results: Path) -> Iterator[Text]:
    if any(row["latency_source"] == "measured" and row["latency_us"] for row in rows):
        yield _text(
            "Measured latencies are medians of submit plus wait through XRT. "
            "Ranks tie (=) where the\nmedians' 95% intervals overlap.",
            "dim",
        )
    if modelled := [row for row in rows if row["model_error"] is not None]:
        error, margin = max(row["model_error"] for row in modelled), max(map(tie_margin, modelled))
        yield _text(
            "Counts are exact. Modelled latencies come from the simulator, not from an NPU.\n"
            f"Its error is {error:.0%} for a latency, and {margin:.0%} for a ratio: "
            "smaller differences are ties (=).\nVariants that launch alike share an entry.",
            "dim",
        )
    tally = Counter(row["status"] for row in rows)
    counts = ", ".join(f"{tally[status]} {status}" for status in Status if tally[status])
    yield _text(f"{counts}. Saved as run {rows[0]['run_id']} in {results}", "bold")
