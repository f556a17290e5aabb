"""Compare DMA strategies on AMD Ryzen AI NPUs."""

# The functions import on first use, so that the command line starts quickly.

from collections.abc import Collection, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

import npubench.run  # noqa: F401  (loaded later, it would take the place of the function)
from npubench.backends.xrt.options import XrtOptions
from npubench.matrix.compilers import COMPILE_TIMEOUT_S, compilers_of

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["load_results", "run"]


def run(
    matrix: str | PathLike[str] | Mapping[str, object] = "smoke",
    *,
    backend: str = "auto",
    set: Mapping[str, object] | None = None,
    case: str | Collection[str] = (),
    filter: str | Sequence[str] = (),
    shard: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    results: str | PathLike[str] = "results",
    output: str | PathLike[str] | None = None,
    commit: str | None = None,
    compiler: Mapping[str, str | PathLike[str]] | None = None,
    compile_timeout: float = COMPILE_TIMEOUT_S,
    profile: str | PathLike[str] | None = None,
    jitter: int | None = None,
    timing_only: bool = False,
    repeat_check: int = 0,
    cache: bool = True,
    resume: bool = False,
    max_time: str | float | None = None,
    dry_run: bool = False,
    scheduler: str | None = None,
    xrt_python: str | PathLike[str] | None = None,
    recover_command: str | None = None,
    warm_up: float = XrtOptions.warm_up_s,
    sample_time: float = XrtOptions.sample_s,
    launch_timeout: float = XrtOptions.timeout_s,
) -> "DataFrame":
    """Compiles, runs and checks every case, saves the rows under `results`, and returns them.

    `matrix` is a file, the name of a built-in matrix, or a dict shaped like the file. The other
    arguments are the flags of `npubench run`. A failed case is a row; bad input is a ValueError.
    With `dry_run`, the only row is the estimate.
    """
    from npubench.matrix.subsets import Shard
    from npubench.run.resources import parse_duration
    from npubench.run.settings import Settings
    from npubench.run.sweep import estimate_sweep, run_sweep

    python = None if xrt_python is None else fspath(xrt_python)
    settings = Settings(
        results=Path(results),
        backend=backend,
        overrides=set or {},
        case_ids=[case] if isinstance(case, str) else case,
        filters=[filter] if isinstance(filter, str) else list(filter),
        shard=None if shard is None else Shard.parse(shard),
        seed=seed,
        jobs=jobs,
        output=None if output is None else Path(output),
        commit=commit,
        profile=None if profile is None else fspath(profile),
        jitter=jitter,
        timing_only=timing_only,
        repeat_check=repeat_check,
        xrt=XrtOptions(python, recover_command, warm_up, sample_time, launch_timeout),
        compilers=compilers_of(compiler or {}, compile_timeout),
        cache=cache,
        resume=resume,
        max_time_s=None if max_time is None else parse_duration(max_time),
        scheduler=scheduler,
    )
    return (estimate_sweep if dry_run else run_sweep)(matrix, settings)


def load_results(dir: str | PathLike[str] = "results") -> "DataFrame":
    """Every saved row, oldest first. A damaged file is named in a warning and skipped."""
    from npubench.store.folder import load

    return load(Path(dir))
