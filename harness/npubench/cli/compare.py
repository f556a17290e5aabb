"""`npubench compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

from npubench.cli.parameters import Gate, Output, Results
from npubench.text import printable


def command(
    base: Annotated[
        str,
        Argument(
            metavar="BASE",
            help="A run id, commit, compiler label, latest, latest~N, exported table or folder. "
            "Or previous: what the dashboard compares NEW with.",
        ),
    ],
    new: Annotated[str, Argument(metavar="NEW", help="The same.")],
    gate: Gate = None,
    across_machines: Annotated[
        bool,
        Option(
            "--across-machines",
            help="Compare latencies of different machines, power modes or timing profiles.",
        ),
    ] = False,
    results: Results = Path("results"),
    output: Output = None,
    markdown: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a summary in Markdown.")
    ] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write JUnit XML.")] = None,
) -> None:
    """Say what got better or worse, and exit with 1 on a regression."""
    from npubench.api.analyses import compare_runs
    from npubench.report.findings import comparison_lines

    state = compare_runs(base, new, gate, across_machines, results, output, markdown, junit)
    echo(printable("\n".join(comparison_lines(state))))
    raise Exit(state.exit_status)
