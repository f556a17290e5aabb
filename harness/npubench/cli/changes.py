"""`npubench changes`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from npubench.cli.parameters import Output, Results
from npubench.text import printable


def command(
    metric: Annotated[
        list[str] | None,
        Option(
            metavar="METRIC,...",
            help="Latency or any count.  [default: latency,instructions,control_words]",
        ),
    ] = None,
    results: Results = Path("results"),
    output: Output = None,
) -> None:
    """Find lasting steps and slow drift in the history."""
    from npubench.analysis.changes import DEFAULT_METRICS, LATENCY, changes_table, find_changes
    from npubench.analysis.comparison import parse_metrics
    from npubench.report.findings import change_lines
    from npubench.store.export import export, prepare_export
    from npubench.store.tables import COUNTS, read_history

    metrics = parse_metrics(metric or DEFAULT_METRICS, (LATENCY, *COUNTS))
    if output:
        prepare_export(output, results=results)
    changes = find_changes(read_history(results), metrics)
    if output:
        export(changes_table(changes), output)
    echo(printable("\n".join(change_lines(changes))))
