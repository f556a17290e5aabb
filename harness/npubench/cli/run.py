"""`npubench run`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option, echo

import npubench
from npubench.backends.xrt.options import XrtOptions
from npubench.cli.parameters import (
    Assignments,
    Backend,
    CaseIds,
    Compilers,
    CompileTimeout,
    LaunchTimeout,
    Matrix,
    Output,
    Profile,
    RecoverCommand,
    RepeatCheck,
    Results,
    XrtPython,
)
from npubench.matrix.compilers import COMPILE_TIMEOUT_S, parse_compilers
from npubench.status import FAILURES


def command(
    matrix: Matrix = "smoke",
    backend: Backend = "auto",
    assignments: Assignments = None,
    case_ids: CaseIds = None,
    filters: Annotated[
        list[str] | None,
        Option("--filter", metavar="EXPRESSION", help="Only cases like 'dtype=bf16 and not pack'."),
    ] = None,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Only part I, from 1, of N parts.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only count the cases, and estimate time and disk.")
    ] = False,
    resume: Annotated[
        bool, Option("--resume", help="Do the rest of this matrix's latest run.")
    ] = False,
    max_time: Annotated[
        str | None, Option(metavar="TIME", help="Stop after this long, such as 90s or 1h30m.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the cases over this Dask cluster.")
    ] = None,
    no_cache: Annotated[
        bool, Option("--no-cache", help="Simulate again what has passed before.")
    ] = False,
    seed: Annotated[int, Option(metavar="N", help="Seeds the random inputs.")] = 0,
    jobs: Annotated[
        int | None, Option(metavar="N", help="Simulations at once.  [default: all cores]")
    ] = None,
    results: Results = Path("results"),
    output: Output = None,
    commit: Annotated[
        str | None, Option(metavar="REVISION", help="Record this as the compiler's revision.")
    ] = None,
    compilers: Compilers = None,
    compile_timeout: CompileTimeout = COMPILE_TIMEOUT_S,
    profile: Profile = None,
    jitter: Annotated[
        int | None, Option(metavar="SEED", help="Perturb the simulator's timing, to show races.")
    ] = None,
    timing_only: Annotated[
        bool, Option("--timing-only", help="Simulate without data, and so without checks.")
    ] = False,
    repeat_check: RepeatCheck = 0,
    xrt_python: XrtPython = None,
    recover_command: RecoverCommand = None,
    warm_up: Annotated[
        float, Option(metavar="SECONDS", help="Keep a cold NPU busy for this long before timing.")
    ] = XrtOptions.warm_up_s,
    sample_time: Annotated[
        float, Option(metavar="SECONDS", help="Stop sampling a noisy case after this long.")
    ] = XrtOptions.sample_s,
    launch_timeout: LaunchTimeout = XrtOptions.timeout_s,
) -> None:
    """Compile, run and check a matrix, and rank the variants."""
    from npubench.matrix.reading import parse_assignments
    from npubench.report.estimate import estimate_lines
    from npubench.report.terminal import print_run

    rows = npubench.run(
        matrix,
        backend=backend,
        set=parse_assignments(assignments or ()),
        case=case_ids or (),
        filter=filters or (),
        shard=shard,
        dry_run=dry_run,
        resume=resume,
        max_time=max_time,
        scheduler=scheduler,
        cache=not no_cache,
        seed=seed,
        jobs=jobs,
        results=results,
        output=output,
        commit=commit,
        compiler=parse_compilers(compilers or ()),
        compile_timeout=compile_timeout,
        profile=profile,
        jitter=jitter,
        timing_only=timing_only,
        repeat_check=repeat_check,
        xrt_python=xrt_python,
        recover_command=recover_command,
        warm_up=warm_up,
        sample_time=sample_time,
        launch_timeout=launch_timeout,
    )
    if dry_run:
        echo("\n".join(estimate_lines(rows.iloc[0])))
        return
    if len(rows):
        print_run(rows, results)
    raise Exit(int(rows["status"].isin(FAILURES).any()))
