"""Says why a run stopped, or what it left undone, by tile, channel and BD."""

from collections.abc import Iterator

import numpy as np

from npubench.npu.channels import Direction
from npubench.npu.device import L1_BYTES, L2_BYTES, WORD, Kind
from npubench.npu.switch import core_port
from npubench.simulator.engine.state import (
    CONTROL,
    FIRST_CORE,
    FIRST_FIFO_LOCK,
    L1_START,
    LOCK_MAX,
    MAX_TASKS,
    NONE,
    Phase,
    Stop,
    Work,
    channel_id,
    channel_of,
    core_index,
    core_tile,
    lock_id,
    lock_of,
    port_locks,
)
from npubench.simulator.errors import DeadlockError, LimitError, SimulationError
from npubench.simulator.load.array import Array
from npubench.simulator.load.running import CASCADE_FREE, CASCADE_FULL, RunningCore
from npubench.simulator.load.streams import SHIM_CHANNELS

_LONGEST_CHAIN = 16  # links shown of a deadlock
_CIRCLING_WORK = 1 << 24  # since the last access to DRAM: some 30,000 locks of a core


class Diagnosis:
    def __init__(self, array: Array, work: Work):
        self.array, self.state, self.work = array, array.state, work
        self.channels = array.state["channels"]

    def fault(self, stop: Stop) -> SimulationError:
        culprit, evidence = int(self.state["culprit"]), int(self.state["evidence"])
        step = self.work.steps[self.state["step"]]
        operation = f"operation {step['operation'] - 1}" if step["operation"] else "the CDO"
        if stop is Stop.QUEUE_FULL:
            return SimulationError(
                f"{channel_of(culprit)}, BD {self.work.descriptors['bd'][evidence]}: {operation} "
                f"may push to a full queue, since no wait proves any of its last {MAX_TASKS} "
                f"tasks finished"
            )
        if stop is Stop.BD_IN_USE:
            return SimulationError(
                f"{channel_of(culprit)}, BD {step['runs']}: {operation} rewrites the BD while it "
                f"may be in use, since no wait proves that channel's task {evidence} finished"
            )
        if stop in (Stop.NO_ROUTE, Stop.HEADER_UNKNOWN):
            return self.array.streams.packet_fault(stop, culprit, evidence)
        who = self._name(culprit)
        if stop is Stop.LOCK_OUT_OF_RANGE:
            value, limit = (self.state["locks"][name][evidence] for name in ("value", "limit"))
            guard = "" if limit == LOCK_MAX else ", the number of buffers that it guards"
            return SimulationError(
                f"{who}: takes {name_lock(evidence)} to {value}, outside 0 to {limit}{guard}"
            )
        if stop is Stop.UNWRITTEN:
            offset = evidence * WORD % (L2_BYTES if evidence < L1_START else L1_BYTES)
            return SimulationError(f"{who}: reads memory at {offset:#x} that was never written")
        if stop is Stop.TOKENS_PILE_UP:
            return SimulationError(f"{who}: more than {evidence} of its tokens are unclaimed")
        if self._running(culprit) and self._is_circling():
            return SimulationError(f"{who} has run away: it goes on without end, and no data moves")
        if stop is Stop.OVERWORKED:
            return LimitError(
                f"{who}: the launch passes the simulator's limit of work, which is more than any "
                f"matmul on buffers of these sizes needs; data may be circling without end"
            )
        return DeadlockError(f"{who}: data circles on chip without end, and none reaches DRAM")

    def deadlock(self) -> DeadlockError:
        """Follows who waits for whom, from the control code to a cycle or a dead end."""
        agent = int(self.state["control_waits"])
        operation = self.work.steps["operation"][self.state["step"]] - 1
        links = [f"operation {operation} waits for a token from {channel_of(agent)}"]
        seen = set()
        while agent != NONE and agent not in seen:
            seen.add(agent)
            reason, blocker = self._blocker(agent)
            links.append(f"{self._name(agent)} {reason}")
            agent = blocker
        if len(links) > _LONGEST_CHAIN:
            links[_LONGEST_CHAIN // 2 : -_LONGEST_CHAIN // 2] = ["..."]
        causes = self.array.streams.broken_circuits()[:2]
        return DeadlockError("deadlock: " + "; ".join(dict.fromkeys([*links, *causes])))

    def check_completion(self) -> None:
        """The host reads its buffers as soon as the control code ends."""
        for channel in (c for c in SHIM_CHANNELS if c.direction is Direction.S2MM):
            record = self.channels[channel_id(channel)]
            if record["proven"] < record["pushed"]:
                task = record["tasks"][(record["pushed"] - 1) % MAX_TASKS]
                raise SimulationError(
                    f"{channel}, BD {self.work.descriptors['bd'][task['first']]}: the launch may "
                    f"end before this output is written, since no wait proves it finished"
                )

    def unfinished(self) -> list[str]:
        """The channels with tasks that a second launch could not safely follow."""
        through_outputs = self.state["agents"]["clock"]["finished"][CONTROL]
        static = self.array.loaded.configuration.steps["target"]
        found = []
        for channel, pushes in self.array.loaded.pushes.items():
            record = self.channels[channel_id(channel)]
            proven = record["proven"]
            if record["shim_input"] != NONE:
                proven = max(proven, through_outputs[record["shim_input"]])
            if pushes > max(proven, np.count_nonzero(static == channel_id(channel))):
                found.append(str(channel))
        return found

    def unclaimed_tokens(self) -> list[str]:
        tokens, channels = self.state["tokens"], self.array.streams.token_queues
        return [str(channels[i]) for i in np.flatnonzero(tokens["issued"] > tokens["claimed"])]

    def _name(self, agent: int) -> str:
        if agent == CONTROL:
            return "the control code"
        if agent >= FIRST_CORE:
            running = self.array.running.get(tile := core_tile(agent))
            return f"the core of {tile}" + (f", at {running.pc:#06x}," if running else "")
        record = self.channels[agent]
        if record["phase"] == Phase.IDLE:
            return str(channel_of(agent))
        return f"{channel_of(agent)}, BD {self.work.descriptors['bd'][record['descriptor']]}"

    def _running(self, agent: int) -> RunningCore | None:
        return self.array.running.get(core_tile(agent)) if FIRST_CORE <= agent < CONTROL else None

    def _is_circling(self) -> bool:
        return bool(self.state["idle_work"] > _CIRCLING_WORK)

    def _blocker(self, agent: int) -> tuple[str, int]:
        if (running := self._running(agent)) and running.has_ended:
            return "has ended its program", NONE
        if agent >= FIRST_CORE or self.channels["phase"][agent] == Phase.LOCKING:
            lock = int(self.state["agents"]["lock"][agent])
            releaser = next((a for a in self._releasers(lock) if a != agent), NONE)
            nobody = ", which nothing releases" if releaser == NONE else ""
            value = self.state["locks"]["value"][lock]
            return f"waits for {name_lock(lock)} (now {value}){nobody}", releaser
        record = self.channels[agent]
        if record["phase"] == Phase.IDLE:
            return "has no task left", NONE
        return self.array.streams.blocker(agent)

    def _releasers(self, lock: int) -> Iterator[int]:
        descriptors = self.work.descriptors
        yield from map(int, descriptors["channel"][descriptors["release"] == lock])
        for tile in self.array.cores:
            if lock in self.state["cores"]["operands"]["release"][core_index(tile)]:
                yield FIRST_CORE + core_index(tile)
        owner = lock_of(lock)[0]

        def remoteness(core: RunningCore) -> tuple[bool, bool]:
            """Code does not say what it will release, so its past is the best guide."""
            return lock not in core.released, core.tile != owner

        for core in sorted(self.array.running.values(), key=remoteness):
            if core.may_release(lock):
                yield FIRST_CORE + core_index(core.tile)


def name_lock(lock: int) -> str:
    tile, number = lock_of(lock)
    if number < FIRST_FIFO_LOCK or tile.kind is not Kind.CORE:
        return f"lock {number} of {tile}"
    fifos = {"cascade from": (lock_id(tile, CASCADE_FREE), lock_id(tile, CASCADE_FULL))}
    for direction, name in ((Direction.S2MM, "stream into"), (Direction.MM2S, "stream out of")):
        fifos[f"{name} the core of"] = port_locks(core_port(tile, direction))
    fifo = next(name for name, locks in fifos.items() if lock in locks)
    return f"{'room' if lock == fifos[fifo][0] else 'data'} in the {fifo} {tile}"
