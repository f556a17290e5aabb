"""A comparison for a pull request or a job summary."""

import re
from collections.abc import Iterator, Sequence

from npubench.analysis.comparison import Finding
from npubench.report.findings import amount, effect_text, headline, metric_name, sections, tallies
from npubench.text import printable

# GitHub refuses a comment of over 65,536 characters.
_MOST_CHARACTERS = 8000  # of each of the seven sections
_LONGEST_CELL = 160


def markdown(base: str, new: str, findings: Sequence[Finding]) -> str:
    lines = [f"## {headline(findings)}", "", f"From {_code(base)} to {_code(new)}.", ""]
    lines += [f"- {_code(line)}" for line in tallies(findings)]
    for heading, found in sections(findings):
        table = list(_table(found))
        if any(finding.regression for finding in found):
            lines += ["", f"### {heading}", "", *table]
        else:
            lines += ["", f"<details><summary>{heading}</summary>", "", *table, "", "</details>"]
    return "\n".join(lines) + "\n"


def _table(findings: Sequence[Finding]) -> Iterator[str]:
    yield "| Workload | Case | Metric | Base | New | Effect | Note |"
    yield "|---|---|---|--:|--:|--:|---|"
    length = 0
    for index, finding in enumerate(findings):
        metric = metric_name(finding)
        cells = (
            _code(finding.name if finding.name != finding.case_id else ""),
            _code(finding.case_id),
            f"**{metric}**" if finding.regression else metric,
            amount(finding.base, finding.metric),
            amount(finding.new, finding.metric),
            effect_text(finding),
            _code(finding.note),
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
