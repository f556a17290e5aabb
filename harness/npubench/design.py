"""A design that a program launches on arrays of its own."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from os import PathLike
from pathlib import Path
from threading import RLock
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from npubench.backends.choice import Backends
from npubench.backends.interface import driver_limit_note
from npubench.backends.simulated import Simulator, failure_of
from npubench.backends.xrt import advice
from npubench.backends.xrt.identity import Npu
from npubench.backends.xrt.process import XrtError
from npubench.backends.xrt.resident import Resident
from npubench.errors import InputError, LaunchError, UnavailableError
from npubench.matrix.binaries import Binaries, Unused
from npubench.matrix.case import Case
from npubench.npu import txn
from npubench.npu.counts import count
from npubench.npu.device import WORD
from npubench.npu.extents import Extent, extents
from npubench.npu.kernels import arithmetic_note
from npubench.npu.xclbin import BUFFER_ARGUMENTS
from npubench.run.settings import Settings
from npubench.simulator.errors import SimulationError, UnmodelledError
from npubench.simulator.machine import Launch, Machine
from npubench.status import Status
from npubench.toolchains.building import Built
from npubench.toolchains.bundle.manifest import manifest_of
from npubench.toolchains.bundle.operands import Operand, operands_of, why_no_result
from npubench.toolchains.interface import Artifact, Toolchain
from npubench.toolchains.prebuilt import Prebuilt
from npubench.toolchains.saving import save_bundle
from npubench.workloads.operations import Opaque
from npubench.workloads.workload import without_function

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
    """An xclbin and its control stream. `npubench.compile` and `npubench.load` make one.

    It is loaded by its first launch, and stays loaded until it is closed or a launch fails.
    """

    def __init__(self, source: Built | Binaries, toolchain: Toolchain | None = None) -> None:
        insts = source.artifact.insts if isinstance(source, Built) else source.insts
        used = extents(txn.decode(insts).operations)
        if (total := max(used, default=-1) + 1) > _MOST_BUFFERS:
            raise InputError(f"the control stream uses {total:,} buffers, more than a kernel has")
        self._extents = [used.get(argument, Extent()) for argument in range(total)]
        self._built = source if isinstance(source, Built) else _opaque(source, self.buffer_bytes)
        self._artifact, self._toolchain = self._built.artifact, toolchain or Prebuilt()
        self._last_launch: LaunchResult | None = None
        self._backends: dict[Settings, Backends] = {}
        self._machine: Machine | None = None
        self._resident: Resident | None = None
        self._lock = RLock()

    @property
    def device(self) -> str:
        """The NPU that it was compiled for, such as `npu1`."""
        return str(self._artifact.keys["device"])

    @property
    def buffer_bytes(self) -> tuple[int, ...]:
        """The least size of each buffer, in the kernel's order. It is 0 for one that is unused."""
        return tuple(extent.nbytes for extent in self._extents)

    @property
    def manifest(self) -> dict[str, Any]:
        """What `save` writes to manifest.json: the kernel, its arguments and its arithmetic."""
        return manifest_of(self._built)

    @property
    def last_launch(self) -> LaunchResult | None:
        """How the latest call or launch went. None before the first, and after a failure."""
        return self._last_launch

    def __call__(
        self,
        *arrays: NDArray[Any],
        backend: str = "auto",
        xrt_python: str | PathLike[str] | None = None,
    ) -> NDArray[Any]:
        """The operation's result on plain arrays, such as `a @ b`, whatever its layouts are.

        A wrong shape or type is a ValueError. The keywords and other errors are those of `launch`.
        """
        return self.prepare()(*arrays, backend=backend, xrt_python=xrt_python)

    def prepare(self, **constants: NDArray[Any]) -> Callable[..., NDArray[Any]]:
        """Lays out a copy of these inputs once, and gives a function of the remaining ones.

        `layer = design.prepare(b=weights)`, and then `layer(a)`, is `design(a, weights)`.
        """
        *inputs, output = self._operands
        by_name = {operand.name: operand for operand in inputs}
        if unknown := constants.keys() - by_name.keys():
            raise InputError(f"the design has no input '{min(unknown)}', only {', '.join(by_name)}")
        held = {name: by_name[name].to_buffer(array) for name, array in constants.items()}
        rest = [operand for operand in inputs if operand.name not in held]

        def call(
            *arrays: NDArray[Any],
            backend: str = "auto",
            xrt_python: str | PathLike[str] | None = None,
        ) -> NDArray[Any]:
            if len(arrays) != len(rest):
                expected = " and ".join(f"{each.name} ({each.form})" for each in rest) or "no array"
                raise InputError(f"the design takes {expected}, and got {len(arrays)} arrays")
            given = {each.name: each.to_buffer(x) for each, x in zip(rest, arrays, strict=True)}
            stored = {**held, **given, output.name: np.zeros(output.storage.nbytes, np.uint8)}
            self._run(*self._arguments(stored, held), backend, xrt_python)
            return output.from_buffer(stored[output.name])

        return call

    def save(self, dir: str | PathLike[str]) -> None:
        """Writes the files of `npubench compile` into this folder."""
        save_bundle(self._built, self._toolchain.commit, Path(dir))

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
        return self._run(self._as_bytes(buffers), (), backend, xrt_python)

    def close(self) -> None:
        """Unloads it, which frees the NPU's context. Another launch loads it again."""
        with self._lock:
            if self._resident:
                self._resident.close()
            self._machine = self._resident = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if not self._artifact.buffers:
            return f"<npubench.Design for {self.device}, {self._expected()}>"
        note = arithmetic_note(self._artifact.keys.get("kernel"))
        return f"<npubench.Design for {self.device}: {self._built.case.title}{note}>"

    @cached_property
    def _operands(self) -> list[Operand]:
        if reason := why_no_result(self._built):
            raise InputError(f"this design has only `launch`, on raw buffers: {reason}")
        if len(self._built.case.workload.operation.output_tensors) > 1:
            raise InputError("this design has only `launch`, since it has several outputs")
        return operands_of(self._built)

    def _arguments(
        self, stored: Mapping[str, _Bytes], constants: Collection[str]
    ) -> tuple[list[_Bytes], list[int]]:
        """The buffers in the kernel's order, and which of them never change."""
        buffers, unchanging = [], []
        for number, argument in enumerate(self._artifact.arguments):
            if not isinstance(argument, int):
                buffers.append(np.zeros(argument.nbytes, np.uint8))
            elif (name := self._operands[argument].name) not in constants:
                buffers.append(stored[name])
            elif number in self._outputs:  # another compiler's design may work in place
                buffers.append(stored[name].copy())
            else:
                buffers.append(stored[name])
                unchanging.append(number)
        return buffers, unchanging

    def _run(
        self,
        buffers: Sequence[_Bytes],
        constants: Collection[int],
        backend: str,
        xrt_python: str | PathLike[str] | None,
    ) -> LaunchResult:
        with self._lock:
            self._last_launch = None
            backends = self._backends_for(Settings(backend=backend, xrt_python=xrt_python))
            destination = backends.choose(self.device, lambda: self._artifact.not_runnable)
            if refusal := destination.refusal():
                raise UnavailableError(f"it cannot go to the NPU: {refusal.detail}")
            if destination.is_npu and (hardware := backends.hardware):
                result = self._measure(buffers, constants, hardware.npu, backends.xrt.timeout_s)
            else:
                result = self._simulate(buffers)
            self._last_launch = result
            return result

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
        return Simulator().machine(self._artifact)

    def _simulate(self, buffers: Sequence[_Bytes]) -> LaunchResult:
        try:
            self._machine = self._machine or self._new_machine()
            launch = self._machine.launch(buffers)
        except SimulationError as error:
            failure = failure_of(error)
            raise LaunchError(failure.detail, failure.status.value) from None
        notes = driver_limit_note(launch.latency_us), *launch.notes, *launch.warning_lines
        return LaunchResult(
            latency_us=launch.latency_us,
            latency_source="model",
            backend="sim",
            core_check=launch.core_check and launch.core_check.value,
            detail="\n".join(filter(None, notes)),
        )

    def _measure(
        self, buffers: Sequence[_Bytes], constants: Collection[int], npu: Npu, timeout_s: float
    ) -> LaunchResult:
        files = self._artifact.xclbin, self._artifact.insts
        try:
            self._resident = self._resident or Resident(npu, *files, timeout_s)
            latency_us = self._resident.launch(
                buffers, self._outputs, self._needs_reload, constants
            )
        except XrtError as error:
            self.close()
            message = advice.with_known_cure(str(error))
            diagnosis = self._diagnosis(buffers) if error.status == Status.TIMEOUT else ""
            raise LaunchError(message + diagnosis, error.status.value) from None
        except BaseException:
            self.close()  # after Ctrl-C, the child's answers would be out of step
            raise
        if npu.is_virtual:
            modelled_us = self._timing.latency_us
            return LaunchResult(latency_us=modelled_us, latency_source="model", backend="xrt")
        return LaunchResult(latency_us=latency_us, latency_source="measured", backend="xrt")

    @cached_property
    def _timing(self) -> Launch:
        return self._new_machine().time(self.buffer_bytes)

    @cached_property
    def _needs_reload(self) -> bool:
        """A design that the simulator cannot follow, or finds fault with, is launched anyway."""
        try:
            return self._timing.needs_reload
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


def _opaque(binaries: Binaries, sizes: Sequence[int]) -> Built:
    """Binaries of which nothing is known but how much of each buffer they touch."""
    operation = Opaque(tuple(size or WORD for size in sizes))  # XRT has no empty buffer
    keys = {"toolchain": "prebuilt", "device": binaries.device}
    artifact = Artifact(
        xclbin=binaries.xclbin,
        insts=binaries.insts,
        buffers=(),
        arguments=tuple(map(Unused, operation.argument_bytes)),
        arithmetic=None,
        keys=keys,
        padded_shape=operation.shape,
        not_runnable=binaries.why_not_runnable,
    )
    return Built(Case(without_function(operation), keys, binaries), artifact, count(binaries.insts))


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
