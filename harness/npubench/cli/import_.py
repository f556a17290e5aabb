"""`npubench import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from npubench.cli.parameters import Results
from npubench.errors import blame
from npubench.text import counted, printable


def command(
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILE...",
            help="iree-amd-aie's results_history_*.json, oldest first, or amd/IRON's CSV.",
        ),
    ],
    results: Results = Path("results"),
    device: Annotated[
        str | None, Option(metavar="NAME", help="The NPU that measured them, if they do not say.")
    ] = None,
) -> None:
    """Add the published history of iree-amd-aie or IRON to the results."""
    from npubench.matrix.keys import KEYS
    from npubench.store.upstream import import_history

    with blame(f"--device {device}"):
        device = device and str(KEYS["device"].kind.parse(device))
    for file in files:
        added, known = import_history(file, results, device)
        news = f"{counted(added, 'run')} added to {results}, {known} were there already"
        echo(printable(f"{file}: {news}"))
