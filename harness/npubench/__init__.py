"""Compare DMA strategies on AMD Ryzen AI NPUs."""

# The functions import on first use, so that the command line starts quickly.

import inspect
from collections.abc import Callable
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec

from npubench.errors import LaunchError

# This also loads the package `run` now. Loaded later, it would take the place of the function.
from npubench.run.settings import Settings as _Settings

if TYPE_CHECKING:
    from pandas import DataFrame

    from npubench.design import Design, LaunchResult

__all__ = ["Design", "LaunchError", "LaunchResult", "load", "load_results", "run"]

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
