"""A compiled case, and the conditions under which it is timed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from npubench.matrix.case import Case
from npubench.matrix.keys import Keys
from npubench.simulator.machine import FirstLaunch, Machine
from npubench.simulator.profile import Profile
from npubench.simulator.timing.surrogate import Surrogate
from npubench.toolchains.builtin import Builtin
from npubench.toolchains.interface import Artifact
from npubench.workloads.operations import operation_of
from npubench.workloads.workload import from_operation

_TOOLCHAIN = Builtin()


def compile_keys(keys: Keys) -> Artifact:
    """The case with these matrix keys. Raises InputError or IllegalError."""
    operation = operation_of(keys)
    operation.validate()  # first, since the caller names the row and not the workload
    return _TOOLCHAIN.build(Case(from_operation(operation), keys))


def tile_products(artifact: Artifact) -> int:
    tile: Any = artifact.keys.get("tile", ())
    return math.prod(artifact.padded_shape) // int(math.prod(tile))


@dataclass(frozen=True)
class Conditions:
    """What is known of one measurement, and overrides its machine's profile."""

    host: str = ""
    clock_mhz: float | None = None
    batched: bool = False
    from_python: bool = False  # the timer enclosed a whole call, with its copies and syncs
    one_way: bool = False  # only the pattern's own leg of a transfer used DRAM
    macs_per_cycle: float | None = None  # traced, so it covers the whole call of the kernel


@dataclass(frozen=True, eq=False)
class Subject:
    artifact: Artifact
    conditions: Conditions
    notes: tuple[str, ...] = ()  # where it differs from what was asked, or rests on a guess

    @property
    def keys(self) -> Mapping[str, Any]:
        return self.artifact.keys

    @property
    def device(self) -> str:
        return str(self.keys["device"])

    @cached_property
    def _machine(self) -> Machine:
        return Machine(self.artifact.xclbin, self.artifact.insts)

    @cached_property
    def launch(self) -> FirstLaunch:
        return self._machine.interpret(self.artifact.argument_bytes)

    def latency_us(self, profile: Profile) -> float:
        return self._machine.time_under(self.launch, self.adapt(profile)).latency_us

    def surrogate(self, profile: Profile) -> Surrogate:
        trips = tile_products(self.artifact) // math.prod(self.keys.get("grid", ()))
        return Surrogate(self.launch.script, self.launch.cores, trips, profile)

    def adapt(self, profile: Profile) -> Profile:
        known = self.conditions
        changes: dict[str, object] = {}
        if known.clock_mhz and known.clock_mhz != profile.clock_mhz:
            profile = profile.at_clock(known.clock_mhz)
        if known.batched or known.from_python:
            firmware = profile.firmware
            dispatch_us = firmware.batched_dispatch_us if known.batched else firmware.dispatch_us
            dispatch_us += known.from_python * firmware.python_call_us
            changes["firmware"] = firmware.model_copy(update={"dispatch_us": dispatch_us})
        if known.one_way:
            no_contention = {"both_ways_gbps": 2 * profile.dram.one_way_gbps}
            changes["dram"] = profile.dram.model_copy(update=no_contention)
        if known.macs_per_cycle:
            rates = {self.keys.get("kernel"): {self.keys["dtype"]: known.macs_per_cycle}}
            no_overhead = {"call_cycles": 0, "accumulated_bytes_per_cycle": math.inf}
            changes["core"] = profile.core.model_copy(
                update={"macs_per_cycle": rates, **no_overhead}
            )
        return profile.model_copy(update=changes) if changes else profile
