"""The array with a design loaded: the engine's state, set up from a configuration."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npubench.npu.channels import Direction
from npubench.npu.device import WORD, Tile
from npubench.npu.locks import VALUE
from npubench.npu.registers import Role, locate
from npubench.simulator.engine.state import (
    CONTROL,
    FIRST_CORE,
    LOCK_MAX,
    NONE,
    OUTPUT,
    STATE,
    Phase,
    channel_of,
    core_index,
    core_tile,
    lock_id,
    lock_of,
    memory_start,
)
from npubench.simulator.errors import SimulationError
from npubench.simulator.load.arithmetic import Bytes
from npubench.simulator.load.behaviours import Behaviour, Cores
from npubench.simulator.load.register_file import RegisterFile
from npubench.simulator.load.running import Action, RunningCore
from npubench.simulator.load.streams import Streams
from npubench.simulator.processor.program import Program
from npubench.simulator.profile import Profile

_LOG_WORDS = 128 << 10  # of each core's operands between two batches of arithmetic
_JITTER = 3.0  # the most that a duration grows, as a multiple of itself
# What numpy's calls cost a core, as work beyond the words.
_TRIP_WORK = 1 << 10
_OUTPUT_WORK = 1 << 15


class _StandIn(NamedTuple):
    """Views of what numpy needs of a core, since finding a field of a record is slow."""

    tile: Tile
    behaviour: Behaviour
    a: Bytes  # its log, a row a trip
    b: Bytes
    outputs: Sequence[tuple[Bytes, Bytes]]  # each buffer, and the marks of its words as written
    logged: NDArray[np.int64]
    trip: NDArray[np.int64]
    turn: NDArray[np.int64]  # of the output


class Array:
    def __init__(
        self,
        loaded: RegisterFile,
        cores: Cores,
        programs: Mapping[Tile, Program],
        profile: Profile,
        jitter: int | None,
    ):
        """Each core follows its behaviour in `cores`, or else runs its code in `programs`."""
        self.loaded, self.cores, self.profile = loaded, cores, profile
        self.states = np.zeros(1, STATE)
        self.state: Any = self.states[0]
        state = self.state
        state["cycle_ns"], state["cores"]["waiting_since"] = profile.cycle_ns, -1
        state["dram"]["duplex"] = profile.dram.duplex
        if jitter is not None:
            state["jitter"] = _JITTER
            state["random"] = np.random.default_rng(jitter).integers(1, 1 << 30)
        for word, value in loaded.memory.items():
            state["memory"][word], state["written"][word] = value, 1
        self.streams = Streams(loaded, state, profile)
        self._set_up_locks()
        self.log = np.empty(self._set_up_cores(), np.uint32)
        self._stand_ins = {FIRST_CORE + core_index(tile): self._stand_in(tile) for tile in cores}
        self.running = self._set_up_programs(programs)
        self.outputs_at_launch: dict[Tile, int] = {}  # the tiles that each core had given before
        self.first_inputs: dict[Tile, tuple[Bytes, Bytes] | None] = {}  # of cores put in here
        self.rings: NDArray[np.void] | None = None  # the CDO's descriptors, as a launch left them

    def begin_launch(self, moves_data: bool, allowed_work: int) -> None:
        """Time starts again, while locks, rings and memory stay as they were."""
        state = self.state
        for name in ("now", "step", "step_paid", "span_count", "idle_work", "bank_conflicts"):
            state[name] = 0
        state["moves_data"], state["control_waits"] = moves_data, NONE
        state["work_left"] = allowed_work
        state["ended_at"] = state["paying_since"] = -1
        state["agents"]["busy_ns"] = state["channels"]["ready_at"] = 0
        cores = state["cores"]
        cores["lock_wait_ns"] = cores["stream_wait_ns"] = cores["bank_wait_ns"] = 0
        cores["waiting_since"] = np.minimum(cores["waiting_since"], 0)
        state["tokens"]["claimed"] = state["tokens"]["issued"]
        dram = state["dram"]
        dram["updated_at"] = dram["busy_ns"] = dram["progress"] = 0
        dram["slowdown"], dram["next_end"] = 1, np.inf
        self.streams.begin_launch()
        self.outputs_at_launch = {t: int(cores["outputs"][core_index(t)]) for t in self.cores}
        is_first = self.rings is None
        waking = [tile for tile, core in self.running.items() if is_first or core.is_parked]
        for tile in waking:
            self._hand_over(tile, [Action()])
        starting = list(map(core_index, [*(self.cores if is_first else ()), *waking]))
        # Equal times in this order are a heap already.
        for serial, agent in enumerate([*(FIRST_CORE + index for index in starting), CONTROL]):
            state["events"][serial] = 0, serial, agent
            state["event_count"] = state["serial"] = serial + 1

    def serve(self, agent: int) -> None:
        """Does what the engine cannot do for a core."""
        if agent in self._stand_ins:
            self._compute(self._stand_ins[agent])
        else:
            tile = core_tile(agent)
            self._hand_over(tile, self.running[tile].advance())

    def _hand_over(self, tile: Tile, actions: Sequence[Action]) -> None:
        core = self.state["cores"][core_index(tile)]
        core["actions"][: len(actions)], core["action_count"] = actions, len(actions)

    def _compute(self, core: _StandIn) -> None:
        """Works what a core has logged into its output buffer."""
        logged = core.logged.item()
        left, right = core.a[:logged].ravel(), core.b[:logged].ravel()
        if self.first_inputs.get(core.tile, ()) is None:
            self.first_inputs[core.tile] = left.copy(), right.copy()
        output, written = core.outputs[core.turn.item()]
        so_far = output if core.trip.item() >= logged else None
        output[:] = core.behaviour.compute(left, right, so_far)
        written[:], core.logged[0] = 1, 0

    def _stand_in(self, tile: Tile) -> _StandIn:
        core = self.state["cores"][core_index(tile) :][:1]
        (a, b, c), batch = core["operands"][0], core["batch"].item()
        logs = (self.log[x["log"] :][: batch * x["words"]] for x in (a, b))
        places = (slice(start, start + c["words"]) for start in c["addresses"][: c["depth"]])
        memory, written = self.state["memory"], self.state["written"]
        left, right = (log.view(np.uint8).reshape(batch, WORD * len(log) // batch) for log in logs)
        outputs = [(memory[place].view(np.uint8), written[place]) for place in places]
        counters = core["logged"], core["trip"], core["operands"]["turn"][:, OUTPUT]
        return _StandIn(tile, self.cores[tile], left, right, outputs, *counters)

    def _set_up_locks(self) -> None:
        locks = self.state["locks"]
        locks["waiter"], locks["limit"] = NONE, LOCK_MAX
        limits = _lock_limits(self.loaded, self.cores)
        values = _initial_values(self.loaded, self.cores, limits)
        locks["limit"][list(limits)] = list(limits.values())
        locks["value"][list(values)] = list(values.values())

    def _set_up_cores(self) -> int:
        """Gives the size of the log."""
        log_words = 0
        for tile, behaviour in self.cores.items():
            core = self.state["cores"][core_index(tile)]
            words = [size // WORD for size in behaviour.operand_bytes]
            batch = min(behaviour.trips, max(1, _LOG_WORDS // sum(words[:OUTPUT])))
            pace = behaviour.pace(self.profile)
            core["phase"], core["trips"], core["batch"] = Phase.LOCKING, behaviour.trips, batch
            core["trip_work"], core["output_work"] = _TRIP_WORK + sum(words), _OUTPUT_WORK
            core["trip_ns"] = pace.trip * self.profile.cycle_ns
            core["output_ns"] = pace.output * self.profile.cycle_ns
            core["access_rate"] = pace.loads_per_cycle
            core["trip_conflicts"], core["bank_rates"] = pace.conflicts, pace.bank_rates
            for index, (acquire, release, addresses) in enumerate(behaviour.operands):
                operand = core["operands"][index]
                operand["acquire"] = lock_id(tile, acquire)
                operand["release"] = lock_id(tile, release)
                operand["words"], operand["depth"] = words[index], len(addresses)
                starts = [memory_start(tile) + address // WORD for address in addresses]
                operand["addresses"][: len(starts)] = starts
                operand["log"] = log_words
                log_words += batch * words[index] * (index != OUTPUT)
        return log_words

    def _set_up_programs(self, programs: Mapping[Tile, Program]) -> dict[Tile, RunningCore]:
        bundle_ns = self.profile.core.bundle_cycles * self.profile.cycle_ns
        cascades: dict[Tile, deque[bytes]] = defaultdict(deque)
        return {
            tile: RunningCore(tile, program, self.loaded, self.state, bundle_ns, cascades)
            for tile, program in programs.items()
        }


def _lock_limits(loaded: RegisterFile, cores: Cores) -> dict[int, int]:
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


def _initial_values(
    loaded: RegisterFile, cores: Cores, limits: Mapping[int, int]
) -> dict[int, int]:
    """A wrong value is caught here, whichever side would have run faster."""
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


def _readers(loaded: RegisterFile, cores: Cores) -> Iterator[tuple[str, int, int]]:
    """Each one's name, the lock that grants it a buffer, and the buffer's first word."""
    for row in loaded.configuration.descriptor_rows:
        channel = channel_of(row.channel)
        reads = channel.direction is Direction.MM2S and row.length
        if reads and row.acquire != NONE and row.acquire_value < 0:
            yield f"{channel}, BD {row.bd}", row.acquire, row.address
    for tile, core in cores.items():
        for operand in (operand for operand in core.operands[:OUTPUT] if operand.addresses):
            word = memory_start(tile) + operand.addresses[0] // WORD
            yield f"the core of {tile}", lock_id(tile, operand.acquire), word
