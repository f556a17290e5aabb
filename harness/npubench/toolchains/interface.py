"""What every toolchain does: case in, artifact out."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Protocol

from npubench.cache import cached
from npubench.compiler.lowering import Stages
from npubench.matrix.binaries import Argument
from npubench.matrix.case import Case
from npubench.matrix.keys import Keys
from npubench.npu.kernels import Kernel
from npubench.simulator.binding import Binding
from npubench.status import Status
from npubench.workloads.check import Arithmetic
from npubench.workloads.storage import Storage

_LARGE_BYTES = 16 * 2**20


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


def fingerprint(paths: Iterable[Path]) -> str:
    """The names and contents of these files, as one hash. What is no file is passed over."""
    digests = []
    for path in sorted({path.resolve() for path in paths if path.is_file()}):
        stat = path.stat()
        # Unlike the time of modification, no copy or archive can carry the time of change over.
        stamp = f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        digests.append(path.name.encode() + _remembered(path, stamp, stat.st_size > _LARGE_BYTES))
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


@cache
def _remembered(path: Path, stamp: str, is_large: bool) -> bytes:
    """A compiler's library can be gigabytes, so it is read once for each time that it changes."""
    return (
        cached("digests", (str(path), stamp), lambda: _digest(path)) if is_large else _digest(path)
    )


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
