"""The array with a design loaded: the engine's state, set up from a configuration."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npubench.npu.channels import Channel, Direction
from npubench.npu.device import RESOURCES, SHIM_ROW, WORD, Kind, Tile
from npubench.simulator.behaviours import Behaviour
from npubench.simulator.engine.state import (
    COLUMNS,
    CONTROL,
    FIRST_CORE,
    LOCK_MAX,
    NONE,
    OUTPUT,
    STATE,
    Phase,
    channel_id,
    core_index,
    core_tile,
    lock_id,
    memory_start,
)
from npubench.simulator.interpreter import Interpreter
from npubench.simulator.limits import OUTPUT_WORK, TRIP_WORK
from npubench.simulator.lock_rules import initial_values, lock_limits
from npubench.simulator.profile import Profile

_LOG_WORDS = 128 << 10  # of each core's operands between two batches of arithmetic
_JITTER = 3.0  # the most that a duration grows, as a multiple of itself

SHIM_CHANNELS = [
    Channel(Tile(col, SHIM_ROW), direction, number)
    for direction in (Direction.MM2S, Direction.S2MM)
    for col in range(COLUMNS)
    for number in range(RESOURCES[Kind.SHIM].channels)
]


class Array:
    def __init__(
        self,
        loaded: Interpreter,
        cores: Mapping[Tile, Behaviour],
        profile: Profile,
        jitter: int | None,
    ):
        self.loaded, self.cores, self.profile = loaded, cores, profile
        self.states = np.zeros(1, STATE)
        self.state: Any = self.states[0]
        self.route_faults: dict[int, str] = {}
        self._routed: set[Channel] = set()
        state = self.state
        state["cycle_ns"] = profile.cycle_ns
        state["dram"]["duplex"] = profile.dram.both_ways_gbps / profile.dram.one_way_gbps
        if jitter is not None:
            state["jitter"] = _JITTER
            state["random"] = np.random.default_rng(jitter).integers(1, 1 << 30)
        for word, value in loaded.memory.items():
            state["memory"][word], state["written"][word] = value, 1
        self._set_up_channels()
        self._set_up_locks()
        self.log = np.empty(self._set_up_cores(), np.uint32)
        self._cores_started = False

    def begin_launch(self, moves_data: bool, allowed_work: int) -> None:
        """Time starts again, while locks, rings and memory stay as they were."""
        state = self.state
        for name in ("now", "step", "step_paid", "span_count", "idle_work", "bank_conflicts"):
            state[name] = 0
        state["moves_data"], state["control_waits"] = moves_data, NONE
        state["work_left"] = allowed_work
        state["ended_at"] = state["paying_since"] = -1
        state["agents"]["busy_ns"] = state["channels"]["ready_at"] = 0
        state["tokens"]["claimed"] = state["tokens"]["issued"]
        dram = state["dram"]
        dram["updated_at"] = dram["busy_ns"] = dram["progress"] = 0
        dram["slowdown"], dram["next_end"] = 1, np.inf
        for channel in [c for c in self.loaded.pushes if c not in self._routed]:
            self._route(channel)
        starting = [] if self._cores_started else list(map(core_index, self.cores))
        self._cores_started = True
        # Equal times in this order are a heap already.
        for serial, agent in enumerate([*(FIRST_CORE + index for index in starting), CONTROL]):
            state["events"][serial] = 0, serial, agent
            state["event_count"] = state["serial"] = serial + 1

    def compute(self, agent: int) -> None:
        """Works what a core has logged into its output buffer."""
        core = self.state["cores"][agent - FIRST_CORE]
        a, b, c = core["operands"]
        logged = core["logged"]
        left, right = (self.log[x["log"] :][: logged * x["words"]].view(np.uint8) for x in (a, b))
        start = c["addresses"][c["turn"]]
        place = slice(start, start + c["words"])
        output: NDArray[np.uint8] = self.state["memory"][place].view(np.uint8)
        so_far = output if core["trip"] >= logged else None
        output[:] = self.cores[core_tile(agent)].compute(left, right, so_far)
        self.state["written"][place] = 1
        core["logged"] = 0

    def _set_up_channels(self) -> None:
        channels, dma = self.state["channels"], self.profile.dma
        channels["source"] = channels["shim_input"] = channels["shim_slot"] = NONE
        for slot, channel in enumerate(SHIM_CHANNELS):
            record, reads = channels[channel_id(channel)], channel.direction is Direction.MM2S
            record["shim_slot"], record["shim_input"] = slot, slot if reads else NONE
            cycles = dma.read_task_cycles if reads else dma.write_task_cycles
            record["task_ns"] = cycles * self.profile.cycle_ns

    def _route(self, source: Channel) -> None:
        self._routed.add(source)
        if source.direction is Direction.S2MM:
            return
        sinks, fault = self.loaded.switches.circuit(source)
        agent, channels = channel_id(source), self.state["channels"]
        if fault:
            self.route_faults[agent] = fault
            return
        ids = list(map(channel_id, sinks))
        channels["sinks"][agent, : len(ids)], channels["sink_count"][agent] = ids, len(ids)
        channels["source"][[agent, *ids]] = agent

    def _set_up_locks(self) -> None:
        locks = self.state["locks"]
        locks["waiter"], locks["limit"] = NONE, LOCK_MAX
        limits = lock_limits(self.loaded, self.cores)
        values = initial_values(self.loaded, self.cores, limits)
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
            core["trip_work"], core["output_work"] = TRIP_WORK + sum(words), OUTPUT_WORK
            core["trip_ns"] = pace.trip * self.profile.cycle_ns
            core["output_ns"] = pace.output * self.profile.cycle_ns
            core["access_rate"] = pace.loads_per_cycle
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
