"""`npubench report`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from npubench.cli.parameters import Gate, Results
from npubench.text import printable


def command(
    out: Annotated[Path, Option(metavar="FILE.html", help="The page.")] = Path("report.html"),
    results: Results = Path("results"),
    gate: Gate = None,
    base: Annotated[
        str,
        Option(
            "--base", metavar="BASE", help="What the last run is judged against, as in compare."
        ),
    ] = "previous",
) -> None:
    """Write the dashboard: one HTML file that works offline."""
    from npubench.analysis.comparison import GATES, parse_metrics
    from npubench.files import atomic_write
    from npubench.report.dashboard.page import render
    from npubench.store.export import prepare_file

    gates = parse_metrics(gate, GATES) if gate else None
    prepare_file(out, Path(base), results=results)
    page = render(results, gates, base).encode()
    with atomic_write(out) as file:
        file.write(page)
    echo(printable(f"{out}: {len(page) / 1e6:.1f} MB"))
