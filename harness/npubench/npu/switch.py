"""Stream switches. Data enters at a slave port and leaves at a master port."""

from typing import NamedTuple

from npubench.npu.access import MaskWrite, Write
from npubench.npu.channels import Channel, Direction
from npubench.npu.device import RESOURCES, Kind, Tile
from npubench.npu.errors import FieldError
from npubench.npu.fields import Field, Register, check_index


class Port(NamedTuple):
    bundle: str
    number: int

    def __str__(self) -> str:
        return f"{self.bundle}{self.number}"


def _ports(**counts: int) -> tuple[Port, ...]:
    return tuple(Port(bundle, n) for bundle, count in counts.items() for n in range(count))


# In register order.
SLAVES = {
    Kind.SHIM: _ports(ctrl=1, fifo=1, south=8, west=4, north=4, east=4, trace=1),
    Kind.MEM: _ports(dma=6, ctrl=1, south=6, north=4, trace=1),
    Kind.CORE: _ports(core=1, dma=2, ctrl=1, fifo=1, south=6, west=4, north=4, east=4, trace=2),
}
MASTERS = {
    Kind.SHIM: _ports(ctrl=1, fifo=1, south=6, west=4, north=6, east=4),
    Kind.MEM: _ports(dma=6, ctrl=1, south=4, north=6),
    Kind.CORE: _ports(core=1, dma=2, ctrl=1, fifo=1, south=4, west=4, north=6, east=4),
}
_SLAVE_INDEX = {kind: {port: i for i, port in enumerate(SLAVES[kind])} for kind in Kind}
_MASTER_INDEX = {kind: {port: i for i, port in enumerate(MASTERS[kind])} for kind in Kind}

BASE = {Kind.SHIM: 0x3F000, Kind.MEM: 0xB0000, Kind.CORE: 0x3F000}
SLAVE_OFFSET = 0x100
SLOT_OFFSET = 0x200
SLOTS = 4
ARBITERS = 6
PACKET_IDS = 32

SLAVE = Register(enable=Field(31, 31), packet=Field(30, 30))
MASTER = Register(**SLAVE.fields, slave=Field(4, 0))
PACKET_MASTER = Register(
    **SLAVE.fields, drop_header=Field(7, 7), msel_mask=Field(6, 3), arbiter=Field(2, 0)
)
SLOT = Register(
    id=Field(28, 24),
    id_mask=Field(20, 16),
    enable=Field(8, 8),
    msel=Field(5, 4),
    arbiter=Field(2, 0),
)
HEADER = Register(
    odd_parity=Field(31, 31),
    col=Field(27, 21),
    row=Field(20, 16),
    type=Field(14, 12),
    id=Field(4, 0),
)

# A completion token enters the shim's switch at the first port and must leave by the second.
TOKEN_SLAVE = Port("ctrl", 0)
TOKEN_MASTER = Port("south", 0)

# The shim DMA is not on the switch: a multiplexer hands it some of the south ports.
MUX_OFFSET = {Direction.MM2S: 0x1F000, Direction.S2MM: 0x1F004}
MUX_FIELDS = {
    Direction.MM2S: {3: Field(11, 10), 7: Field(15, 14)},
    Direction.S2MM: {2: Field(5, 4), 3: Field(7, 6)},
}
MUX_DMA = 1

_NEIGHBOURS = {
    "north": (0, 1, "south"),
    "south": (0, -1, "north"),
    "east": (1, 0, "west"),
    "west": (-1, 0, "east"),
}


def across(tile: Tile, port: Port) -> tuple[Tile, Port] | None:
    """The other end of a port's wire, which may be off the array. None for a local port."""
    if port.bundle not in _NEIGHBOURS:
        return None
    right, up, bundle = _NEIGHBOURS[port.bundle]
    return Tile(tile.col + right, tile.row + up), Port(bundle, port.number)


def packet_header(source: Tile, packet_id: int, packet_type: int) -> int:
    """The first word of a packet. `source` is as `Device.absolute` gives it."""
    word = HEADER.encode(col=source.col, row=source.row, type=packet_type, id=packet_id)
    return word | HEADER.encode(odd_parity=1 - word.bit_count() % 2)


def core_port(tile: Tile, direction: Direction) -> Channel:
    """A core's own end of a stream, counted as one more channel of its tile."""
    return Channel(tile, direction, RESOURCES[Kind.CORE].channels)


def dma_port(channel: Channel) -> Port:
    """The slave that an MM2S channel feeds, or the master that an S2MM channel drains."""
    if channel.tile.kind is Kind.SHIM:
        return Port("south", list(MUX_FIELDS[channel.direction])[channel.number])
    return Port("core", 0) if channel.is_core_port else Port("dma", channel.number)


def may_connect(kind: Kind, slave: Port, master: Port) -> bool:
    if slave not in _SLAVE_INDEX[kind] or master not in _MASTER_INDEX[kind]:
        return False
    if slave.bundle == "trace":
        exits = {Kind.SHIM: ("west0", "east0"), Kind.MEM: ("dma5",), Kind.CORE: ("dma0",)}
        return master.bundle in ("fifo", "south") or str(master) in exits[kind]
    if slave.bundle == "ctrl" and master.bundle == "dma":
        return kind is Kind.MEM and master.number == 5
    if slave.bundle == master.bundle and slave.bundle in ("ctrl", "core"):
        return False
    if kind is Kind.MEM and {slave.bundle, master.bundle} <= {"north", "south"}:
        return slave.number == master.number
    if slave.bundle == master.bundle and (kind, slave.bundle) != (Kind.SHIM, "south"):
        return slave.number == master.number
    return True


def _index(indices: dict[Port, int], tile: Tile, port: Port, role: str) -> int:
    if port not in indices:
        raise FieldError(f"{tile} has no {role} port {port}")
    return indices[port]


def master_address(tile: Tile, master: Port) -> int:
    index = _index(_MASTER_INDEX[tile.kind], tile, master, "master")
    return tile.address(BASE[tile.kind] + 4 * index)


def slave_address(tile: Tile, slave: Port) -> int:
    index = _index(_SLAVE_INDEX[tile.kind], tile, slave, "slave")
    return tile.address(BASE[tile.kind] + SLAVE_OFFSET + 4 * index)


def slot_address(tile: Tile, slave: Port, slot: int) -> int:
    check_index("packet slot", slot, SLOTS)
    index = _index(_SLAVE_INDEX[tile.kind], tile, slave, "slave")
    return tile.address(BASE[tile.kind] + SLOT_OFFSET + 4 * (SLOTS * index + slot))


def connect(tile: Tile, slave: Port, master: Port) -> tuple[Write, Write]:
    """A circuit through one switch."""
    addresses = master_address(tile, master), slave_address(tile, slave)
    if not may_connect(tile.kind, slave, master):
        raise FieldError(f"the switch of {tile} cannot connect {slave} to {master}")
    source = MASTER.encode(enable=1, slave=_SLAVE_INDEX[tile.kind][slave])
    return Write(addresses[0], source), Write(addresses[1], SLAVE["enable"].mask)


def attach_shim_dma(tile: Tile, direction: Direction, south_port: int) -> MaskWrite:
    field = MUX_FIELDS[direction].get(south_port)
    if field is None:
        raise FieldError(f"no shim {direction.name} channel attaches to port south{south_port}")
    return MaskWrite(tile.address(MUX_OFFSET[direction]), field.encode(MUX_DMA, "mux"), field.mask)
