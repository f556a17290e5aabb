"""Compare DMA strategies on AMD Ryzen AI NPUs."""

# The functions import on first use, so that the command line starts quickly.

import inspect
from collections.abc import Callable, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec

from npubench import source as _source  # noqa: F401  (it notes the time of this import)
from npubench.errors import LaunchError

# This also loads the package `run` now. Loaded later, it would take the place of the function.
from npubench.run.settings import Settings as _Settings

if TYPE_CHECKING:
    from pandas import DataFrame, Series

    from npubench.design import Design, LaunchResult

__all__ = [
    "Design",
    "LaunchError",
    "LaunchResult",
    "compare",
    "compile",
    "effects",
    "load",
    "load_results",
    "run",
    "tune",
]

_Path = str | PathLike[str]
_Flags = ParamSpec("_Flags")


def _with_flags(settings: Callable[_Flags, _Settings]) -> Callable[_Flags, "DataFrame"]:
    signature = inspect.signature(settings).replace(return_annotation="DataFrame")

    def run(*matrix: _Flags.args, **flags: _Flags.kwargs) -> "DataFrame":
        """Compiles, runs and checks every case, saves the rows under `results`, and returns them.

        `matrix` is a file, the name of a built-in matrix, or a dict shaped like the file. The other
        arguments are the flags of `npubench run`. A failed case is a row; bad input is a
        ValueError. With `dry_run`, the only row is the estimate.
        """
        from npubench.run.sweep import run_sweep

        signature.bind(*matrix, **flags)  # a wrong keyword is this function's error
        return run_sweep(settings(*matrix, **flags))

    run.__qualname__ = run.__name__  # so that it can be pickled
    run.__annotations__ = {name: each.annotation for name, each in signature.parameters.items()}
    vars(run)["__signature__"] = signature
    return run


run = _with_flags(_Settings)


def compile(
    row: "DataFrame | Series[Any] | Mapping[str, Any] | tuple[Any, ...] | None" = None,
    /,
    *,
    compiler: Mapping[str, _Path] | None = None,
    **keys: object,
) -> "Design":
    """The design that these matrix keys describe, or that a row of results was made with.

    Keys beside a row replace its own, and None leaves one to the compiler. `compiler` names a build
    of iree-amd-aie, as for `run`. An unknown key or an illegal design is a ValueError.
    """
    from npubench.api.compiling import compile_design

    return compile_design(row, keys, compiler)


def tune(
    matrix: _Path | Mapping[str, object],
    *,
    minimize: str = "latency_us",
    backend: str = "auto",
    device: str | None = None,
    set: Mapping[str, object] | None = None,
    max_time: str | float | None = None,
    timing_only: bool = False,
    jobs: int | None = None,
    profile: _Path | None = None,
    results: _Path = "results",
    output: _Path | None = None,
    xrt_python: _Path | None = None,
) -> "DataFrame":
    """The row of the best design of each workload and device, as `npubench tune` finds it.

    `matrix` is as for `run`. Where no design is ok, the row's `status` says so.
    """
    from npubench.api.winners import winners

    settings = _Settings(
        matrix,
        backend=backend,
        device=device,
        set=set,
        max_time=max_time,
        timing_only=timing_only,
        jobs=jobs,
        profile=profile,
        results=results,
        output=output,
        xrt_python=xrt_python,
    )
    return winners(settings, minimize)


def compare(
    base: "_Path | DataFrame",
    new: "_Path | DataFrame",
    *,
    gate: str | Sequence[str] | None = None,
    across_machines: bool = False,
    results: _Path = "results",
    output: _Path | None = None,
    markdown: _Path | None = None,
    junit: _Path | None = None,
) -> "DataFrame":
    """A verdict for each case and metric, as `npubench compare --output` writes them.

    A side is what the command takes, or a table of rows. The result's `attrs` hold the `state` of
    the run, the command's `exit_status` and its last line, `summary`.
    """
    from npubench.api.analyses import compare_runs, verdicts

    gates = [gate] if isinstance(gate, str) else gate
    files = (None if path is None else Path(path) for path in (output, markdown, junit))
    sides = _selection(base), _selection(new)
    return verdicts(compare_runs(*sides, gates, across_machines, Path(results), *files))


def effects(
    run: "_Path | DataFrame" = "latest",
    *,
    metric: str = "latency",
    results: _Path = "results",
    output: _Path | None = None,
) -> "DataFrame":
    """What each swept key does across workloads, as `npubench effects --output` writes it."""
    from npubench.api.analyses import effects_of

    file = None if output is None else Path(output)
    return effects_of(_selection(run), metric, Path(results), file)


def _selection(side: "_Path | DataFrame") -> "str | DataFrame":
    from pandas import DataFrame

    return side if isinstance(side, DataFrame) else fspath(side)


def load(xclbin: str | PathLike[str], insts: str | PathLike[str]) -> "Design":
    """The design in an xclbin or PDI and its control stream. A bad file is a ValueError."""
    from npubench.design import Design
    from npubench.matrix.binaries import read_binaries

    return Design(read_binaries(fspath(xclbin), fspath(insts)))


def load_results(dir: str | PathLike[str] = "results") -> "DataFrame":
    """Every saved row, oldest first. A damaged file is named in a warning and skipped."""
    from npubench.store import folder

    return folder.load(Path(dir))


if not TYPE_CHECKING:  # a type checker would take every misspelt name for one of these

    def __getattr__(name: str) -> type:
        if name not in ("Design", "LaunchResult"):
            raise AttributeError(f"module 'npubench' has no attribute '{name}'")
        from npubench import design

        return getattr(design, name)

    def __dir__() -> list[str]:
        return __all__
