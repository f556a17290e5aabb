"""Wires the engine's channels to one another, and says what keeps a stream from moving."""

from collections import defaultdict
from typing import Any

from npubench.npu.channels import Channel, Direction
from npubench.npu.device import RESOURCES, SHIM_ROW, Kind, Tile
from npubench.simulator.engine.state import (
    ARBITERS_PER_TILE,
    COLUMNS,
    MAX_ROUTES,
    NONE,
    PORTS_START,
    TOKEN_QUEUES,
    Phase,
    Stop,
    channel_id,
    channel_of,
)
from npubench.simulator.errors import LimitError, SimulationError, UnmodelledError
from npubench.simulator.load.register_file import RegisterFile
from npubench.simulator.load.routes import Route
from npubench.simulator.profile import Profile

SHIM_CHANNELS = [
    Channel(Tile(col, SHIM_ROW), direction, number)
    for direction in (Direction.MM2S, Direction.S2MM)
    for col in range(COLUMNS)
    for number in range(RESOURCES[Kind.SHIM].channels)
]


class Streams:
    def __init__(self, loaded: RegisterFile, state: Any, profile: Profile):
        self._loaded, self._state = loaded, state
        self._routes: dict[int, list[Route]] = {}  # by source
        self._numbers: dict[Route, int] = {}  # in the engine's table
        self._feeders: dict[int, dict[int, None]] = defaultdict(dict)  # by sink
        self.token_queues = list(SHIM_CHANNELS)
        channels, dma = state["channels"], profile.dma
        for name in ("source", "shim_input", "shim_slot", "token_queue", "route"):
            channels[name] = NONE
        for slot, channel in enumerate(SHIM_CHANNELS):
            record, reads = channels[channel_id(channel)], channel.direction is Direction.MM2S
            record["shim_slot"], record["shim_input"] = slot, slot if reads else NONE
            record["token_queue"] = slot
            cycles = dma.read_task_cycles if reads else dma.write_task_cycles
            record["task_ns"] = cycles * profile.cycle_ns
        state["written"][PORTS_START:] = 1  # their locks guard them

    def begin_launch(self) -> None:
        self._state["proven_by_order"] = NONE
        for channel in self._loaded.pushes:
            if channel.direction is Direction.MM2S and channel_id(channel) not in self._routes:
                self._connect(channel)
        for channel in (c for c in self._loaded.token_channels if c not in self.token_queues):
            if len(self.token_queues) == TOKEN_QUEUES:
                raise LimitError(f"more than {TOKEN_QUEUES} channels give tokens")
            self._state["channels"]["token_queue"][channel_id(channel)] = len(self.token_queues)
            self.token_queues.append(channel)

    def warnings(self) -> list[str]:
        found = [
            f"trace is not modelled, so the buffer of {channel} stays as it was"
            for channel in self._loaded.untraced
        ]
        if (agent := self._state["proven_by_order"]) != NONE:
            found.append(
                f"only data that passes a merge of packets proves the tasks of {channel_of(agent)} "
                f"finished, and another order at the merge might not"
            )
        return found

    def broken_circuits(self) -> list[str]:
        circuits = (routes[0] for routes in self._routes.values() if len(routes) == 1)
        return [str(circuit.fault) for circuit in circuits if circuit.fault]

    def packet_fault(self, stop: Stop, source: int, evidence: int) -> SimulationError:
        if stop is Stop.HEADER_UNKNOWN:
            cause = "in a BD that pads" if evidence else "in a launch that moves no data"
            return UnmodelledError(
                f"{channel_of(source)}: a packet's header among the data is not modelled {cause}"
            )
        fault = self._routes[source][evidence].fault
        assert fault
        return fault

    def blocker(self, agent: int) -> tuple[str, int]:
        """For a channel that is ready to move data: what it waits for, and which agent that is."""
        channels = self._state["channels"]
        feeders = list(self._feeders.get(agent, ()))
        source = int(channels["source"][agent])
        if source == NONE and not feeders:
            return "has no route", NONE
        if source == NONE or agent not in self._ends(source):
            first = min(feeders, key=lambda feeder: agent not in self._ends(feeder))
            names = " or ".join(str(channel_of(feeder)) for feeder in feeders[:4])
            return f"waits for a packet from {names}{' or another' * (len(feeders) > 4)}", first
        if (holder := self._arbiter_holder(source)) != NONE:
            return f"waits for an arbiter, which a packet from {channel_of(holder)} holds", holder
        other = next((a for a in self._ends(source) if channels["phase"][a] != Phase.READY), NONE)
        return f"waits on its stream for {channel_of(other)}", other

    def _ends(self, source: int) -> list[int]:
        """The source, and the sinks of its circuit or of the packet that it has at hand."""
        record = self._state["channels"][source]
        if record["route"] != NONE:
            record = self._state["routes"][record["route"]]
        elif record["is_switched"]:
            return [source]
        return [source, *record["sinks"][: record["sink_count"]].tolist()]

    def _arbiter_holder(self, source: int) -> int:
        channels, routes = self._state["channels"], self._state["routes"]
        if channels["route"][source] == NONE or channels["is_open"][source]:
            return NONE
        wanted = routes["arbiters"][channels["route"][source]]
        holders = (other for other in self._routes if channels["is_open"][other])
        return next(
            (h for h in holders if (routes["arbiters"][channels["route"][h]] & wanted).any()), NONE
        )

    def _connect(self, source: Channel) -> None:
        agent, channels = channel_id(source), self._state["channels"]
        routes = self._routes[agent] = self._loaded.switches.routes(source)
        for sink in (channel_id(sink) for route in routes for sink in route.sinks):
            self._feeders[sink][agent] = None
            channels["is_merge"][sink] = len(self._feeders[sink]) > 1
        if len(routes) > 1:
            channels["source"][agent], channels["is_switched"][agent] = agent, 1
            channels["routes"][agent] = list(map(self._number, routes))
        elif isinstance(routes[0].fault, UnmodelledError):
            raise routes[0].fault
        elif not routes[0].fault:
            ids = list(map(channel_id, routes[0].sinks))
            channels["sinks"][agent, : len(ids)], channels["sink_count"][agent] = ids, len(ids)
            channels["source"][[agent, *ids]] = agent

    def _number(self, route: Route) -> int:
        if route.fault:
            return NONE
        if route not in self._numbers:
            if len(self._numbers) == MAX_ROUTES:
                raise LimitError(f"its packets pass the simulator's limit of {MAX_ROUTES} routes")
            record = self._state["routes"][len(self._numbers)]
            record["sinks"][: len(route.sinks)] = list(map(channel_id, route.sinks))
            record["sink_count"], record["keepers"] = len(route.sinks), route.keepers
            for (col, row), arbiter in route.arbiters:
                record["arbiters"][col] |= 1 << row * ARBITERS_PER_TILE + arbiter
            self._numbers[route] = len(self._numbers)
        return self._numbers[route]
