"""Follows the stream switches from each MM2S channel to the S2MM channels that it feeds."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from npubench.npu import switch
from npubench.npu.channels import Channel, Direction
from npubench.npu.device import RESOURCES, Device, Kind, Tile
from npubench.npu.registers import Role, locate
from npubench.npu.switch import Port
from npubench.simulator.errors import SimulationError, UnmodelledError


class Circuit(NamedTuple):
    sinks: tuple[Channel, ...]
    fault: str | None  # why no word can pass


def has_tile(device: Device, tile: Tile) -> bool:
    return 0 <= tile.col < device.columns and 0 <= tile.row < device.rows


class Switches:
    """The switch settings among a set of register values."""

    def __init__(self, registers: Mapping[int, int], device: Device):
        self._registers, self._device = registers, device
        self._masters: dict[tuple[Tile, Port], list[Port]] = defaultdict(list)
        for address, value in registers.items():
            tile, role, index, _ = locate(address)
            fields = switch.MASTER.decode(value)
            if role is Role.MASTER and fields["enable"] and not fields["packet"]:
                self._add_connection(tile, fields["slave"], switch.MASTERS[tile.kind][index])

    def circuit(self, source: Channel) -> Circuit:
        if not self._is_attached(source):
            return Circuit((), f"the shim multiplexer does not attach {source}")
        sinks = []
        pending = [(source.tile, switch.dma_port(source))]
        while pending:
            tile, slave = pending.pop()
            mode = self._slave_mode(tile, slave)
            if mode["enable"] and mode["packet"]:
                raise UnmodelledError(f"{source}: packet-switched data is not modelled")
            if not mode["enable"] or not self._masters[tile, slave]:
                return Circuit((), f"the route of {source} ends at slave {slave} of {tile}")
            for master in self._masters[tile, slave]:
                if sink := self._sink_at(tile, master):
                    sinks.append(sink)
                elif (wire := switch.across(tile, master)) and self._has_slave(*wire):
                    pending.append(wire)
                elif master.bundle in ("core", "ctrl", "fifo"):
                    raise UnmodelledError(f"{source}: a stream to port {master} is not modelled")
                else:
                    return Circuit((), f"the route of {source} ends at master {master} of {tile}")
        return Circuit(tuple(sinks), None)

    def routes_tokens(self, shim: Tile, controller_id: int) -> bool:
        """By a circuit, or as a packet whose id is the channel's controller id."""
        mode = self._slave_mode(shim, switch.TOKEN_SLAVE)
        if not (mode["enable"] and mode["packet"]):
            circuit = switch.TOKEN_MASTER in self._masters[shim, switch.TOKEN_SLAVE]
            return bool(mode["enable"]) and circuit
        master = switch.PACKET_MASTER.decode(
            self._registers.get(switch.master_address(shim, switch.TOKEN_MASTER), 0)
        )
        slots = (
            switch.SLOT.decode(
                self._registers.get(switch.slot_address(shim, switch.TOKEN_SLAVE, n), 0)
            )
            for n in range(switch.SLOTS)
        )
        return bool(master["enable"] and master["packet"]) and any(
            slot["enable"]
            and not (slot["id"] ^ controller_id) & slot["id_mask"]
            and slot["arbiter"] == master["arbiter"]
            and master["msel_mask"] >> slot["msel"] & 1
            for slot in slots
        )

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
        self._masters[tile, slaves[slave_index]].append(master)

    def _slave_mode(self, tile: Tile, slave: Port) -> dict[str, int]:
        return switch.SLAVE.decode(self._registers.get(switch.slave_address(tile, slave), 0))

    def _has_slave(self, tile: Tile, slave: Port) -> bool:
        return has_tile(self._device, tile) and slave in switch.SLAVES[tile.kind]

    def _is_attached(self, channel: Channel) -> bool:
        if channel.tile.kind is not Kind.SHIM:
            return True
        mux = self._registers.get(channel.tile.address(switch.MUX_OFFSET[channel.direction]), 0)
        field = switch.MUX_FIELDS[channel.direction][switch.dma_port(channel).number]
        return field.decode(mux) == switch.MUX_DMA

    def _sink_at(self, tile: Tile, master: Port) -> Channel | None:
        for number in range(RESOURCES[tile.kind].channels):
            channel = Channel(tile, Direction.S2MM, number)
            if switch.dma_port(channel) == master and self._is_attached(channel):
                return channel
        return None
