"""What every toolchain does: case in, artifact out."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from npubench.compiler.lowering import Stages
from npubench.matrix.binaries import Argument
from npubench.matrix.case import Case
from npubench.matrix.keys import Keys
from npubench.npu.kernels import Kernel
from npubench.simulator.binding import Binding
from npubench.status import Status
from npubench.workloads.check import Arithmetic
from npubench.workloads.storage import Storage


class UnsupportedError(Exception):
    """This toolchain has no way to build the case."""


class CompileError(Exception):
    """Another compiler failed. `files` show what was run and what it said, by name."""

    def __init__(
        self, message: str, files: Mapping[str, str] | None = None, status: Status = Status.ERROR
    ) -> None:
        super().__init__(message)
        self.files, self.status = files or {}, status


@dataclass(frozen=True, eq=False)
class Artifact:
    """The bytes that a device loads, and what a host must know to launch and check them."""

    xclbin: bytes
    insts: bytes
    buffers: tuple[Storage, ...]  # of the inputs and then the outputs
    arguments: tuple[Argument, ...]  # the order in which the kernel takes them
    arithmetic: Arithmetic | None  # None if the design does not compute the workload's result
    keys: Keys  # the case's keys, defaults resolved
    padded_shape: tuple[int, ...]
    binding: Binding | None = None  # for the simulator, if the cores have no parameter block
    not_runnable: str | None = None  # why it cannot go to an NPU
    rewrites: Mapping[str, int] | None = field(default_factory=dict)  # None if not counted
    compile_s: float | None = None
    stages: Stages = ()  # the DMA program after each pass
    note: str = ""  # what the row must say about the design

    @property
    def runnable(self) -> bool:
        return self.not_runnable is None

    @property
    def argument_bytes(self) -> list[int]:
        return [(self.buffers[a] if isinstance(a, int) else a).nbytes for a in self.arguments]

    @cached_property
    def launch_hash(self) -> str:
        """Artifacts of one workload that share this are launched, timed and checked alike."""
        launch = self.binary_hash, self.buffers, self.arguments, self.arithmetic, self.binding
        return hashlib.sha256(repr(launch).encode()).hexdigest()[:16]

    @cached_property
    def binary_hash(self) -> str:
        return hashlib.sha256(hashlib.sha256(self.xclbin).digest() + self.insts).hexdigest()[:16]


class Toolchain(Protocol):
    label: str  # names the compiler under test

    @property
    def commit(self) -> str | None:
        """Its revision."""

    def inputs(self, case: Case) -> dict[str, str]:
        """Digests of the outside files that building this case reads, under names for people."""
        return {}

    def why_not_runnable(self, case: Case) -> str | None:
        """Why what it builds for this case cannot go to an NPU."""
        return None

    def build(self, case: Case) -> Artifact:
        """Raises IllegalError if the device cannot express the case, or one of the two above."""


def arithmetic_of(kernel: Kernel | None, tile: tuple[int, int, int] | None) -> Arithmetic:
    return Arithmetic(bool(kernel and kernel.is_block_float), tile and tile[2], tile and tile[:2])
