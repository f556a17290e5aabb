"""`npubench import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, echo

from npubench.cli.parameters import Results
from npubench.text import printable


def command(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="results_history_*.json, oldest first.")
    ],
    results: Results = Path("results"),
) -> None:
    """Add iree-amd-aie's published history to the results."""
    from npubench.store.upstream import import_history

    for file in files:
        added, known = import_history(file, results)
        news = f"{added} run{'s' * (added != 1)} added to {results}, {known} were there already"
        echo(printable(f"{file}: {news}"))
