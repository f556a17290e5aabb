"""A design that a program launches on arrays of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from os import PathLike
from threading import Lock
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from npubench.backends.choice import Backends
from npubench.backends.simulated import Simulator, failure_of
from npubench.backends.xrt import advice
from npubench.backends.xrt.identity import Npu
from npubench.backends.xrt.process import XrtError
from npubench.backends.xrt.resident import Resident
from npubench.errors import InputError, LaunchError, UnavailableError
from npubench.matrix.binaries import Binaries
from npubench.npu import txn
from npubench.npu.extents import Extent, extents
from npubench.npu.xclbin import BUFFER_ARGUMENTS
from npubench.run.settings import Settings
from npubench.simulator.errors import SimulationError, UnmodelledError
from npubench.simulator.machine import Machine
from npubench.status import Status

_Bytes = NDArray[np.uint8]
_MOST_BUFFERS = 64  # more than any kernel has; a damaged stream may name any number


@dataclass(frozen=True, kw_only=True)
class LaunchResult:
    """How one launch went. The fields mean what the columns of the same names do."""

    latency_us: float
    latency_source: Literal["measured", "model"]
    backend: Literal["xrt", "sim"]
    core_check: str | None = None
    detail: str = ""


class Design:
    """An xclbin and its control stream. `npubench.load` makes one.

    It is loaded by its first launch, and stays loaded until it is closed or a launch fails.
    """

    def __init__(self, binaries: Binaries) -> None:
        self._binaries = binaries
        used = extents(txn.decode(binaries.insts).operations)
        if (count := max(used, default=-1) + 1) > _MOST_BUFFERS:
            raise InputError(f"the control stream uses {count:,} buffers, more than a kernel has")
        self._extents = [used.get(argument, Extent()) for argument in range(count)]
        self._backends: dict[Settings, Backends] = {}
        self._machine: Machine | None = None
        self._resident: Resident | None = None
        self._lock = Lock()

    @property
    def device(self) -> str:
        """The NPU that it was compiled for, such as `npu1`."""
        return self._binaries.device

    @property
    def buffer_bytes(self) -> tuple[int, ...]:
        """The least size of each buffer, in the kernel's order. It is 0 for one that is unused."""
        return tuple(extent.nbytes for extent in self._extents)

    def launch(
        self,
        *buffers: NDArray[Any],
        backend: str = "auto",
        xrt_python: str | PathLike[str] | None = None,
    ) -> LaunchResult:
        """Runs it once on the bytes of these arrays, and writes its outputs into them.

        The keywords are those of `npubench.run`. A wrong argument is a ValueError, and a hang or
        a fault is a LaunchError. The arrays are then as they were.
        """
        raw = self._as_bytes(buffers)
        with self._lock:
            backends = self._backends_for(Settings(backend=backend, xrt_python=xrt_python))
            destination = backends.choose(self.device, lambda: self._binaries.why_not_runnable)
            if refusal := destination.refusal():
                raise UnavailableError(f"it cannot go to the NPU: {refusal.detail}")
            if destination.is_npu and (hardware := backends.hardware):
                return self._measure(raw, hardware.npu, backends.xrt.timeout_s)
            return self._simulate(raw)

    def close(self) -> None:
        """Unloads it, which frees the NPU's context. Another launch loads it again."""
        if self._resident:
            self._resident.close()
        self._machine = self._resident = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<npubench.Design for {self.device}, {self._expected()}>"

    def _expected(self) -> str:
        sizes = ", ".join(map(str, self.buffer_bytes))
        return f"on {len(self._extents)} buffers of at least ({sizes}) bytes"

    def _as_bytes(self, buffers: Sequence[object]) -> list[_Bytes]:
        """Hosts often pass spare buffers, up to the number that the usual kernel declares."""
        if not len(self._extents) <= len(buffers) <= max(len(self._extents), BUFFER_ARGUMENTS):
            raise InputError(f"the design runs {self._expected()}, and got {len(buffers)} buffers")
        needs = [*self._extents, *[Extent()] * (len(buffers) - len(self._extents))]
        raw = [_bytes_of(n, *each) for n, each in enumerate(zip(buffers, needs, strict=True))]
        for first, second in combinations(self._outputs, 2):
            if np.shares_memory(raw[first], raw[second]):
                raise InputError(f"buffers {first} and {second} are outputs, and must not overlap")
        return raw

    @property
    def _outputs(self) -> list[int]:
        return [argument for argument, extent in enumerate(self._extents) if extent.is_written]

    def _backends_for(self, settings: Settings) -> Backends:
        """They are kept, since looking for an NPU starts a process."""
        if settings not in self._backends:
            self._backends[settings] = Backends(settings.backend, Simulator(), settings.xrt)
        return self._backends[settings]

    def _new_machine(self) -> Machine:
        profile = Simulator().profile_for(self.device)
        return Machine(self._binaries.xclbin, self._binaries.insts, profile)

    def _simulate(self, buffers: Sequence[_Bytes]) -> LaunchResult:
        try:
            self._machine = self._machine or self._new_machine()
            launch = self._machine.launch(buffers)
        except SimulationError as error:
            failure = failure_of(error)
            raise LaunchError(failure.detail, failure.status.value) from None
        return LaunchResult(
            latency_us=launch.latency_us,
            latency_source="model",
            backend="sim",
            core_check=launch.core_check and launch.core_check.value,
            detail="\n".join([*launch.notes, *(f"warning: {text}" for text in launch.warnings)]),
        )

    def _measure(self, buffers: Sequence[_Bytes], npu: Npu, timeout_s: float) -> LaunchResult:
        files = self._binaries.xclbin, self._binaries.insts
        try:
            self._resident = self._resident or Resident(npu, *files, timeout_s)
            latency_us = self._resident.launch(buffers, self._outputs, self._needs_reload)
        except XrtError as error:
            self.close()
            message = advice.with_cure(str(error), advice.cure_for(str(error)))
            diagnosis = self._diagnosis(buffers) if error.status == Status.TIMEOUT else ""
            raise LaunchError(message + diagnosis, error.status.value) from None
        except BaseException:
            self.close()  # after Ctrl-C, the child's answers would be out of step
            raise
        return LaunchResult(latency_us=latency_us, latency_source="measured", backend="xrt")

    @cached_property
    def _needs_reload(self) -> bool:
        """A design that the simulator cannot follow, or finds fault with, is launched anyway."""
        try:
            return self._new_machine().time(self.buffer_bytes).needs_reload
        except SimulationError:
            return False

    def _diagnosis(self, buffers: Sequence[_Bytes]) -> str:
        try:
            self._new_machine().launch([buffer.copy() for buffer in buffers])
        except UnmodelledError as error:
            return f". The simulator cannot follow this design: {error}"
        except SimulationError as error:
            return f". The simulator says: {error}"
        return ". The simulator finds no fault in a first launch on these buffers"


def _bytes_of(number: int, buffer: object, extent: Extent) -> _Bytes:
    if not isinstance(buffer, np.ndarray):
        raise InputError(f"buffer {number} must be a numpy array, not {type(buffer).__name__}")
    if buffer.dtype.hasobject:
        raise InputError(f"buffer {number} must hold numbers, not Python objects")
    if not buffer.flags.c_contiguous:
        raise InputError(f"buffer {number} must be C-contiguous, as np.ascontiguousarray gives")
    if buffer.nbytes < extent.nbytes:
        raise InputError(
            f"buffer {number} must have at least {extent.nbytes} bytes, and has {buffer.nbytes}"
        )
    if extent.is_written and not buffer.flags.writeable:
        raise InputError(f"buffer {number} is an output, and must be writeable")
    return np.asarray(buffer).reshape(-1).view(np.uint8)
