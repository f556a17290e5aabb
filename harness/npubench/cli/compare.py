"""`npubench compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

from npubench.cli.parameters import Output, Results
from npubench.errors import InputError
from npubench.text import printable


def command(
    base: Annotated[
        str,
        Argument(
            metavar="BASE",
            help="A run id, commit, compiler label, latest, latest~N, exported table or folder.",
        ),
    ],
    new: Annotated[str, Argument(metavar="NEW", help="The same.")],
    gate: Annotated[
        list[str] | None,
        Option(
            metavar="METRIC,...",
            help="What may fail the comparison, or 'none'.  "
            "[default: latency,instructions,control_words,status,missing]",
        ),
    ] = None,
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
    from npubench.analysis.lookup import Selector
    from npubench.report.findings import comparison_lines
    from npubench.report.junit import junit as as_junit
    from npubench.report.markdown import markdown as as_markdown
    from npubench.store.export import export, prepare_export, prepare_file

    gates = comparison.parse_metrics(gate or comparison.DEFAULT_GATES, comparison.GATES)
    inputs = Path(base), Path(new)
    if output:
        prepare_export(output, *inputs)
    for path in filter(None, (markdown, junit)):
        prepare_file(path, *inputs)
    select = Selector(results)
    old, now = select(base), select(new)
    history = select.history_of(old, now)
    findings = comparison.compare(old.rows, now.rows, history, gates, across_machines)
    if not findings:
        raise InputError(f"{base} and {new} share no figure that could be compared")
    for metric in sorted({*gates} - {f.metric for f in findings} - {*comparison.NO_FIGURES}):
        echo(f"No case has {metric} on both sides, so it gates nothing.", err=True)
    if output:
        export(comparison.findings_table(findings), output)
    for file, write in ((markdown, as_markdown), (junit, as_junit)):
        if file:
            file.write_text(write(old.label, now.label, findings), encoding="utf-8")
    echo(printable("\n".join(comparison_lines(old.label, now.label, findings))))
    raise Exit(int(any(finding.regression for finding in findings)))
