"""`npubench report`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from npubench.cli.parameters import Results
from npubench.text import printable


def command(
    out: Annotated[Path, Option(metavar="FILE.html", help="The page.")] = Path("report.html"),
    results: Results = Path("results"),
) -> None:
    """Write the dashboard: one HTML file that works offline."""
    from npubench.files import atomic_write
    from npubench.report.dashboard.page import render
    from npubench.store.export import prepare_file

    prepare_file(out)
    page = render(results).encode()
    with atomic_write(out) as file:
        file.write(page)
    echo(printable(f"{out}: {len(page) / 1e6:.1f} MB"))
