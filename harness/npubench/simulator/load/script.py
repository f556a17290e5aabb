"""What the engine is to do: steps of control code, and the descriptors of their tasks.

Its limits make a damaged binary end in an error. *Work* is counted in words that a DMA channel or
a core reads or writes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from math import isqrt

import numpy as np
from numpy.typing import NDArray

from npubench.simulator.engine.state import DESCRIPTOR, STEP, Step
from npubench.simulator.errors import LimitError
from npubench.simulator.load.bd_rules import DescriptorRow

# Each is above what the longest control stream of our compiler needs.
MAX_DESCRIPTORS = 1 << 20  # BDs, counted again for each task that runs them
MAX_STEPS = 1 << 22  # pushes, waits, BDs used again, and words stored on chip

_WORK_ALWAYS_ALLOWED = 1 << 25
_WORK_PER_BYTE = 1 << 11  # twice that of the smallest output tiles
_WORK_PER_PRODUCT = 8
_MOST_WORK = 1 << 62


class Cost(IntEnum):
    """The kinds of firmware work."""

    WRITE = 0
    PUSH = 1
    BLOCK_WORD = 2
    MASK_WRITE = 3
    PATCH = 4
    WAIT = 5


@dataclass
class Script:
    """Is filled first and read afterwards. A step's `operation` counts TXN operations from 1."""

    descriptor_rows: list[DescriptorRow] = field(default_factory=list)
    step_rows: list[tuple[int, int, int, int, int, int]] = field(default_factory=list)
    cost_rows: list[tuple[Cost, int]] = field(default_factory=list)  # one a TXN operation
    words_read: int = 0
    words_written: int = 0
    outputs: set[int] = field(default_factory=set)  # the arguments that it writes
    allowed_work: int = 0

    def add_step(self, kind: Step, target: int, value: int, runs: int = 0, token: int = 0) -> None:
        self.step_rows.append((kind, target, value, runs, token, len(self.cost_rows)))
        if len(self.step_rows) > MAX_STEPS:
            raise LimitError(f"the binary passes the simulator's limit of {MAX_STEPS} steps")
        if len(self.descriptor_rows) > MAX_DESCRIPTORS:
            raise LimitError(f"its tasks pass the simulator's limit of {MAX_DESCRIPTORS} BDs")

    @cached_property
    def steps(self) -> NDArray[np.void]:
        return _records(self.step_rows, STEP)

    @cached_property
    def descriptors(self) -> NDArray[np.void]:
        return _records(self.descriptor_rows, DESCRIPTOR)

    @cached_property
    def costs(self) -> NDArray[np.int64]:
        return np.array(self.cost_rows, np.int64).reshape(-1, 2)


def _records(rows: Sequence[tuple[int, ...]], dtype: np.dtype[np.void]) -> NDArray[np.void]:
    """The rows give the leading fields, which are all 64-bit integers."""
    table = np.zeros((len(rows), dtype.itemsize // 8), np.int64)
    if rows:
        table[:, : len(rows[0])] = rows
    return table.view(dtype).ravel()


def allowed_work(sizes: Sequence[int]) -> int:
    """Enough for any matmul on buffers of these sizes, in the smallest tiles.

    Its products number sqrt(|A| |B| |C|), so they grow as the bytes to the power of 1.5.
    """
    size = int(sum(sizes))
    growing = size * (_WORK_PER_BYTE + _WORK_PER_PRODUCT * isqrt(size))
    return min(_WORK_ALWAYS_ALLOWED + growing, _MOST_WORK)
