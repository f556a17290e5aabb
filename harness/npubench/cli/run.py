"""`npubench run`."""

from pathlib import Path

from typer import Exit, echo

from npubench.cli.parameters import with_settings
from npubench.run.settings import FLAGS, Settings
from npubench.status import FAILURES


@with_settings(*FLAGS)
def command(settings: Settings) -> None:
    """Compile, run and check a matrix, and rank the variants."""
    from npubench.report.estimate import estimate_lines
    from npubench.report.terminal import print_run
    from npubench.run.sweep import run_sweep

    rows = run_sweep(settings)
    if settings.dry_run:
        echo("\n".join(estimate_lines(rows.iloc[0])))
        return
    if len(rows):
        print_run(rows, Path(settings.results))
    raise Exit(int(rows["status"].isin(FAILURES).any()))
