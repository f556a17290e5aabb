"""Routes each stream as a circuit: along the source's column, then along the target's row."""

from collections.abc import Iterable, Iterator

from npubench.compiler.errors import IllegalError
from npubench.npu import switch
from npubench.npu.access import MaskWrite, Write
from npubench.npu.channels import Channel
from npubench.npu.device import Kind, Tile
from npubench.npu.switch import Port


class Router:
    def __init__(self) -> None:
        self._slave_of: dict[tuple[Tile, Port], Port] = {}  # for each master in use
        self._shim_channels: list[Channel] = []

    def route(self, source: Channel, targets: Iterable[Channel]) -> None:
        """Targets share the path for as long as they can, which makes a broadcast."""
        entries = {source.tile: switch.dma_port(source)}
        for target in targets:
            tile = source.tile
            while tile != target.tile:
                tile = self._step(tile, target.tile, entries)
            self._slave_of[tile, switch.dma_port(target)] = entries[tile]
            if tile.kind is Kind.SHIM:
                self._shim_channels.append(target)
        if source.tile.kind is Kind.SHIM:
            self._shim_channels.append(source)

    def route_tokens(self, shim: Tile) -> None:
        self._slave_of[shim, switch.TOKEN_MASTER] = switch.TOKEN_SLAVE

    def writes(self) -> Iterator[Write | MaskWrite]:
        circuits = (
            switch.connect(tile, slave, master) for (tile, master), slave in self._slave_of.items()
        )
        yield from dict.fromkeys(write for circuit in circuits for write in circuit)
        for channel in self._shim_channels:
            port = switch.dma_port(channel)
            yield switch.attach_shim_dma(channel.tile, channel.direction, port.number)

    def _step(self, tile: Tile, goal: Tile, entries: dict[Tile, Port]) -> Tile:
        if tile.row != goal.row:
            bundle = "north" if goal.row > tile.row else "south"
        else:
            bundle = "east" if goal.col > tile.col else "west"
        for master in switch.MASTERS[tile.kind]:
            if master.bundle != bundle or (wire := switch.across(tile, master)) is None:
                continue
            if wire[0] in entries:
                return wire[0]
            is_free = (tile, master) not in self._slave_of
            if is_free and switch.may_connect(tile.kind, entries[tile], master):
                self._slave_of[tile, master] = entries[tile]
                entries[wire[0]] = wire[1]
                return wire[0]
        raise IllegalError(f"every stream {bundle} from {tile} is taken")
