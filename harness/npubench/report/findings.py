"""Verdicts and changes in words, for the terminal and for every other format."""

from collections import Counter
from collections.abc import Iterator, Sequence
from shlex import quote

from npubench.analysis.changes import LATENCY, Change
from npubench.analysis.comparison import STATUS, Finding, Verdict
from npubench.analysis.lookup import short_commit
from npubench.analysis.sides import Side
from npubench.analysis.state import RunState
from npubench.npu.kernels import AS_BFP16
from npubench.store.tables import MEASURED, MODEL
from npubench.text import counted, printable_line

HEADINGS = {
    Verdict.FAILING: "Newly failing",
    Verdict.MISSING: "Missing",
    Verdict.UNCHECKED: "Unchecked",
    Verdict.WORSE: "Worse",
    Verdict.INCONCLUSIVE: "Inconclusive",
    Verdict.BETTER: "Better",
    Verdict.FIXED: "Fixed",
    Verdict.NEW: "New",
}
_LATENCIES = {MODEL: "modelled latency", MEASURED: "measured latency"}
UNREADABLE_SIDE = "A side cannot be read"
_MOST_LINES = 30
_MOST_COMMITS = 3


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


def title_of(item: Finding | Change) -> str:
    return item.name + AS_BFP16 * item.as_bfp16


def case_text(item: Finding | Change) -> str:
    title = title_of(item)
    return printable_line(title if title == item.case_id else f"{title} [{item.case_id}]")


def note_text(finding: Finding) -> str:
    keys = finding.changed_keys and f"changed {finding.changed_keys}"
    return ", ".join(filter(None, (finding.note, keys)))


def describe(finding: Finding) -> str:
    parts = [] if finding.metric == STATUS else [metric_name(finding)]
    if finding.base is not None:
        before, after = (amount(value, finding.metric) for value in (finding.base, finding.new))
        parts += [f"{before} -> {after or 'nothing'}", effect_text(finding)]
    return printable_line(", ".join(filter(None, [*parts, note_text(finding)])))


def side_text(side: Side | None) -> str:
    if side is None:
        return "none"
    commits = [short_commit(commit) for commit in side.commits[-_MOST_COMMITS:]]
    named = [f"commit {commit}" for commit in commits if f"commit {commit}" != side.label]
    time = [] if side.time is None else [f"{side.time:%Y-%m-%d %H:%M} UTC"]
    return printable_line(", ".join([side.label, *named, *time]))


def headline(state: RunState) -> str:
    """The gravest thing to say."""
    if problems := list(_problems(state)):
        return problems[0]
    if state.base is None:
        return "Nothing to compare with"
    verdict = f"No regression in {_cases(state.case_count)}"
    doubt = next(_doubts(state), None)
    return f"{verdict}, but {doubt}" if doubt else verdict


def remarks(state: RunState) -> list[str]:
    """Every reason why the run is not green that its headline leaves out."""
    reasons = [*_problems(state), *_doubts(state)]
    in_headline = bool(state.base or any(_problems(state)))
    damage = [
        f"{file.path}: {file.reason}. To do without it: npubench exclude {quote(file.run_id)}"
        for file in state.unreadable
    ]
    return [printable_line(line) for line in (*damage, *reasons[in_headline:])]


def _problems(state: RunState) -> Iterator[str]:
    if count := len(state.unreadable):
        yield f"{counted(count, 'file')} cannot be read"
    if state.is_cut_short:
        yield f"{_cases(state.not_run)} did not run"
    if regressed := len({finding.case for finding in state.regressions}):
        if state.base is None:
            yield f"{regressed} of {_cases(state.case_count)} failed"
        else:
            yield f"Regression in {regressed} of {_cases(state.case_count)}"
    if state.is_blind:
        yield "Nothing under the gate could be compared"


def _doubts(state: RunState) -> Iterator[str]:
    if state.is_own_base:
        yield "both sides are the same run"
    if state.not_run and not state.is_cut_short:
        yield f"{_cases(state.not_run)} did not run"
    if count := len(state.failed):
        yield f"{_cases(count)} fail{'s' * (count == 1)}"
    if count := len(state.unmended):
        yield f"{_cases(count)} failed in the base and did not run now"
    if count := len(state.unchecked):
        yield f"{_cases(count)} {'was' if count == 1 else 'were'} not checked"
    if count := len(state.intermittent):
        yield f"{_cases(count)} gave a wrong result earlier, with the same commit and binary"
    if state.ran == len(state.refused):
        yield "every case is illegal or skipped"
    if count := len({finding.case for finding in state.ungated}):
        yield f"{_cases(count)} got worse or went missing outside the gate"
    if count := len(state.without_base):
        yield f"{_cases(count)} had no base, which was cut short"
    if suspects := state.suspects:
        count, most = len({finding.case for finding in suspects}), percent(suspects[0].effect)
        yield f"{_cases(count)} may be slower, by up to {most} (inconclusive)"
    for metric, count in Counter(map(metric_name, state.uncompared)).items():
        yield f"{metric} of {_cases(count)} was not compared"


def _cases(count: int) -> str:
    return counted(count, "case")


def tallies(findings: Sequence[Finding]) -> Iterator[str]:
    """A line for each metric, and one for each reason why figures were not compared."""
    for metric in sorted({metric_name(finding) for finding in findings}):
        tally = Counter(f.verdict for f in findings if metric_name(f) == metric)
        yield f"{metric}: {', '.join(f'{tally[v]} {v}' for v in Verdict if tally[v])}"
    refusals = Counter((metric_name(f), f.note) for f in findings if not _was_compared(f))
    for (metric, reason), number in refusals.items():
        yield f"{metric} of {_cases(number)} {reason}"


def sections(findings: Sequence[Finding]) -> Iterator[tuple[str, list[Finding]]]:
    """Only what moved."""
    for verdict, heading in HEADINGS.items():
        if found := [f for f in findings if f.verdict == verdict and _was_compared(f)]:
            yield f"{heading} ({len(found)})", found


def comparison_lines(state: RunState) -> Iterator[str]:
    findings = state.findings
    yield f"base: {side_text(state.base)}\nnew:  {side_text(state.new)}\n"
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
    yield from remarks(state)
    is_marked = state.regressions and not (state.unreadable or state.is_cut_short)
    yield f"{headline(state)}{' (marked !)' if is_marked else ''}."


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
