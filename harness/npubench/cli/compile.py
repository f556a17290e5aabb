"""`npubench compile`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, echo

from npubench.cli.parameters import REQUIRED, with_settings
from npubench.run.settings import Settings
from npubench.status import FAILURES
from npubench.text import printable

_WRITTEN, _NOT_RUNNABLE = "written", "of them not runnable"


@with_settings("device", "set", "case", "compiler", "compile_timeout", matrix=REQUIRED)
def command(
    settings: Settings,
    out: Annotated[Path, Option(metavar="DIR", help="Gets a folder for each case.")],
) -> None:
    """Write each case's binaries, manifest and host programs, and run nothing."""
    from npubench.run.execute import Executor
    from npubench.toolchains.building import Built
    from npubench.toolchains.saving import write_designs

    groups = Executor(settings).plan()
    lines, tally = [], Counter[str]()
    for result in write_designs(groups, out):
        if isinstance(result, Built):
            tally[_WRITTEN] += 1
            counts = result.counts
            news = f"{counts.instructions} instructions, {counts.control_words} words"
            if left_out := ", ".join(result.case.left_out):
                news += f"; left out: {left_out}"
            if reason := result.artifact.not_runnable:
                tally[_NOT_RUNNABLE] += 1
                news += f"; not runnable on an NPU: {reason}"
        else:
            tally[result.status] += 1
            news = f"{result.status}: {result.detail}"
        lines.append(f"{result.case.id_and_build}  {news}")
    words = sorted(tally, key=lambda word: word not in (_WRITTEN, _NOT_RUNNABLE))
    lines.append(f"{out}: {', '.join(f'{tally[word]} {word}' for word in words)}")
    echo(printable("\n".join(lines)))
    raise Exit(int(any(status in tally for status in FAILURES)))
