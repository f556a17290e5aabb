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
    from npubench.analysis import comparison
    from npubench.analysis.latest import named_state
    from npubench.report.findings import comparison_lines
    from npubench.report.junit import junit as as_junit
    from npubench.report.markdown import markdown as as_markdown
    from npubench.store.export import export, prepare_export, prepare_file

    gates = comparison.parse_metrics(gate, comparison.GATES) if gate else None
    inputs = Path(base), Path(new)
    if output:
        prepare_export(output, *inputs, results=results)
    for path in filter(None, (markdown, junit)):
        prepare_file(path, *inputs, results=results)
    state = named_state(base, new, results, gates, across_machines)
    for metric in state.idle_gates:
        echo(f"No case has {metric} on both sides, so it gates nothing.", err=True)
    if output:
        export(comparison.findings_table(state.findings), output)
    for file, write in ((markdown, as_markdown), (junit, as_junit)):
        if file:
            file.write_text(write(state), encoding="utf-8")
    echo(printable("\n".join(comparison_lines(state))))
    raise Exit(state.exit_status)
