"""The flags of `npubench run`. The command, the function and each row's `command` follow from them.

This module imports little, so that `--help` answers at once.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from os import PathLike, fspath
from typing import Any, NamedTuple

from npubench.backends.xrt.process import XrtOptions
from npubench.errors import InputError
from npubench.matrix.compilers import COMPILE_TIMEOUT_S, Compiler, compilers_of

FilePath = str | PathLike[str]

_MOST_SEED = 2**63 - 1
_LONGEST_S = 3600
_MOST_REPEATS = 1_000_000
_SECONDS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"([0-9]{1,9}(?:\.[0-9]+)?|\.[0-9]+) *(sec|min|[smhd]|$) *"


class Flag(NamedTuple):
    metavar: str | None  # None for a switch
    help: str
    in_command: bool = False  # running a row's case again needs it
    in_terms: bool = False  # a run cannot be resumed with another value


def _flag(default: object, metavar: str | None, help: str, **uses: bool) -> Any:
    return field(default=default, metadata={Flag: Flag(metavar, help, **uses)})


@dataclass(frozen=True)
class Settings:
    """As the user gave them. Bad values are refused here, before any work."""

    matrix: FilePath | Mapping[str, object] = _flag(
        "smoke",
        "MATRIX",
        "A TOML or MLIR file, a built-in matrix, or 'none' to describe a workload with --set.",
    )
    _: KW_ONLY
    backend: str = _flag("auto", "auto|sim|xrt", "Where cases run.")
    device: str | None = _flag(
        None, "NAME", "The device of cases that name none.  [default: this machine's NPU]"
    )
    set: Mapping[str, object] | None = _flag(
        None,
        "KEY=VALUE",
        "Override a key in every workload. To sweep it, repeat the flag or write KEY=A,B.",
    )
    case: str | Collection[str] = _flag((), "ID", "Only this case. May be repeated.")
    filter: str | Sequence[str] = _flag(
        (), "EXPRESSION", "Only cases like 'dtype=bf16 and not pack'."
    )
    shard: str | None = _flag(None, "I/N", "Only part I, from 1, of N parts.")
    dry_run: bool = _flag(False, None, "Only count the cases, and estimate time, disk and memory.")
    resume: bool = _flag(False, None, "Do the rest of this matrix's latest run.")
    max_time: str | float | None = _flag(
        None, "TIME", "Stop after this long, such as 90s or 1h30m."
    )
    scheduler: str | None = _flag(None, "ADDRESS", "Spread the cases over this Dask cluster.")
    cache: bool = _flag(True, None, "Simulate again what has passed before.")
    seed: int = _flag(0, "N", "Seeds the random inputs.")
    jobs: int | None = _flag(None, "N", "Simulations at once.  [default: all cores]")
    results: FilePath = _flag("results", "DIR", "The folder of saved results.")
    output: FilePath | None = _flag(
        None, "FILE", "Also write the rows, as .parquet, .csv or .json."
    )
    commit: str | None = _flag(
        None, "REVISION", "Record this as the compiler's revision.", in_terms=True
    )
    compiler: Mapping[str, FilePath] | None = _flag(
        None, "LABEL=DIR", "A build of iree-amd-aie. Repeat it to compare builds with the first."
    )
    compile_timeout: float = _flag(
        COMPILE_TIMEOUT_S,
        "SECONDS",
        "How long one command of iree-amd-aie may take.",
        in_command=True,
    )
    profile: FilePath | None = _flag(
        None, "NAME|FILE", "The simulator's timing profile.  [default: this machine's]"
    )
    jitter: int | None = _flag(
        None,
        "SEED",
        "Perturb the simulator's timing, to show races.",
        in_command=True,
        in_terms=True,
    )
    timing_only: bool = _flag(
        False, None, "Simulate without data, and so without checks.", in_command=True, in_terms=True
    )
    execute_cores: bool = _flag(
        False,
        None,
        "Simulate every instruction of the cores, also in a matmul.",
        in_command=True,
        in_terms=True,
    )
    repeat_check: int = _flag(
        0,
        "N",
        "Check this many more launches, to catch a rare failure.",
        in_command=True,
        in_terms=True,
    )
    xrt_python: FilePath | None = _flag(
        None, "PATH", "The Python that has pyxrt.  [default: search]", in_command=True
    )
    recover_command: str | None = _flag(None, "COMMAND", "A shell command that revives a dead NPU.")
    # An NPU's clock takes about this long to ramp.
    warm_up: float = _flag(
        3, "SECONDS", "Keep a cold NPU busy for this long before timing.", in_command=True
    )
    sample_time: float = _flag(
        0.5, "SECONDS", "Stop sampling a noisy case after this long.", in_command=True
    )
    launch_timeout: float = _flag(
        10, "SECONDS", "How long to wait for one launch on the NPU.", in_command=True
    )

    def __post_init__(self) -> None:
        if not 0 <= self.seed <= _MOST_SEED:
            raise InputError(f"--seed must be from 0 to {_MOST_SEED}, not {self.seed}")
        if self.jitter is not None and self.jitter < 0:
            raise InputError(f"--jitter must be a seed of 0 or more, not {self.jitter}")
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"--jobs must be at least 1, not {self.jobs}")
        if not 0 <= self.repeat_check <= _MOST_REPEATS:
            raise InputError(
                f"--repeat-check must be from 0 to {_MOST_REPEATS:,}, not {self.repeat_check}"
            )
        if self.repeat_check and self.timing_only:
            raise InputError("--repeat-check cannot go with --timing-only, which checks nothing")
        for name, least in (("warm_up", 0), ("sample_time", 0), ("launch_timeout", 0.1)):
            if not least <= (seconds := getattr(self, name)) <= _LONGEST_S:
                raise InputError(
                    f"{flag_name(name)} must be from {least} to {_LONGEST_S} seconds, "
                    f"not {seconds:g}"
                )
        _ = self.compilers, self.max_time_s  # each checks its own flags

    @property
    def case_ids(self) -> frozenset[str]:
        return frozenset([self.case] if isinstance(self.case, str) else self.case)

    @property
    def filters(self) -> list[str]:
        return [self.filter] if isinstance(self.filter, str) else list(self.filter)

    @property
    def compilers(self) -> tuple[Compiler, ...]:
        return compilers_of(self.compiler or {}, self.compile_timeout)

    @property
    def max_time_s(self) -> float | None:
        return None if self.max_time is None else parse_duration(self.max_time)

    @property
    def xrt(self) -> XrtOptions:
        python = None if self.xrt_python is None else fspath(self.xrt_python)
        return XrtOptions(
            python, self.recover_command, self.warm_up, self.sample_time, self.launch_timeout
        )

    def typed(self, name: str) -> list[str]:
        """The words that give this flag its value on a command line. None for its default."""
        value = getattr(self, name)
        if value == getattr(Settings, name):
            return []
        return [flag_name(name), str(value)] if FLAGS[name].metavar else [flag_name(name)]


FLAGS: dict[str, Flag] = {each.name: each.metadata[Flag] for each in fields(Settings)}


def flag_name(name: str) -> str:
    negation = "no-" if getattr(Settings, name) is True else ""
    return f"--{negation}{name.replace('_', '-')}"


def parse_duration(written: str | float) -> float:
    """In seconds."""
    text = f"{written:f}" if isinstance(written, float) else str(written).strip().lower()
    parts = re.findall(_DURATION_PART, text) if re.fullmatch(f"(?:{_DURATION_PART})+", text) else []
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    # In 1h30, nobody means 30 seconds.
    if seconds <= 0 or (len(parts) > 1 and not parts[-1][1]):
        raise InputError(f"--max-time '{written}': write a time above 0, such as 90s, 45m or 1h30m")
    return seconds
