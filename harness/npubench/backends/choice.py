"""Which back end runs a sweep."""

import logging
from dataclasses import dataclass, field
from functools import cached_property

from npubench.backends.interface import Backend
from npubench.backends.simulated import Simulator
from npubench.backends.xrt.backend import Hardware
from npubench.backends.xrt.discovery import Finding, find_npu
from npubench.backends.xrt.options import XrtOptions
from npubench.compiler.options import Options
from npubench.errors import InputError, UnavailableError
from npubench.matrix.spelling import fold, suggestion

_NAMES = ("auto", "sim", "xrt")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    """It looks for an NPU once at most, and only when asked, so that bad input is found first."""

    name: str = "auto"
    simulator: Simulator = field(default_factory=Simulator)
    xrt: XrtOptions = field(default_factory=XrtOptions)

    def __post_init__(self) -> None:
        if fold(self.name) not in _NAMES:
            raise InputError(f"unknown --backend '{self.name}': {suggestion(self.name, _NAMES)}")
        if self.needs_npu and self._simulator_flag:
            raise InputError(f"{self._simulator_flag} is for the simulator, not for --backend xrt")

    def default_device(self) -> str:
        return self._finding.npu.device if self._finding.npu else Options().device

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
        return None if self._finding.npu else self._finding.reason

    @cached_property
    def backend(self) -> Backend:
        name = fold(self.name)
        if name == "sim":
            return self.simulator
        if not self.why_no_npu and (npu := self._finding.npu):
            return Hardware(npu, self.xrt, self.simulator, falls_back=name == "auto")
        if name == "xrt":
            raise UnavailableError(f"--backend xrt: {self.why_no_npu}")
        _log.warning("Simulating, because %s. Latencies are modelled.", self.why_no_npu)
        return self.simulator

    @cached_property
    def _finding(self) -> Finding:
        return find_npu(self.xrt.python)

    @property
    def _simulator_flag(self) -> str | None:
        if self.simulator.jitter is not None:
            return "--jitter"
        return None if self.simulator.checks else "--timing-only"
