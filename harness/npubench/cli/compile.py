"""`npubench compile`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, echo

from npubench.cli.parameters import Assignments, CaseIds, Compilers, CompileTimeout, Matrix
from npubench.matrix.compilers import COMPILE_TIMEOUT_S, compilers_of, parse_compilers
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
    from npubench.backends.choice import Selection
    from npubench.matrix.plan import plan
    from npubench.matrix.reading import parse_assignments
    from npubench.run.designs import write_designs
    from npubench.toolchains.building import Built

    builds = compilers_of(parse_compilers(compilers or ()), compile_timeout)
    groups = plan(
        matrix,
        parse_assignments(assignments or ()),
        case_ids or (),
        Selection().default_device,
        compilers=builds,
    )
    lines, tally = [], Counter[str]()
    for result in write_designs(groups, out):
        if isinstance(result, Built):
            tally["written"] += 1
            counts = result.counts
            news = f"{counts.instructions} instructions, {counts.control_words} words"
        else:
            tally[result.status] += 1
            news = f"{result.status}: {result.detail}"
        label = f"  {result.case.label}" if result.case.compiler else ""
        lines.append(f"{result.case.case_id}{label}  {news}")
    lines.append(f"{out}: {', '.join(f'{number} {word}' for word, number in tally.items())}")
    echo(printable("\n".join(lines)))
    raise Exit(int(any(status in tally for status in FAILURES)))
