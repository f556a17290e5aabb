"""The table at the end of a test session. Its lines travel in reports, so xdist carries them."""

from typing import TYPE_CHECKING, Any

import pytest

from npubench.status import Status
from npubench.text import SOURCE_WORDS, printable

if TYPE_CHECKING:
    from pandas import Series

CaseLine = dict[str, str]

_PROPERTY = "npubench"
_COLUMNS = ("status", "device", "backend", "latency", "instructions", "test")


def record(item: pytest.Item, row: "Series[Any]") -> None:
    from npubench.npu.kernels import arithmetic_note

    is_ok = row.status == Status.OK
    source = SOURCE_WORDS[row.latency_source] + arithmetic_note(row.kernel)
    latency = f"{row.latency_us:,.1f} us {source}"
    line = {
        "status": "unchecked" if is_ok and not row.checks else row.status,
        "device": row.device,
        "backend": row.backend,
        "latency": latency if is_ok else "-",
        "instructions": f"{row.instructions:,}" if row.notna().instructions else "-",
        "test": item.name,
        "simulated": row.simulated_because if row.notna().simulated_because else "",
    }
    item.user_properties.append((_PROPERTY, line))


def recorded(reporter: Any) -> list[CaseLine]:
    reports = (report for group in reporter.stats.values() for report in group)
    last = [report for report in reports if getattr(report, "when", None) == "teardown"]
    return [
        line
        for report in sorted(last, key=lambda report: report.start)
        for name, line in report.user_properties
        if name == _PROPERTY
    ]


def print_table(reporter: Any, lines: list[CaseLine]) -> None:
    if not lines:
        return
    reporter.section("npubench")
    table = [list(_COLUMNS), *([line[column] for column in _COLUMNS] for line in lines)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        reporter.line(printable("  ".join(map(str.ljust, cells, widths)).rstrip()))


def print_fallback(reporter: Any, lines: list[CaseLine], why_no_npu: str | None) -> None:
    simulated = [line["simulated"] for line in lines if line["simulated"]]
    if why_no_npu:
        heading, reasons = "--hw: NOTHING RAN ON AN NPU", [why_no_npu]
    elif simulated:
        heading, reasons = f"--hw: {len(simulated)} OF {len(lines)} CASES WERE SIMULATED", simulated
    else:
        return
    reporter.write_sep("!", heading, yellow=True, bold=True)
    for reason in dict.fromkeys(reasons):
        reporter.line(printable(f"Simulated, because {reason}"), yellow=True)
