"""`npubench doctor`."""

from typer import Exit, echo

from npubench.cli.parameters import XrtPython
from npubench.text import printable


def command(xrt_python: XrtPython = None) -> None:
    """Say what is installed, what is missing, and how to mend it."""
    from npubench.report.checkup import check_up

    checkup = check_up(xrt_python)
    echo(printable("\n".join(checkup.lines())))
    raise Exit(3 if checkup.is_broken else 0)
