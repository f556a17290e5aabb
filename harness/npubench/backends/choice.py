"""Decides whether a case is measured or simulated. Nothing else does."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from npubench.backends.interface import Backend, Outcome
from npubench.backends.simulated import Simulator
from npubench.backends.xrt.backend import Hardware
from npubench.backends.xrt.discovery import Discovery, find_npu
from npubench.backends.xrt.process import XrtOptions
from npubench.errors import InputError, UnavailableError
from npubench.matrix.spelling import fold, suggestion
from npubench.npu.device import DEFAULT_DEVICE
from npubench.status import Status

_NAMES = ("auto", "sim", "xrt")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Destination:
    """A case's back end. `obstacle` is why an NPU that is there cannot take the case."""

    backend: Backend
    is_npu: bool = False
    obstacle: str | None = None

    @property
    def simulated_because(self) -> str | None:
        return None if self.is_npu else self.obstacle

    def refusal(self) -> Outcome | None:
        """The outcome of a binary that is never launched here."""
        return Outcome(Status.SKIPPED, self.obstacle) if self.is_npu and self.obstacle else None


@dataclass(frozen=True)
class Backends:
    """It looks for an NPU once at most, and only when asked, so that bad input is found first.

    `cluster_devices` gives the NPUs of a cluster's workers, which then stand for this machine's.
    """

    name: str
    simulator: Simulator
    xrt: XrtOptions
    cluster_devices: Callable[[], Sequence[str]] | None = None
    _announced: set[str] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        if fold(self.name) not in _NAMES:
            raise InputError(f"unknown --backend '{self.name}': {suggestion(self.name, _NAMES)}")
        if self.needs_npu and self._simulator_flag:
            raise InputError(f"{self._simulator_flag} is for the simulator, not for --backend xrt")

    @property
    def needs_npu(self) -> bool:
        return fold(self.name) == "xrt"

    @property
    def shuns_npu(self) -> bool:
        return fold(self.name) == "sim" or self._simulator_flag is not None

    @property
    def why_no_npu(self) -> str | None:
        if self._simulator_flag:
            return f"{self._simulator_flag} is for the simulator"
        return None if self._discovery.npu else self._discovery.reason

    @property
    def is_emulated(self) -> bool:
        return self._discovery.npu is not None and self._discovery.npu.is_virtual

    def default_device(self) -> str:
        return next(iter(self._devices()), DEFAULT_DEVICE)

    def measures(self, device: str) -> bool:
        """Whether the cases of this device are meant for an NPU."""
        return self.needs_npu or (not self.shuns_npu and device in self._devices())

    def choose(self, device: str, why_not_runnable: Callable[[], str | None]) -> Destination:
        if (hardware := self.hardware) is None:
            return Destination(self.simulator)
        if device == hardware.npu.device:
            obstacle = why_not_runnable()
        else:
            obstacle = f"the binary is for {device}, and this NPU is an {hardware.npu.device}"
        if obstacle is None or self.needs_npu:
            return Destination(hardware, is_npu=True, obstacle=obstacle)
        if obstacle not in self._announced:
            self._announced.add(obstacle)
            _log.warning("Simulating some cases, because %s.", obstacle)
        return Destination(self.simulator, obstacle=obstacle)

    @cached_property
    def hardware(self) -> Hardware | None:
        """This machine's NPU, if it is to be used. Raises UnavailableError if one is needed."""
        if fold(self.name) == "sim":
            return None
        if not self.why_no_npu and (npu := self._discovery.npu):
            if npu.is_virtual:
                _log.warning("The NPU is that of `npubench emulate`. Latencies are modelled.")
            return Hardware(npu, self.xrt, self.simulator)
        if self.needs_npu:
            raise UnavailableError(f"--backend xrt: {self.why_no_npu}")
        _log.warning("Simulating, because %s. Latencies are modelled.", self.why_no_npu)
        return None

    def _devices(self) -> Sequence[str]:
        if self.cluster_devices:
            return () if self.shuns_npu else self.cluster_devices()
        return [self._discovery.npu.device] if self._discovery.npu else ()

    @cached_property
    def _discovery(self) -> Discovery:
        return find_npu(self.xrt.python)

    @property
    def _simulator_flag(self) -> str | None:
        if self.simulator.jitter is not None:
            return "--jitter"
        if self.simulator.execute_cores:
            return "--execute-cores"
        return None if self.simulator.checks else "--timing-only"
