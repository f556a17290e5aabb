"""The register map, read backwards: what lies at an address."""

from enum import Enum, auto
from functools import cache, lru_cache
from typing import NamedTuple

from npubench.npu import bd, channels, core, locks, switch
from npubench.npu.channels import Channel, Direction
from npubench.npu.device import RESOURCES, ROWS, WORD, Kind, Tile, split_address


class Role(Enum):
    """What a register is for. The comments say what a `Location`'s number and part then are."""

    MEMORY = auto()  # word
    PROGRAM = auto()  # word
    BD = auto()  # BD, word
    CHANNEL_CONTROL = auto()  # channel, direction
    QUEUE = auto()  # channel, direction
    PAD_VALUE = auto()  # channel, direction
    LOCK = auto()  # lock
    MASTER = auto()  # port index
    SLAVE = auto()  # port index
    SLOT = auto()  # slave port index, slot
    SHIM_MUX = auto()  # 0, direction
    CORE_CONTROL = auto()
    CASCADE = auto()
    OBSERVER = auto()  # offset. It sets up a trace, timer, event, counter or interrupt
    UNKNOWN = auto()  # offset


# The first and last offset of each block of registers that only watch the array.
_OBSERVERS = {
    Kind.SHIM: (
        (0x15000, 0x15010),  # interrupts
        (0x31000, 0x31084),  # performance counters
        (0x33000, 0x33008),  # the widths of ports to programmable logic, which an NPU lacks
        (0x34000, 0x345FC),  # timer, events and trace
        (0x35000, 0x35054),  # interrupts
        (0x3FF00, 0x3FF04),  # which ports of the switch give events
    ),
    Kind.MEM: ((0x91000, 0x9108C), (0x94000, 0x945FC), (0xB0F00, 0xB0F04)),
    Kind.CORE: (
        *((0x11000, 0x11084), (0x14000, 0x145FC)),  # of its memory
        *((0x31500, 0x3158C), (0x34000, 0x345FC), (0x3FF00, 0x3FF04)),
    ),
}


class Location(NamedTuple):
    tile: Tile
    role: Role
    number: int = 0
    part: int = 0

    @property
    def channel(self) -> Channel:
        return Channel(self.tile, Direction(self.part), self.number)


@cache
def _register_map(kind: Kind) -> dict[int, tuple[Role, int, int]]:
    resources = RESOURCES[kind]
    found = {
        offset: (Role.OBSERVER, offset, 0)
        for first, last in _OBSERVERS[kind]
        for offset in range(first, last + WORD, WORD)
    }
    for bd_id in range(resources.bds):
        for word in range(bd.LAYOUTS[kind].words):
            found[bd.BASE[kind] + bd.PITCH * bd_id + WORD * word] = Role.BD, bd_id, word
    for direction in Direction:
        for number in range(resources.channels):
            control = channels.CONTROL_BASE[kind][direction] + channels.CONTROL_PITCH * number
            found[control] = Role.CHANNEL_CONTROL, number, direction
            found[control + channels.QUEUE_OFFSET] = Role.QUEUE, number, direction
        if kind is Kind.SHIM:
            found[switch.MUX_OFFSET[direction]] = Role.SHIM_MUX, 0, direction
    for number in range(resources.channels if kind is Kind.MEM else 0):
        found[channels.PAD_VALUE_BASE + WORD * number] = Role.PAD_VALUE, number, Direction.MM2S
    for lock in range(resources.locks):
        found[locks.BASE[kind] + locks.PITCH * lock] = Role.LOCK, lock, 0
    for index in range(len(switch.MASTERS[kind])):
        found[switch.BASE[kind] + WORD * index] = Role.MASTER, index, 0
    for index in range(len(switch.SLAVES[kind])):
        found[switch.BASE[kind] + switch.SLAVE_OFFSET + WORD * index] = Role.SLAVE, index, 0
        for slot in range(switch.SLOTS):
            offset = switch.SLOT_OFFSET + WORD * (switch.SLOTS * index + slot)
            found[switch.BASE[kind] + offset] = Role.SLOT, index, slot
    if kind is Kind.CORE:
        found[core.CONTROL_OFFSET] = Role.CORE_CONTROL, 0, 0
        found[core.CASCADE_OFFSET] = Role.CASCADE, 0, 0
    return found


@lru_cache(maxsize=8192)
def locate(address: int) -> Location:
    tile, offset = split_address(address)
    if tile.row >= ROWS or offset % WORD:
        return Location(tile, Role.UNKNOWN, offset)
    if offset < RESOURCES[tile.kind].memory_bytes:
        return Location(tile, Role.MEMORY, offset // WORD)
    if tile.kind is Kind.CORE and 0 <= offset - core.PROGRAM_OFFSET < core.PROGRAM_BYTES:
        return Location(tile, Role.PROGRAM, (offset - core.PROGRAM_OFFSET) // WORD)
    return Location(tile, *_register_map(tile.kind).get(offset, (Role.UNKNOWN, offset, 0)))
