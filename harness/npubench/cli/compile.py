"""`npubench compile`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, echo

from npubench.cli.parameters import Assignments, CaseIds, Matrix
from npubench.status import FAILURES
from npubench.text import printable


def command(
    matrix: Matrix,
    out: Annotated[Path, Option(metavar="DIR", help="Gets a folder for each case.")],
    assignments: Assignments = None,
    case_ids: CaseIds = None,
) -> None:
    """Write each case's xclbin and control stream, and run nothing."""
    from npubench.sweep.building import Built
    from npubench.sweep.designs import write_designs
    from npubench.sweep.matrix import parse_assignments
    from npubench.sweep.plan import plan

    groups = plan(matrix, parse_assignments(assignments or ()), case_ids or ())
    lines, tally = [], Counter[str]()
    for result in write_designs(groups, out):
        if isinstance(result, Built):
            tally["written"] += 1
            counts = result.counts
            news = f"{counts.instructions} instructions, {counts.control_words} words"
        else:
            tally[result.outcome.status] += 1
            news = f"{result.outcome.status}: {result.outcome.detail}"
        lines.append(f"{result.case.case_id}  {news}")
    lines.append(f"{out}: {', '.join(f'{number} {word}' for word, number in tally.items())}")
    echo(printable("\n".join(lines)))
    raise Exit(int(any(status in tally for status in FAILURES)))
