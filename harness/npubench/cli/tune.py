"""`npubench tune`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option, echo

from npubench.cli.parameters import (
    Assignments,
    Backend,
    Matrix,
    Output,
    Profile,
    Results,
    XrtPython,
)
from npubench.status import FAILURES


def command(
    matrix: Matrix,
    minimize: Annotated[str, Option(metavar="COLUMN", help="A latency or a count.")] = "latency_us",
    backend: Backend = "auto",
    assignments: Assignments = None,
    jobs: Annotated[
        int | None, Option(metavar="N", help="Simulations at once.  [default: all cores]")
    ] = None,
    results: Results = Path("results"),
    output: Output = None,
    profile: Profile = None,
    xrt_python: XrtPython = None,
) -> None:
    """Search the keys that a matrix leaves open, and print the best design of each workload."""
    from npubench.backends.xrt.options import XrtOptions
    from npubench.matrix.reading import parse_assignments
    from npubench.matrix.spelling import fold
    from npubench.report.tuning import tuned_lines
    from npubench.run.settings import Settings
    from npubench.tuning.tune import tune

    column, overrides = fold(minimize), parse_assignments(assignments or ())
    settings = Settings(
        results=results,
        backend=backend,
        overrides=overrides,
        jobs=jobs,
        output=output,
        profile=profile,
        xrt=XrtOptions(xrt_python),
    )
    winners = tune(matrix, column, settings)
    echo("\n\n".join("\n".join(tuned_lines(winner, column)) for winner in winners))
    raise Exit(int(any(row["status"] in FAILURES for w in winners for row in w.finalists)))
