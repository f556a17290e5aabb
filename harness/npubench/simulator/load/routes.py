"""Follows the stream switches from each source to the channels that it feeds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from npubench.npu import switch
from npubench.npu.channels import Channel, Direction
from npubench.npu.device import RESOURCES, SHIM_ROW, Device, Kind, Tile
from npubench.npu.registers import Role, locate
from npubench.npu.switch import Port
from npubench.simulator.errors import SimulationError, UnmodelledError

Arbiter = tuple[Tile, int]


class Route(NamedTuple):
    sinks: tuple[Channel, ...] = ()
    keepers: int = 0  # so many of the first sinks get a packet's header too
    arbiters: frozenset[Arbiter] = frozenset()
    fault: SimulationError | None = None  # why no word can pass


@dataclass
class _Walk:
    """Where the words from one slave port get to. An exit says whether the header does too."""

    exits: dict[tuple[Tile, Port], bool] = field(default_factory=dict)
    arbiters: set[Arbiter] = field(default_factory=set)
    is_switched: bool = False
    dead_end: str | None = None
    unmodelled: str | None = None


def has_tile(device: Device, tile: Tile) -> bool:
    return 0 <= tile.col < device.columns and 0 <= tile.row < device.rows


class Switches:
    """The switch settings among a set of register values."""

    def __init__(self, registers: Mapping[int, int], device: Device):
        self._registers, self._device = registers, device
        self._circuits: dict[tuple[Tile, Port], list[Port]] = defaultdict(list)
        self._arbitrated: dict[Arbiter, list[tuple[Port, dict[str, int]]]] = defaultdict(list)
        self._slaves: dict[tuple[Tile, Port], bool] = {}  # those enabled: whether for packets
        for address, value in registers.items():
            tile, role, index, _ = locate(address)
            if role not in (Role.MASTER, Role.SLAVE) or not switch.SLAVE["enable"].decode(value):
                continue
            for_packets = bool(switch.SLAVE["packet"].decode(value))
            if role is Role.SLAVE:
                self._slaves[tile, switch.SLAVES[tile.kind][index]] = for_packets
            elif for_packets:
                fields = switch.PACKET_MASTER.decode(value)
                master = switch.MASTERS[tile.kind][index]
                self._arbitrated[tile, fields["arbiter"]].append((master, fields))
            else:
                slave = switch.MASTER["slave"].decode(value)
                self._add_connection(tile, slave, switch.MASTERS[tile.kind][index])

    def routes(self, source: Channel) -> list[Route]:
        """The one route of a circuit, or the route of each packet id."""
        if not self._is_attached(source):
            return [Route(fault=SimulationError(f"the shim multiplexer does not attach {source}"))]
        walks = self._walks(source.tile, switch.dma_port(source))
        if len(walks) == 1:
            return [self._route(f"{source}", walks[0])]
        return [self._route(f"packet id {n} from {source}", walk) for n, walk in enumerate(walks)]

    def routes_tokens(self, tile: Tile, controller_id: int) -> bool:
        """By a circuit, or as a packet whose id is the channel's controller id."""
        walk = self._walk(tile, switch.TOKEN_SLAVE, controller_id % switch.PACKET_IDS)
        return (Tile(tile.col, SHIM_ROW), switch.TOKEN_MASTER) in walk.exits

    def core_ports(self) -> list[Channel]:
        """The ends of streams at a core itself, as channels of its tile."""
        masters = [(tile, port) for (tile, _), ports in self._circuits.items() for port in ports]
        masters += [(at[0], port) for at, ports in self._arbitrated.items() for port, _ in ports]
        return [
            switch.core_port(tile, direction)
            for direction, ports in ((Direction.S2MM, masters), (Direction.MM2S, self._slaves))
            for tile, port in ports
            if port.bundle == "core"
        ]

    @cached_property
    def trace_sinks(self) -> set[Channel]:
        """The channels that nothing but trace units can reach."""
        traces = [(tile, port) for tile, port in self._slaves if port.bundle == "trace"]
        sinks = {sink for start in traces for sink in self._reached_from(*start)}
        for tile, port in self._slaves if sinks else ():
            if self._channel_at(tile, port, Direction.MM2S):
                sinks -= set(self._reached_from(tile, port))
        return sinks

    def _reached_from(self, tile: Tile, slave: Port) -> Iterator[Channel]:
        for walk in self._walks(tile, slave):
            yield from filter(None, (self._channel_at(*at, Direction.S2MM) for at in walk.exits))

    def _route(self, what: str, walk: _Walk) -> Route:
        if walk.unmodelled:
            return Route(fault=UnmodelledError(f"{what}: {walk.unmodelled} is not modelled"))
        sinks, dead_end = {}, walk.dead_end
        for (tile, master), has_header in walk.exits.items():
            if sink := self._channel_at(tile, master, Direction.S2MM):
                sinks[sink] = has_header
            elif master.bundle in ("ctrl", "fifo"):
                cause = f"{what}: a stream to port {master} of {tile} is not modelled"
                return Route(fault=UnmodelledError(cause))
            else:
                dead_end = f"ends at master {master} of {tile}"
        if dead_end:
            return Route(fault=SimulationError(f"the route of {what} {dead_end}"))
        in_order = sorted(sinks, key=lambda sink: not sinks[sink])
        return Route(tuple(in_order), sum(sinks.values()), frozenset(walk.arbiters))

    def _walks(self, tile: Tile, slave: Port) -> list[_Walk]:
        first = self._walk(tile, slave, 0)
        others = range(1, switch.PACKET_IDS) if first.is_switched else ()
        return [first, *(self._walk(tile, slave, packet_id) for packet_id in others)]

    def _walk(self, start: Tile, entry: Port, packet_id: int) -> _Walk:
        walk, seen = _Walk(), set()
        pending = [(start, entry, True)]
        while pending:
            tile, slave, has_header = pending.pop()
            if (tile, slave) in seen:
                walk.dead_end = f"comes to slave {slave} of {tile} twice"
                continue
            seen.add((tile, slave))
            masters = self._masters(walk, tile, slave, packet_id)
            if self._slaves.get((tile, slave)) and not has_header:
                walk.unmodelled = f"a packet within a packet, at slave {slave} of {tile},"
            if not masters:
                walk.dead_end = f"ends at slave {slave} of {tile}"
            for master, drops_header in masters:
                wire = switch.across(tile, master)
                if wire and self._has_slave(*wire):
                    pending.append((*wire, has_header and not drops_header))
                else:
                    walk.exits[tile, master] = has_header and not drops_header
        return walk

    def _masters(
        self, walk: _Walk, tile: Tile, slave: Port, packet_id: int
    ) -> list[tuple[Port, bool]]:
        """Those that a slave passes this packet to, and whether each drops its header."""
        if (tile, slave) not in self._slaves:
            return []
        if not self._slaves[tile, slave]:
            return [(master, False) for master in self._circuits.get((tile, slave), ())]
        walk.is_switched = True
        for number in range(switch.SLOTS):  # the first that matches decides
            value = self._registers.get(switch.slot_address(tile, slave, number), 0)
            slot = switch.SLOT.decode(value)
            if slot["enable"] and not (slot["id"] ^ packet_id) & slot["id_mask"]:
                walk.arbiters.add((tile, slot["arbiter"]))
                return [
                    (master, bool(fields["drop_header"]))
                    for master, fields in self._arbitrated.get((tile, slot["arbiter"]), ())
                    if fields["msel_mask"] >> slot["msel"] & 1
                    and slot["arbiter"] < switch.ARBITERS
                    and switch.may_connect(tile.kind, slave, master)
                ]
        return []

    def _add_connection(self, tile: Tile, slave_index: int, master: Port) -> None:
        slaves = switch.SLAVES[tile.kind]
        if slave_index >= len(slaves):
            raise SimulationError(
                f"{tile}: master {master} names slave {slave_index}, which it lacks"
            )
        if not switch.may_connect(tile.kind, slaves[slave_index], master):
            raise SimulationError(
                f"{tile}: the switch cannot connect slave {slaves[slave_index]} to master {master}"
            )
        self._circuits[tile, slaves[slave_index]].append(master)

    def _has_slave(self, tile: Tile, slave: Port) -> bool:
        return has_tile(self._device, tile) and slave in switch.SLAVES[tile.kind]

    def _is_attached(self, channel: Channel) -> bool:
        if channel.tile.kind is not Kind.SHIM:
            return True
        mux = self._registers.get(channel.tile.address(switch.MUX_OFFSET[channel.direction]), 0)
        bits = switch.MUX_FIELDS[channel.direction][switch.dma_port(channel).number]
        return bits.decode(mux) == switch.MUX_DMA

    def _channel_at(self, tile: Tile, port: Port, direction: Direction) -> Channel | None:
        if port.bundle == "core":
            return switch.core_port(tile, direction)
        for number in range(RESOURCES[tile.kind].channels):
            channel = Channel(tile, direction, number)
            if switch.dma_port(channel) == port and self._is_attached(channel):
                return channel
        return None
