"""The command line: one file a command, which is the file's function `command`.

Each imports the library only once it is called, so that `--help` answers at once.
"""

import atexit
import gc
import logging
import os
import pkgutil
import sys
from contextlib import suppress
from importlib import import_module

import typer

from npubench.errors import InputError, UnavailableError
from npubench.text import printable

_INTERRUPTED = 130
# Between two collections. At Python's 700, looking for cycles takes a fifth of a short command.
_ALLOCATIONS = 200_000

app = typer.Typer(
    help="Compare DMA strategies on AMD Ryzen AI NPUs.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _module in pkgutil.iter_modules(__path__):
    _names = vars(import_module(f"{__name__}.{_module.name}"))
    if "command" in _names:
        _name = _module.name.removesuffix("_")  # `import` is a keyword
        app.command(_name, context_settings=_names.get("CONTEXT_SETTINGS"))(_names["command"])


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    """Always ends in SystemExit."""
    if arguments is not None:
        return _run(arguments)
    gc.set_threshold(_ALLOCATIONS)
    status: list[int] = []
    atexit.register(_leave, status)  # so it comes after the handlers of all that a command starts
    try:
        _run(None)
    except SystemExit as stop:
        status += [stop.code] if isinstance(stop.code, int) else []
        if stop.code == _INTERRUPTED:
            # The rows are saved, and Python would wait for every thread to finish its simulation.
            _leave(status)
        raise


def _leave(status: list[int]) -> None:
    """Taking every module apart would add a fifth to a short command."""
    if status:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(BrokenPipeError):
                stream.flush()
        os._exit(*status)


def _run(arguments: list[str] | None) -> None:
    log, notices = logging.getLogger("npubench"), _Notices()
    log.addHandler(notices)
    log.propagate = False  # IREE gives the root logger a handler, which would repeat each notice
    try:
        app(arguments, prog_name="npubench")
    except (InputError, OSError, UnavailableError) as error:
        log.error("error: %s", error)
        sys.exit(3 if isinstance(error, UnavailableError) else 2)
    finally:
        log.removeHandler(notices)
        log.propagate = True
