"""What the virtual NPU has done, for the summary at the end. Trouble is told at once."""

import hashlib
import logging
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from npubench.backends.interface import Figures
from npubench.npu.counts import Counts
from npubench.npu.kernels import AS_BFP16
from npubench.status import Status

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Launched:
    """One PDI with one control stream. The figures and the timeline are its first good launch's."""

    number: int  # from 1
    digest: str
    counts: Counts | None
    figures: Figures = field(default_factory=Figures)
    timeline: NDArray[np.void] | None = None
    is_block_float: bool = False

    @property
    def title(self) -> str:
        return f"{self.number}{AS_BFP16 * self.is_block_float}"


@dataclass(frozen=True, slots=True)
class Entry:
    number: int  # from 1
    design: Launched
    status: Status
    latency_us: float | None  # modelled
    detail: str


class Journal:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.was_opened = False
        self.aborted = 0  # commands that were started, and have no entry
        self._designs: dict[str, Launched] = {}
        self._told: set[object] = set()

    @property
    def next_launch(self) -> str:
        return f"launch {len(self.entries) + 1}"

    def design(self, pdi: bytes, stream: bytes, counts: Counts | None) -> Launched:
        digest = hashlib.sha256(hashlib.sha256(pdi).digest() + stream).hexdigest()[:16]
        return self._designs.setdefault(digest, Launched(len(self._designs) + 1, digest, counts))

    def add(self, design: Launched, status: Status, latency_us: float | None, detail: str) -> None:
        self.entries.append(Entry(len(self.entries) + 1, design, status, latency_us, detail))

    def timelines(self) -> dict[str, NDArray[np.void]]:
        """By title."""
        timelines = {}
        for design in self._designs.values():
            if design.timeline is not None:
                timelines[f"design {design.title}"] = design.timeline
            else:
                cause = "the file would be too large" if design.figures else "no launch of it ended"
                self.tell(f"the timeline leaves out design {design.number}, since {cause}")
        return timelines

    def tell(self, text: str, once_for: object = None) -> None:
        """A program that launches in a loop would otherwise repeat it without end."""
        if (key := once_for or text) not in self._told:
            self._told.add(key)
            _log.warning("npubench: %s", text)
