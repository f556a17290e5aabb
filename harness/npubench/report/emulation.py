"""The summary of what an emulated command launched."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table

from npubench.backends.virtual.journal import Entry, Journal
from npubench.backends.virtual.preload import INSTALL_XRT
from npubench.report.layout import new_table, one_line
from npubench.simulator.profile import Profile
from npubench.status import Status
from npubench.text import counted

_MOST_RANGES = 3
_FIGURES = ("modelled\nus", "instructions", "control\nwords", "bytes\nread", "bytes\nwritten")


def summary(journal: Journal, profile: Profile) -> Iterator[RenderableType]:
    if not journal.was_opened:
        yield one_line(
            "npubench: the command never opened the virtual NPU. "
            f"If it found no XRT or no device, {INSTALL_XRT}."
        )
        return
    total, tally = len(journal.entries), Counter(entry.status for entry in journal.entries)
    counts = "".join(f", {tally[status]:,} {status}" for status in Status if tally[status])
    launches = counted(total, "launch", "es")
    yield one_line(f"npubench: {launches} on a virtual {profile.device}{counts}.", "bold")
    if journal.aborted:
        yield one_line(
            f"npubench: warning: {journal.aborted:,} more started and never finished, since the "
            "program was interrupted, or left without waiting."
        )
    if journal.entries:
        yield _table(journal.entries)
        yield one_line(
            f"Counts are exact. Latencies are modelled with profile {profile.name}, whose error is "
            f"{profile.relative_error:.0%}. Any time that the program took by itself is the "
            "simulator's, and says nothing of an NPU.",
            "dim",
        )


def _table(entries: Sequence[Entry]) -> Table:
    """Launches that read the same share a line."""
    lines: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for entry in entries:
        lines[_cells(entry)].append(entry.number)
    table = new_table()
    for heading in ("launch", "design", "status", *_FIGURES, "cores"):
        table.add_column(heading, justify="right" if heading in _FIGURES else "left")
    for cells, numbers in lines.items():
        table.add_row(_spelled(numbers), *cells)
    return table


def _cells(entry: Entry) -> tuple[str, ...]:
    counts, figures = entry.design.counts, entry.design.figures if entry.latency_us else {}
    numbers = (
        *((counts.instructions, counts.control_words) if counts else (None, None)),
        *(figures.get("bytes_read"), figures.get("bytes_written")),
    )
    return (
        entry.design.title,
        entry.status,
        "-" if entry.latency_us is None else f"{entry.latency_us:,.1f}",
        *("-" if number is None else f"{number:,}" for number in numbers),
        figures.get("core_check") or "-",
    )


def _spelled(numbers: Sequence[int]) -> str:
    present = set(numbers)
    starts = [number for number in numbers if number - 1 not in present]
    ends = [number for number in numbers if number + 1 not in present]
    ranges = list(zip(starts, ends, strict=True))[:_MOST_RANGES]
    words = ", ".join(str(start) if start == end else f"{start}-{end}" for start, end in ranges)
    more = sum(number > ranges[-1][1] for number in numbers)
    return words + f" and {more:,} more" * bool(more)
