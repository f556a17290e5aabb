"""What a simulated core does. It does not decode machine code, so something must say."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from npubench.npu.parameters import CoreOperand, CoreParameters
from npubench.simulator import timing
from npubench.simulator.arithmetic import Bytes, multiply
from npubench.simulator.profile import Profile

_ABSENT = CoreOperand(0, 0, ())


class Pace(NamedTuple):
    """In cycles."""

    trip: float
    output: float  # once for each output buffer
    loads_per_cycle: float  # of each input


class Behaviour(Protocol):
    """Takes an output buffer, then `trips` times both inputs, and gives the output back."""

    @property
    def operands(self) -> tuple[CoreOperand, CoreOperand, CoreOperand]: ...

    @property
    def operand_bytes(self) -> tuple[int, int, int]: ...

    @property
    def trips(self) -> int: ...

    def compute(self, first: Bytes, second: Bytes, so_far: Bytes | None) -> Bytes: ...

    def pace(self, profile: Profile) -> Pace: ...


class MatmulCore(CoreParameters):
    def compute(self, first: Bytes, second: Bytes, so_far: Bytes | None) -> Bytes:
        return multiply(self, first, second, so_far)

    def pace(self, profile: Profile) -> Pace:
        cycles = timing.trip_cycles(self, profile)
        zeroing = self.operand_bytes[-1] / profile.core.zeroed_bytes_per_cycle
        return Pace(cycles, zeroing, timing.loads_per_cycle(self, cycles))


@dataclass(frozen=True)
class CopyCore:
    source: CoreOperand
    target: CoreOperand
    size: int
    trips: int = 1

    @property
    def operands(self) -> tuple[CoreOperand, CoreOperand, CoreOperand]:
        return self.source, _ABSENT, self.target

    @property
    def operand_bytes(self) -> tuple[int, int, int]:
        return self.size, 0, self.size

    def compute(self, first: Bytes, second: Bytes, so_far: Bytes | None) -> Bytes:
        return first

    def pace(self, profile: Profile) -> Pace:
        """Taken as a loop of vector stores."""
        stores = self.size / profile.core.zeroed_bytes_per_cycle
        return Pace(profile.core.trip_cycles + stores, 0, 1)
