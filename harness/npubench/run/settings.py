"""The flags of `npubench run`, checked before any work."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from npubench.backends.choice import Selection
from npubench.backends.simulated import Simulator
from npubench.backends.xrt.options import XrtOptions
from npubench.cache import cache_limit
from npubench.errors import InputError
from npubench.matrix.compilers import Compiler
from npubench.matrix.subsets import Shard
from npubench.run import repeats
from npubench.simulator.profile import Profile

MAX_SEED = 2**63 - 1


@dataclass(frozen=True)
class Settings:
    results: Path
    backend: str = "auto"
    overrides: Mapping[str, object] = field(default_factory=dict)
    case_ids: Collection[str] = ()
    filters: Sequence[str] = ()
    shard: Shard | None = None
    seed: int = 0
    jobs: int | None = None
    output: Path | None = None
    commit: str | None = None
    profile: Profile | str | Path | None = None
    jitter: int | None = None
    timing_only: bool = False
    repeat_check: int = 0
    xrt: XrtOptions = field(default_factory=XrtOptions)
    compilers: tuple[Compiler, ...] = ()
    cache: bool = True  # of simulations
    resume: bool = False
    max_time_s: float | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.seed <= MAX_SEED:
            raise InputError(f"--seed must be from 0 to {MAX_SEED}, not {self.seed}")
        if self.jitter is not None and self.jitter < 0:
            raise InputError(f"--jitter must be a seed of 0 or more, not {self.jitter}")
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"--jobs must be at least 1, not {self.jobs}")
        repeats.require_valid(self.repeat_check)
        if self.repeat_check and self.timing_only:
            raise InputError("--repeat-check cannot go with --timing-only, which checks nothing")
        cache_limit()  # found later, a bad one would fail every row

    @cached_property
    def selection(self) -> Selection:
        simulator = Simulator(self.profile, self.jitter, checks=not self.timing_only)
        return Selection(self.backend, simulator, self.xrt)

    @property
    def flags(self) -> list[str]:
        """Those that reproducing a case needs, besides its seed and back end."""
        values = {
            "--jitter": self.jitter,
            "--repeat-check": self.repeat_check or None,
            "--xrt-python": self.xrt.python,
        }
        return [
            w for flag, value in values.items() if value is not None for w in (flag, str(value))
        ]
