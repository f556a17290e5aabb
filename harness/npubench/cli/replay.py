"""`npubench replay`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, echo

from npubench.backends.xrt.options import XrtOptions
from npubench.cli import parameters
from npubench.status import FAILURES
from npubench.text import printable

_PLACES = {"sim": "the simulator", "xrt": "the NPU"}


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="A failed row's evidence.")],
    backend: parameters.Backend = "auto",
    repeat_check: parameters.RepeatCheck = 0,
    xrt_python: parameters.XrtPython = None,
    recover_command: parameters.RecoverCommand = None,
    launch_timeout: parameters.LaunchTimeout = XrtOptions.timeout_s,
) -> None:
    """Run again the bytes and inputs that a failed case left."""
    from npubench.run.replay import replay

    xrt = XrtOptions(xrt_python, recover_command, warm_up_s=0, timeout_s=launch_timeout)
    then, now = replay(folder, backend, xrt, repeat_check)
    place = _PLACES[str(now.figures["backend"])]
    news = ". ".join(filter(None, (now.status, now.detail)))
    checks = now.figures.get("checks", 0)
    lines = [
        then.case_id + (f", which ran after {then.case_before}" if then.case_before else ""),
        f"Then, on {_PLACES.get(then.backend, then.backend)}: {then.status}. {then.detail}",
        f"Now, on {place}, with {checks} launch{'es' * (checks != 1)} checked: {news}",
    ]
    echo(printable("\n".join(lines)))
    raise Exit(int(now.status in FAILURES))
