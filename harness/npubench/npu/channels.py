"""DMA channels: their control registers and task queues."""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from npubench.npu.access import MaskWrite, Write
from npubench.npu.device import FIRST_CORE_ROW, RESOURCES, Kind, Tile
from npubench.npu.errors import FieldError
from npubench.npu.fields import Field, Register, check_index

QUEUE_DEPTH = 4  # a push to a full queue is dropped


class Direction(IntEnum):
    S2MM = 0  # stream into memory
    MM2S = 1  # memory out to stream


CONTROL_BASE = {
    Kind.SHIM: (0x1D200, 0x1D210),
    Kind.MEM: (0xA0600, 0xA0630),
    Kind.CORE: (0x1DE00, 0x1DE10),
}
CONTROL_PITCH = 8
QUEUE_OFFSET = 4
STATUS_BASE = {
    Kind.SHIM: (0x1D220, 0x1D228),
    Kind.MEM: (0xA0660, 0xA0680),
    Kind.CORE: (0x1DF00, 0x1DF10),
}
PAD_VALUE_BASE = 0xA06E0  # a word for each MM2S channel of a memory tile, if the device has them

QUEUE = {
    kind: Register(
        token=Field(31, 31),
        runs=Field(23, 16, bias=1),
        bd=Field(5 if kind is Kind.MEM else 3, 0),
    )
    for kind in Kind
}
MAX_RUNS = QUEUE[Kind.SHIM]["runs"].maximum


def _control(**low_bits: Field) -> Register:
    return Register(
        finish_on_tlast=Field(17, 16),
        controller_id=Field(15, 8),
        out_of_order=Field(3, 3),
        **low_bits,
    )


CONTROL = {
    Kind.SHIM: _control(pause_stream=Field(2, 2), pause_memory=Field(1, 1)),
    Kind.MEM: _control(compression=Field(4, 4), reset=Field(1, 1)),
    Kind.CORE: _control(compression=Field(4, 4), reset=Field(1, 1)),
}


class Channel(NamedTuple):
    tile: Tile
    direction: Direction
    number: int

    @property
    def control_address(self) -> int:
        kind = self.tile.kind
        check_index(f"{self.tile} channel", self.number, RESOURCES[kind].channels)
        return self.tile.address(CONTROL_BASE[kind][self.direction] + CONTROL_PITCH * self.number)

    @property
    def bds(self) -> range:
        """The BDs that this channel can run."""
        count = RESOURCES[self.tile.kind].bds
        if self.tile.kind is not Kind.MEM:
            return range(count)
        return range(count // 2, count) if self.number % 2 else range(count // 2)

    @property
    def is_core_port(self) -> bool:
        """See `switch.core_port`."""
        return self.tile.row >= FIRST_CORE_ROW and self.number == RESOURCES[Kind.CORE].channels

    def __str__(self) -> str:
        if self.is_core_port:
            return f"{self.tile} core {'input' if self.direction is Direction.S2MM else 'output'}"
        return f"{self.tile} {self.direction.name} {self.number}"


def check_bd(channel: Channel, bd_id: int) -> None:
    if bd_id not in channel.bds:
        raise FieldError(
            f"{channel} cannot run BD {bd_id}: its BDs are {channel.bds[0]} to {channel.bds[-1]}"
        )


@lru_cache(maxsize=4096)
def push(channel: Channel, bd_id: int, runs: int = 1, token: bool = False) -> Write:
    check_bd(channel, bd_id)
    task = QUEUE[channel.tile.kind].encode(bd=bd_id, runs=runs, token=token)
    return Write(channel.control_address + QUEUE_OFFSET, task)


def set_reset(channel: Channel, asserted: bool) -> MaskWrite:
    if channel.tile.kind is Kind.SHIM:
        raise FieldError("a shim channel has no reset bit")
    mask = CONTROL[channel.tile.kind]["reset"].mask
    return MaskWrite(channel.control_address, mask * asserted, mask)
