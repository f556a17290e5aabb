"""`npubench run`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import npubench
from npubench.cli.parameters import Assignments, CaseIds, Matrix, Output, Profile, Results
from npubench.status import FAILURES


def command(
    matrix: Matrix = "smoke",
    backend: Annotated[str, Option(metavar="auto|sim|xrt", help="Where cases run.")] = "auto",
    assignments: Assignments = None,
    case_ids: CaseIds = None,
    seed: Annotated[int, Option(metavar="N", help="Seeds the random inputs.")] = 0,
    jobs: Annotated[
        int | None, Option(metavar="N", help="Simulations at once.  [default: all cores]")
    ] = None,
    results: Results = Path("results"),
    output: Output = None,
    commit: Annotated[
        str | None, Option(metavar="REVISION", help="Record this as the compiler's revision.")
    ] = None,
    profile: Profile = None,
    jitter: Annotated[
        int | None, Option(metavar="SEED", help="Perturb the simulator's timing, to show races.")
    ] = None,
    timing_only: Annotated[
        bool, Option("--timing-only", help="Simulate without data, and so without checks.")
    ] = False,
) -> None:
    """Compile, run and check a matrix, and rank the variants."""
    from npubench.report.terminal import print_run
    from npubench.sweep.matrix import parse_assignments

    rows = npubench.run(
        matrix,
        backend=backend,
        set=parse_assignments(assignments or ()),
        case=case_ids or (),
        seed=seed,
        jobs=jobs,
        results=results,
        output=output,
        commit=commit,
        profile=profile,
        jitter=jitter,
        timing_only=timing_only,
    )
    print_run(rows, results)
    raise Exit(int(rows["status"].isin(FAILURES).any()))
