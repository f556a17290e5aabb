"""`npubench replay`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, echo

from npubench.cli.parameters import with_settings
from npubench.run.settings import Settings
from npubench.status import FAILURES
from npubench.text import counted, printable

_PLACES = {"sim": "the simulator", "xrt": "the NPU"}


@with_settings("backend", "repeat_check", "xrt_python", "recover_command", "launch_timeout")
def command(
    settings: Settings,
    folder: Annotated[Path, Argument(metavar="DIR", help="A failed row's evidence.")],
) -> None:
    """Run again the bytes and inputs that a failed case left."""
    from npubench.run.evidence import replay

    then, now = replay(folder, settings)
    place = _PLACES[now.figures["backend"]]
    news = ". ".join(filter(None, (now.status, now.detail)))
    checks = now.figures.get("checks", 0)
    lines = [
        then.case_id + (f", which ran after {then.case_before}" if then.case_before else ""),
        f"Then, on {_PLACES.get(then.backend, then.backend)}: {then.status}. {then.detail}",
        f"Now, on {place}, with {counted(checks, 'launch', 'es')} checked: {news}",
    ]
    echo(printable("\n".join(lines)))
    raise Exit(int(now.status in FAILURES))
