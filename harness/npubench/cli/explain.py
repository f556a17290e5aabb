"""`npubench explain`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option, echo

from npubench.cli.parameters import with_settings
from npubench.run.settings import Settings
from npubench.status import FAILURES
from npubench.text import printable


@with_settings("matrix", "device", "set", "case", "profile", "compiler", "compile_timeout")
def command(
    settings: Settings,
    timeline: Annotated[
        Path | None,
        Option(metavar="FILE.json", help="Write every channel's and core's work, for Perfetto."),
    ] = None,
) -> None:
    """Say what bounds each case. Show the passes of one case, or the difference of two."""
    from npubench.explanation.explain import explain_cases
    from npubench.matrix.plan import cases_of
    from npubench.report.explanation import explanation_lines
    from npubench.run.execute import Executor
    from npubench.toolchains.building import Refused

    executor = Executor(settings)
    cases = cases_of(executor.plan())
    results = explain_cases(cases, executor.backends.simulator, timeline)
    echo(printable("\n".join(explanation_lines(results))))
    raise Exit(int(any(isinstance(r, Refused) and r.status in FAILURES for r in results)))
