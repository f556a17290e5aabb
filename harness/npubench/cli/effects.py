"""`npubench effects`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from npubench.cli.parameters import Output, Results
from npubench.errors import InputError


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
    import pyarrow as pa

    from npubench.analysis.changes import LATENCY
    from npubench.analysis.comparison import parse_metrics
    from npubench.analysis.effects import effects
    from npubench.analysis.lookup import Selector
    from npubench.report.effects import effect_tables
    from npubench.report.layout import new_console
    from npubench.store.export import export, prepare_export
    from npubench.store.tables import COUNTS

    column, *others = parse_metrics([metric], (LATENCY, *COUNTS))
    if others:
        raise InputError("--metric takes one metric")
    if output:
        prepare_export(output, Path(run))
    side = Selector(results)(run, is_base=False)
    found = effects(side.rows, column)
    if found.empty:
        raise InputError(
            f"{side.label} has no two variants of a workload that differ in one key: "
            "sweep a key, as with --set subsumption=false,true"
        )
    if output:
        export(pa.Table.from_pandas(found, preserve_index=False), output)
    new_console().print(*effect_tables(found))
