"""A compiled design, and the conditions under which it is timed."""

import math
from dataclasses import dataclass
from functools import cached_property

from npubench.compiler.pipeline import Design
from npubench.simulator.machine import FirstLaunch, Machine
from npubench.simulator.profile import Profile
from npubench.simulator.timing.surrogate import Surrogate
from npubench.workloads.operations import Operation


@dataclass(frozen=True)
class Conditions:
    """What is known of one measurement, and overrides its machine's profile."""

    host: str = ""
    clock_mhz: float | None = None
    batched: bool = False
    macs_per_cycle: float | None = None  # traced, so it covers the whole call of the kernel


@dataclass(frozen=True, eq=False)
class Subject:
    operation: Operation
    design: Design
    conditions: Conditions
    notes: tuple[str, ...] = ()  # where it differs from what was asked, or rests on a guess

    @property
    def device(self) -> str:
        return self.design.options.device

    @cached_property
    def _machine(self) -> Machine:
        return Machine(self.design.xclbin, self.design.insts)

    @cached_property
    def launch(self) -> FirstLaunch:
        return self._machine.interpret([buffer.nbytes for buffer in self.design.buffers])

    def latency_us(self, profile: Profile) -> float:
        return self._machine.time_under(self.launch, self.adapt(profile)).latency_us

    def surrogate(self, profile: Profile) -> Surrogate:
        options = self.design.options
        per_trip = math.prod(options.tile or ()) * math.prod(options.grid or ())
        trips = math.prod(self.design.padded_shape) // per_trip
        return Surrogate(self.launch.script, self.launch.cores, trips, profile)

    def adapt(self, profile: Profile) -> Profile:
        known = self.conditions
        changes: dict[str, object] = {}
        if known.clock_mhz:
            changes["clock_mhz"] = known.clock_mhz
        if known.batched:
            dispatch = {"dispatch_us": profile.firmware.batched_dispatch_us}
            changes["firmware"] = profile.firmware.model_copy(update=dispatch)
        if known.macs_per_cycle:
            rates = {self.design.options.kernel: {self.operation.dtype: known.macs_per_cycle}}
            no_overhead = {"call_cycles": 0, "accumulated_bytes_per_cycle": math.inf}
            changes["core"] = profile.core.model_copy(
                update={"macs_per_cycle": rates, **no_overhead}
            )
        return profile.model_copy(update=changes) if changes else profile
