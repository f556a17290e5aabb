"""`npubench effects`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from npubench.cli.parameters import Output, Results


def command(
    run: Annotated[
        str, Argument(metavar="[RUN]", help="A run, a commit or a table, as for compare.")
    ] = "latest",
    metric: Annotated[
        str, Option("--metric", metavar="METRIC", help="Latency or any count.")
    ] = "latency",
    results: Results = Path("results"),
    output: Output = None,
) -> None:
    """Say what each swept key does, across workloads."""
    from npubench.api.analyses import effects_of
    from npubench.report.effects import effect_tables
    from npubench.report.layout import new_console

    new_console().print(*effect_tables(effects_of(run, metric, results, output)))
