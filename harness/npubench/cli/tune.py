"""`npubench tune`."""

from typing import Annotated

from typer import Exit, Option, echo

from npubench.cli.parameters import REQUIRED, with_settings
from npubench.run.settings import Settings
from npubench.status import FAILURES


@with_settings(
    "backend",
    "device",
    "set",
    "jobs",
    "results",
    "output",
    "profile",
    "timing_only",
    "max_time",
    "xrt_python",
    matrix=REQUIRED,
)
def command(
    settings: Settings,
    minimize: Annotated[str, Option(metavar="COLUMN", help="A latency or a count.")] = "latency_us",
) -> None:
    """Search the keys that a matrix leaves open, and print the best design of each workload."""
    from npubench.matrix.spelling import fold
    from npubench.report.tuning import tuned_lines
    from npubench.tuning.tune import tune

    column = fold(minimize)
    winners = tune(settings, column)
    echo("\n\n".join("\n".join(tuned_lines(winner, column)) for winner in winners))
    raise Exit(int(any(row.status in FAILURES for w in winners for row in w.finalists)))
