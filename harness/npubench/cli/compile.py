"""`npubench compile`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, echo

from npubench.cases.compilers import COMPILE_TIMEOUT_S, compilers_of, parse_compilers
from npubench.cli.parameters import Assignments, CaseIds, Compilers, CompileTimeout, Matrix
from npubench.status import FAILURES
from npubench.text import printable


def command(
    matrix: Matrix,
    out: Annotated[Path, Option(metavar="DIR", help="Gets a folder for each case.")],
    assignments: Assignments = None,
    case_ids: CaseIds = None,
    compilers: Compilers = None,
    compile_timeout: CompileTimeout = COMPILE_TIMEOUT_S,
) -> None:
    """Write each case's xclbin and control stream, and run nothing."""
    from npubench.sweep.building import Built
    from npubench.sweep.designs import write_designs
    from npubench.sweep.matrix import parse_assignments
    from npubench.sweep.plan import plan

    builds = compilers_of(parse_compilers(compilers or ()), compile_timeout)
    groups = plan(matrix, parse_assignments(assignments or ()), case_ids or (), compilers=builds)
    lines, tally = [], Counter[str]()
    for result in write_designs(groups, out):
        if isinstance(result, Built):
            tally["written"] += 1
            counts = result.counts
            news = f"{counts.instructions} instructions, {counts.control_words} words"
        else:
            tally[result.outcome.status] += 1
            news = f"{result.outcome.status}: {result.outcome.detail}"
        label = f"  {result.case.label}" if result.case.compiler else ""
        lines.append(f"{result.case.case_id}{label}  {news}")
    lines.append(f"{out}: {', '.join(f'{number} {word}' for word, number in tally.items())}")
    echo(printable("\n".join(lines)))
    raise Exit(int(any(status in tally for status in FAILURES)))
