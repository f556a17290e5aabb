"""A comparison for a pull request or a job summary."""

import re
from collections.abc import Iterator, Sequence

from npubench.analysis.comparison import Finding
from npubench.analysis.state import RunState
from npubench.report import findings as words
from npubench.text import printable

# GitHub refuses a comment of over 65,536 characters.
_MOST_CHARACTERS = 7000  # of each of the eight sections
_MOST_SUMMARY_LINES = 30
_LONGEST_CELL = 240


def markdown(state: RunState) -> str:
    base, new = (_code(words.side_text(side)) for side in (state.base, state.new))
    sides = f"From {base} to {new}." if state.base else f"Of {new}."
    lines = [f"## {words.headline(state)}", "", sides, ""]
    summary = [*words.remarks(state), *words.tallies(state.findings)]
    lines += [f"- {_code(line)}" for line in summary[:_MOST_SUMMARY_LINES]]
    for heading, found in words.sections(state.findings):
        table = list(_table(found))
        if any(finding.regression for finding in found):
            lines += ["", f"### {heading}", "", *table]
        else:
            lines += ["", f"<details><summary>{heading}</summary>", "", *table, "", "</details>"]
    return "\n".join(lines) + "\n"


def markdown_of_error(reason: str) -> str:
    return f"## {words.UNREADABLE_SIDE}\n\n{_code(reason)}\n"


def _table(findings: Sequence[Finding]) -> Iterator[str]:
    yield "| Workload | Case | Metric | Base | New | Effect | Note |"
    yield "|---|---|---|--:|--:|--:|---|"
    length = 0
    for index, finding in enumerate(findings):
        metric, title = words.metric_name(finding), words.title_of(finding)
        cells = (
            _code(title if title != finding.case_id else ""),
            _code(finding.case_id),
            f"**{metric}**" if finding.regression else metric,
            words.amount(finding.base, finding.metric),
            words.amount(finding.new, finding.metric),
            words.effect_text(finding),
            _code(words.note_text(finding)),
        )
        line = "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
        if (length := length + len(line)) > _MOST_CHARACTERS:
            yield f"\nAnd {len(findings) - index} more."
            return
        yield line


def _code(text: str) -> str:
    """In a code span, users' text makes no markup, link or mention."""
    text = printable(" ".join(text.split()))
    if len(text) > _LONGEST_CELL:
        text = f"{text[:_LONGEST_CELL]}..."
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " * ("`" in text)
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""
