"""What the workloads of a model add up to."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.console import RenderableType
from rich.text import Text

from npubench.analysis.ranking import Record
from npubench.npu.device import DEVICES
from npubench.npu.kernels import arithmetic_note
from npubench.report.layout import new_table, one_line
from npubench.status import Status
from npubench.text import SOURCE_WORDS

_SWITCH_IN_ONE_ELF_US = 85  # published for Strix: docs/models.md


@dataclass(frozen=True)
class _Part:
    """The rows of one workload of a model."""

    rows: Sequence[Record]

    @property
    def passed(self) -> list[Record]:
        """Less those that change how much arithmetic is done."""
        ok = [row for row in self.rows if row["status"] == Status.OK]
        return [row for row in ok if row["kernel_repeats"] in (None, 1)] or ok

    @property
    def fastest(self) -> Record:
        return min(self.passed, key=_time)

    @property
    def default(self) -> Record:
        return next((row for row in self.passed if row["is_default"]), self.fastest)


def model_totals(rows: Sequence[Record]) -> Iterator[RenderableType]:
    """One for each model, device, build and type. Measured and modelled rows never share one."""
    models = defaultdict(list)
    for row in rows:
        if row["part_of"] is not None:
            models[row["part_of"], row["device"], row["compiler"], row["latency_source"]].append(
                row
            )
    has_builds = len({compiler for _, _, compiler, _ in models}) > 1
    for (name, device, compiler, _), own in models.items():
        for dtype, parts in _by_type(own):
            title = (
                f"{name}{f' in {dtype}' * bool(dtype)} on {device}{f' by {compiler}' * has_builds}"
            )
            yield one_line(f"Total of {title}", "bold")
            yield from _total(parts)
            yield Text()


def _by_type(rows: Sequence[Record]) -> Iterator[tuple[str, list[_Part]]]:
    """A workload whose type is not swept belongs to the total of every type."""
    by_part: dict[int, dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        by_part[row["part"]][row["dtype"]].append(row)
    swept = dict.fromkeys(dtype for types in by_part.values() if len(types) > 1 for dtype in types)
    for dtype in swept or [""]:
        chosen = (
            types.get(dtype) if len(types) > 1 else next(iter(types.values()))
            for types in by_part.values()
        )
        yield dtype, [_Part(own) for own in chosen if own]


def _total(parts: Sequence[_Part]) -> Iterator[RenderableType]:
    first = parts[0].rows[0]
    source = SOURCE_WORDS[first["latency_source"]]
    passed = [part for part in parts if part.passed]
    rows = [part.default for part in passed]
    total = sum(map(_time, rows))
    table = new_table()
    table.add_column("workload", overflow="fold")
    for heading in ("count", f"{source}\nus each", f"{source}\nus in all", "share"):
        table.add_column(heading, justify="right", no_wrap=True)
    for part in parts:
        table.add_row(*_cells(part, total))
    lacking = first["parts"] - len(passed)
    if rows:
        launches = f"{sum(row['count'] for row in rows):,}"
        label = ("incomplete total" if lacking else "total") + _arithmetic(rows)
        table.add_row(label, launches, "", f"{total:,.1f}", "100.0%", style="bold")
    yield table
    if lacking:
        yield one_line(
            f"The total lacks {lacking} of the {first['parts']} workloads: "
            f"each is left out, not in this run, or has no {source} row that is ok.",
            "yellow",
        )
    fastest = [part.fastest for part in passed]
    if (best := sum(map(_time, fastest))) < total:
        yield one_line(
            f"With the fastest variant of each workload: {best:,.1f} us{_arithmetic(fastest)}, "
            f"{source}."
        )
    if any(row["left_out"] for row in rows):
        yield one_line("The total has no time for what the rows above name as left out.")
    if rows:
        yield from map(one_line, _switching(rows))


def _arithmetic(rows: Sequence[Record]) -> str:
    """For a sum of these rows' latencies."""
    notes = {arithmetic_note(row["kernel"]) for row in rows}
    return notes.pop() if len(notes) == 1 else " (partly as bfp16)"


def _cells(part: _Part, total: float) -> list[Text | str]:
    row = part.default if part.passed else part.rows[0]
    title = row["workload"].removeprefix(f"{row['part_of']}: ")
    if not part.passed:
        return [one_line(title), f"{row['count']:,}", row["status"], "-", "-"]
    title += arithmetic_note(row["kernel"])
    return [
        one_line(title if row["is_default"] else f"{title} (fastest variant)"),
        f"{row['count']:,}",
        f"{row['latency_us']:,.1f}",
        f"{_time(row):,.1f}",
        f"{_time(row) / total:.1%}",
    ]


def _switching(rows: Sequence[Record]) -> list[str]:
    """The order of the launches is not known, so this gives the best and the worst."""
    launches: Counter[str] = Counter()
    for row in rows:
        launches[row["binary_hash"]] += row["count"]
    if len(launches) == 1:
        return ["Switching designs: none, since one design serves every launch."]
    others = launches.total() - max(launches.values())
    fewest, most = len(launches) - 1, min(launches.total() - 1, 2 * others)
    each_us = DEVICES[rows[0]["device"]].context_switch_us
    times = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}, depending on their order"
    return [
        f"Switching designs, not in the total: up to {most * each_us:,} us, from published costs.",
        f"  Switches between launches: {times}.",
        f"  Each takes {each_us:,} us between contexts, or {_SWITCH_IN_ONE_ELF_US} us within one "
        f"ELF (up to {most * _SWITCH_IN_ONE_ELF_US:,} us in all).",
    ]


def _time(row: Record) -> float:
    return float(row["count"] * row["latency_us"])
