"""What a design's locks may hold, so that a wrong value is caught whichever side runs faster."""

from collections import Counter
from collections.abc import Iterator, Mapping

from npubench.npu.channels import Direction
from npubench.npu.device import WORD, Tile
from npubench.npu.locks import VALUE
from npubench.npu.registers import Role, locate
from npubench.simulator.behaviours import Behaviour
from npubench.simulator.engine.state import (
    LOCK_MAX,
    NONE,
    OUTPUT,
    channel_of,
    lock_id,
    lock_of,
    memory_start,
)
from npubench.simulator.errors import SimulationError
from npubench.simulator.interpreter import Interpreter

Cores = Mapping[Tile, Behaviour]


def lock_limits(loaded: Interpreter, cores: Cores) -> dict[int, int]:
    """A writer's lock may not grant more than one lap, or it could overwrite unread data."""
    laps: Counter[int] = Counter()
    rows = loaded.configuration.descriptor_rows
    for channel, ring in loaded.rings.items():
        for row in (rows[index] for index in ring if channel.direction is Direction.S2MM):
            if row.acquire != NONE and row.acquire_value < 0:
                laps[row.acquire] -= row.acquire_value * row.iteration_wrap
    for tile, core in cores.items():
        output = core.operands[OUTPUT]
        laps[lock_id(tile, output.acquire)] += len(output.addresses)
    return {lock: min(limit, LOCK_MAX) for lock, limit in laps.items()}


def initial_values(loaded: Interpreter, cores: Cores, limits: Mapping[int, int]) -> dict[int, int]:
    values = {
        lock_id(at.tile, at.number): VALUE.decode(value)
        for address, value in loaded.registers.items()
        if (at := locate(address)).role is Role.LOCK
    }
    for lock, limit in limits.items():
        if values.get(lock, 0) > limit:
            tile, number = lock_of(lock)
            raise SimulationError(
                f"{tile}: lock {number} starts at {values[lock]} and guards {limit} buffers, "
                f"so one could be overwritten before it is read"
            )
    for reader, lock, word in _readers(loaded, cores):
        if values.get(lock, 0) and word not in loaded.memory:
            raise SimulationError(
                f"{reader}: lock {lock_of(lock)[1]} starts at {values[lock]}, "
                f"so it may read memory that was never written"
            )
    return values


def _readers(loaded: Interpreter, cores: Cores) -> Iterator[tuple[str, int, int]]:
    """Each one's name, the lock that grants it a buffer, and the buffer's first word."""
    for row in loaded.configuration.descriptor_rows:
        channel = channel_of(row.channel)
        if channel.direction is Direction.MM2S and row.acquire != NONE and row.acquire_value < 0:
            yield f"{channel}, BD {row.bd}", row.acquire, row.address
    for tile, core in cores.items():
        for operand in (operand for operand in core.operands[:OUTPUT] if operand.addresses):
            word = memory_start(tile) + operand.addresses[0] // WORD
            yield f"the core of {tile}", lock_id(tile, operand.acquire), word
