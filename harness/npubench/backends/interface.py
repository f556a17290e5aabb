"""What every back end does: launch artifacts, check their output and time them."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from npubench.status import Status
from npubench.toolchains.interface import Artifact
from npubench.workloads.trials import Trial


@dataclass(frozen=True)
class Variants:
    """Different binaries of one workload, and the inputs and references that they share."""

    trials: Sequence[Trial]
    artifacts: Sequence[Artifact]


@dataclass(frozen=True)
class Outcome:
    """How a case ended. `figures` fills further result columns, by name."""

    status: Status
    detail: str = ""
    samples_us: tuple[float, ...] = ()
    figures: Mapping[str, float | str | None] = field(default_factory=dict)

    @classmethod
    def of_fault(cls, fault: Exception) -> "Outcome":
        """An exception that nobody expected costs one row, not the sweep."""
        return cls(Status.ERROR, f"{type(fault).__name__}: {fault}")


class Backend(Protocol):
    name: ClassVar[str]
    latency_source: ClassVar[str]
    preparation: ClassVar[str]  # what `prepare` does, for the progress display

    @property
    def checks(self) -> bool:
        """If not, it is given no trials."""

    def prepare(self) -> None:
        """One-off work that must stay out of every timing."""

    def execute(
        self, batch: Sequence[Variants], jobs: int
    ) -> Generator[tuple[Artifact, Outcome], None, None]:
        """Yields each artifact once, as it finishes. Nothing is compiled in the meantime."""
