"""Verdicts and changes in words, for the terminal and for every other format."""

from collections import Counter
from collections.abc import Iterator, Sequence

from npubench.analysis.changes import LATENCY, Change
from npubench.analysis.comparison import STATUS, Finding, Verdict
from npubench.analysis.lookup import short_commit
from npubench.store.tables import MEASURED, MODEL
from npubench.text import printable_line

HEADINGS = {
    Verdict.FAILING: "Newly failing",
    Verdict.MISSING: "Missing",
    Verdict.WORSE: "Worse",
    Verdict.INCONCLUSIVE: "Inconclusive",
    Verdict.BETTER: "Better",
    Verdict.FIXED: "Fixed",
    Verdict.NEW: "New",
}
_LATENCIES = {MODEL: "modelled latency", MEASURED: "measured latency"}
_MOST_LINES = 30


def metric_name(item: Finding | Change) -> str:
    return _LATENCIES.get(item.latency_source, "latency") if item.metric == LATENCY else item.metric


def amount(value: float | None, metric: str) -> str:
    if value is None:
        return ""
    return f"{value:,.{1 if value >= 100 else 2}f} us" if metric == LATENCY else f"{value:,.0f}"


def percent(effect: float | None) -> str:
    if effect is None:
        return ""
    return f"{effect * 100:+.1g}%" if 0 < abs(effect) < 0.001 else f"{effect:+,.1%}"


def effect_text(finding: Finding) -> str:
    if finding.low == finding.high:
        return percent(finding.effect)
    return f"{percent(finding.effect)} ({percent(finding.low)} to {percent(finding.high)})"


def case_text(item: Finding | Change) -> str:
    text = item.case_id if item.name == item.case_id else f"{item.name} [{item.case_id}]"
    return printable_line(text)


def describe(finding: Finding) -> str:
    if finding.metric == STATUS:
        return finding.note
    parts = [metric_name(finding)]
    if finding.base is not None:
        before, after = (amount(value, finding.metric) for value in (finding.base, finding.new))
        parts += [f"{before} -> {after}", effect_text(finding)]
    return ", ".join(filter(None, [*parts, finding.note]))


def headline(findings: Sequence[Finding]) -> str:
    cases = len({(f.case_id, f.compiler) for f in findings})
    regressed = len({(f.case_id, f.compiler) for f in findings if f.regression})
    of_all = f"{cases} case{'s' * (cases != 1)}"
    return f"Regression in {regressed} of {of_all}" if regressed else f"No regression in {of_all}"


def tallies(findings: Sequence[Finding]) -> Iterator[str]:
    """A line for each metric, and one for each reason why figures were not compared."""
    for metric in sorted({metric_name(finding) for finding in findings}):
        tally = Counter(f.verdict for f in findings if metric_name(f) == metric)
        yield f"{metric}: {', '.join(f'{tally[v]} {v}' for v in Verdict if tally[v])}"
    refusals = Counter((metric_name(f), f.note) for f in findings if not _was_compared(f))
    for (metric, reason), number in refusals.items():
        yield f"{metric} of {number} case{'s' * (number != 1)} {reason}"


def sections(findings: Sequence[Finding]) -> Iterator[tuple[str, list[Finding]]]:
    """Only what moved."""
    for verdict, heading in HEADINGS.items():
        if found := [f for f in findings if f.verdict == verdict and _was_compared(f)]:
            yield f"{heading} ({len(found)})", found


def comparison_lines(base: str, new: str, findings: Sequence[Finding]) -> Iterator[str]:
    yield f"base: {base}\nnew:  {new}\n"
    several = len({finding.compiler for finding in findings} - {""}) > 1
    for heading, found in sections(findings):
        yield heading
        for finding in found[:_MOST_LINES]:
            label = f" by {finding.compiler}" * several
            yield f"{'!' if finding.regression else ' '} {case_text(finding)}{label}"
            yield f"      {describe(finding)}"
        if len(found) > _MOST_LINES:
            yield f"  and {len(found) - _MOST_LINES} more, which --output lists"
        yield ""
    yield from tallies(findings)
    yield f"{headline(findings)}{' (marked !)' * any(f.regression for f in findings)}."


def commit_range(change: Change) -> str:
    if not (change.previous_commit and change.commit):
        return f"{change.previous_run_id}..{change.run_id}"
    return f"{short_commit(change.previous_commit)}..{short_commit(change.commit)}"


def change_lines(changes: Sequence[Change]) -> Iterator[str]:
    """Grouped by range of commits, since one commit often moves many cases."""
    ranges: dict[str, list[Change]] = {}
    for change in changes:
        ranges.setdefault(f"{change.compiler} {commit_range(change)}".strip(), []).append(change)
    for heading, found in ranges.items():
        yield heading
        for change in found[:_MOST_LINES]:
            before, after = (amount(v, change.metric) for v in (change.before, change.after))
            parts = f"{before} -> {after}", percent(change.effect), change.conditions, change.note
            yield f"  {case_text(change)}"
            yield f"      {change.kind} in {metric_name(change)}, {', '.join(filter(None, parts))}"
        if len(found) > _MOST_LINES:
            yield f"  and {len(found) - _MOST_LINES} more, which --output lists"
        yield ""
    yield f"{len(changes) or 'No'} change{'s' * (len(changes) != 1)}."


def _was_compared(finding: Finding) -> bool:
    return finding.metric == STATUS or finding.base is not None
