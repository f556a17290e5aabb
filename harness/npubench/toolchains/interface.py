"""What every toolchain does: case in, artifact out."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from npubench.cases.case import Case
from npubench.cases.keys import Keys
from npubench.workloads.check import Arithmetic
from npubench.workloads.storage import Storage


@dataclass(frozen=True, eq=False)
class Artifact:
    """The bytes that a device loads, and what a host must know to launch and check them."""

    xclbin: bytes
    insts: bytes
    buffers: tuple[Storage, ...]  # the inputs and then the output, as the kernel takes them
    arithmetic: Arithmetic | None  # None if the design does not compute the workload's result
    runnable: bool  # on an NPU
    keys: Keys  # the case's keys, defaults resolved
    padded_shape: tuple[int, ...]
    block: tuple[int, int, int] | None
    rewrites: Mapping[str, int]
    compile_s: float

    @cached_property
    def binary_hash(self) -> str:
        return hashlib.sha256(hashlib.sha256(self.xclbin).digest() + self.insts).hexdigest()[:16]


class Toolchain(Protocol):
    @property
    def label(self) -> str:
        """Names the compiler under test."""

    @property
    def commit(self) -> str:
        """Its revision."""

    def build(self, case: Case) -> Artifact:
        """Raises IllegalError if the device cannot express the case."""
