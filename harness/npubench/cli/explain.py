"""`npubench explain`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option, echo

from npubench.cli.parameters import Assignments, CaseIds, Matrix, Profile
from npubench.status import FAILURES
from npubench.text import printable


def command(
    matrix: Matrix = "smoke",
    assignments: Assignments = None,
    case_ids: CaseIds = None,
    timeline: Annotated[
        Path | None,
        Option(metavar="FILE.json", help="Write every channel's and core's work, for Perfetto."),
    ] = None,
    profile: Profile = None,
) -> None:
    """Say what bounds each case. Show the passes of one case, or the difference of two."""
    from npubench.explanation.explain import explain_matrix
    from npubench.matrix.reading import parse_assignments
    from npubench.report.explanation import explanation_lines
    from npubench.toolchains.building import Refused

    overrides = parse_assignments(assignments or ())
    results = explain_matrix(matrix, overrides, case_ids or (), profile, timeline)
    echo(printable("\n".join(explanation_lines(results))))
    raise Exit(int(any(isinstance(r, Refused) and r.status in FAILURES for r in results)))
