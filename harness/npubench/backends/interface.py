"""What every back end does: launch artifacts, check their output and time them."""

from collections.abc import Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol

from numpy.typing import NDArray

from npubench.errors import describe_fault
from npubench.matrix.case import Case
from npubench.status import Status
from npubench.toolchains.interface import Artifact
from npubench.workloads.trials import Trial

Figures = Mapping[str, float | str | None]  # result columns, by name


@dataclass(frozen=True)
class Variants:
    """Binaries of one workload, and the inputs and references that they share."""

    trials: Sequence[Trial]
    case_ids: Mapping[Artifact, str]
    trials_key: Sequence[str] = ()  # all that made the trials; without it nothing is remembered

    @property
    def artifacts(self) -> Collection[Artifact]:
        return self.case_ids.keys()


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
    figures: Figures = field(default_factory=dict)
    evidence: Evidence | None = None

    @classmethod
    def of_fault(cls, fault: Exception) -> "Outcome":
        return cls(Status.ERROR, describe_fault(fault))

    def noting(self, note: str) -> "Outcome":
        return replace(self, detail="\n".join(filter(None, (self.detail, note))))


class Backend(Protocol):
    preparation: ClassVar[str]  # what `prepare` does, for the progress display

    @property
    def checks(self) -> bool:
        """If not, it is given no trials."""

    def columns(self, case: Case) -> Figures:
        """`backend`, `latency_source` and provenance, unless the case's outcome has its own."""

    def measures(self, artifact: Artifact) -> bool:
        """Then equal binaries are launched each for itself, and their spread shows the noise."""

    def recall(self, artifact: Artifact, trials_key: Sequence[str]) -> Outcome | None:
        """The outcome of the very same simulation, if one has passed before."""

    def require(self, cases: Sequence[Case]) -> None:
        """Raises UnavailableError if they need a toolchain that is missing."""

    def prepare(self) -> None:
        """One-off work that must stay out of every timing."""

    def execute(
        self, batch: Sequence[Variants], jobs: int
    ) -> Generator[tuple[Artifact, Outcome], None, None]:
        """Yields each artifact once, as it finishes. Nothing is compiled in the meantime."""
