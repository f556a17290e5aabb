"""What a core does when numpy stands in for its code."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from npubench.npu.device import Tile
from npubench.npu.kernels import BFP_GROUP
from npubench.npu.parameters import NO_BUFFERS, CoreOperand, CoreParameters
from npubench.simulator.engine.state import L1_BANKS
from npubench.simulator.errors import SimulationError, UnmodelledError
from npubench.simulator.load.arithmetic import Bytes, multiply
from npubench.simulator.profile import Profile

_LOAD_BYTES = 32  # one load of a core


class Pace(NamedTuple):
    """In cycles."""

    trip: float
    output: float  # once for each output buffer
    loads_per_cycle: float = 0  # of each input, estimated where there is no code
    conflicts: float = 0  # lost in a trip to the core's own accesses, counted from its code
    bank_rates: tuple[float, ...] = (0,) * L1_BANKS  # accesses a cycle, counted likewise


class MatmulCore(CoreParameters):
    def checked(self, tile: Tile) -> Self:
        if self.dtype.is_float != self.out_dtype.is_float:
            raise SimulationError(f"{tile}: no core takes {self.dtype} to {self.out_dtype}")
        if self.kernel.is_block_float and (self.tile[2] % BFP_GROUP or not self.dtype.is_float):
            raise SimulationError(f"{tile}: kernel {self.kernel} cannot take these tiles")
        return self

    def compute(self, first: Bytes, second: Bytes, so_far: Bytes | None) -> Bytes:
        return multiply(self, first, second, so_far)

    def pace(self, profile: Profile) -> Pace:
        """Each call of the kernel loads and stores all of C, so a short K is further from peak."""
        costs = profile.core
        rate = costs.rate(self.kernel, self.dtype)
        if rate is None:
            raise UnmodelledError(
                f"profile {profile.name} has no rate for kernel {self.kernel} on {self.dtype}"
            )
        (m, n, k), (_, n0, _) = self.tile, self.block
        output_bytes = self.operand_bytes[-1]
        accumulating = output_bytes * costs.accumulating_cycles_per_byte(self.kernel)
        call = costs.call_cycles + accumulating + m * n * k / rate
        trip = costs.trip_cycles + self.repeats * call
        # The kernel uses each block that it loads twice.
        loads = self.repeats * m * k * self.dtype.bytes / _LOAD_BYTES * max(n / (2 * n0), 1)
        return Pace(trip, output_bytes / costs.zeroed_bytes_per_cycle, min(loads / trip, 1.0))


@dataclass(frozen=True, kw_only=True)
class SampledCore(MatmulCore):
    """A matmul whose cycles are counted from its code."""

    counted: Pace

    def pace(self, profile: Profile) -> Pace:
        counted, cycles = self.counted, profile.core.bundle_cycles
        return counted._replace(trip=counted.trip * cycles, output=counted.output * cycles)


@dataclass(frozen=True)
class CopyCore:
    source: CoreOperand
    target: CoreOperand
    size: int
    trips: int = 1

    @property
    def operands(self) -> tuple[CoreOperand, CoreOperand, CoreOperand]:
        return self.source, NO_BUFFERS, self.target

    @property
    def operand_bytes(self) -> tuple[int, int, int]:
        return self.size, 0, self.size

    def compute(self, first: Bytes, second: Bytes, so_far: Bytes | None) -> Bytes:
        return first

    def pace(self, profile: Profile) -> Pace:
        """Taken as a loop of vector stores."""
        stores = self.size / profile.core.zeroed_bytes_per_cycle
        return Pace(profile.core.trip_cycles + stores, 0, 1)


# A core takes an output buffer, then `trips` times both inputs, and gives the output back.
Behaviour = MatmulCore | CopyCore
Cores = Mapping[Tile, Behaviour]
