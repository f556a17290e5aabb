"""What every back end does: launch artifacts, check their output and time them."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self, TypedDict

from numpy.typing import NDArray

from npubench.errors import describe_fault
from npubench.status import Status
from npubench.toolchains.interface import Artifact
from npubench.workloads.trials import Trial

DRIVER_LIMIT_S = 2


def driver_limit_note(latency_us: float, limit_us: float = DRIVER_LIMIT_S * 1e6) -> str:
    """Empty for a modelled latency within the limit."""
    if latency_us <= limit_us:
        return ""
    seconds = latency_us / 1e6
    return f"modelled at {seconds:.1f} s, and the driver ends a launch at {DRIVER_LIMIT_S} s"


class Figures(TypedDict, total=False):
    """The fields of a row that a back end fills."""

    backend: str
    latency_source: str
    predicted_us: float
    model_error: float
    ratio_error: float
    bytes_read: int
    bytes_written: int
    bank_conflicts: int
    core_check: str | None
    kernel_cycles: int | None
    checks: int
    failures: int
    max_abs_error: float | None
    execute_s: float | None
    cached: bool
    timing_profile: str
    xrt_version: str | None
    driver_version: str | None
    firmware_version: str | None
    power_mode: str | None


@dataclass(frozen=True)
class Lineup:
    """Binaries of one workload, and the inputs and references that they share."""

    trials: Sequence[Trial]
    case_ids: Mapping[Artifact, str]
    trials_key: Sequence[str] = ()  # all that made the trials; without it nothing is remembered


@dataclass(frozen=True, eq=False)
class Evidence:
    """What it takes to understand a failure, and to bring it about again."""

    trials: Sequence[Trial]  # of the launch that failed, after that of the one before
    launch: int  # from 1; 0 if the design failed to load
    output: NDArray[Any] | None = None
    case_before: str | None = None  # on the same NPU


@dataclass(frozen=True)
class Outcome:
    """How a case ended."""

    status: Status
    detail: str = ""
    samples_us: tuple[float, ...] = ()
    figures: Figures = field(default_factory=Figures)
    evidence: Evidence | None = None

    @classmethod
    def of_fault(cls, fault: Exception) -> Self:
        return cls(Status.ERROR, describe_fault(fault))

    def noting(self, note: str) -> Self:
        return replace(self, detail="\n".join(filter(None, (self.detail, note))))

    def adding(self, figures: Figures) -> Self:
        return replace(self, figures={**self.figures, **figures})


class Backend(Protocol):
    @property
    def figures(self) -> Figures:
        """Those that all of its rows share: `backend`, `latency_source` and provenance."""

    def execute(
        self, batch: Sequence[Lineup], jobs: int
    ) -> Generator[tuple[Artifact, Outcome], None, None]:
        """Yields each artifact once, as it finishes. Nothing is compiled in the meantime."""
