"""Accesses that only other compilers write. They try the register layouts that we decode with."""

from npubench.npu.access import MaskPoll, Write
from npubench.npu.channels import CONTROL, STATUS_BASE, Channel
from npubench.npu.device import RESOURCES, WORD, Kind, Tile
from npubench.npu.errors import FieldError
from npubench.npu.fields import Field, check_index
from npubench.npu.switch import (
    PACKET_MASTER,
    SLAVE,
    SLOT,
    Port,
    master_address,
    slave_address,
    slot_address,
)

REQUEST_BASE = {Kind.SHIM: 0x40000, Kind.MEM: 0xD0000, Kind.CORE: 0x40000}
REQUEST_PITCH = 0x400
_REQUEST_ACQUIRE = Field(9, 9)
_REQUEST_VALUE = Field(8, 2, signed=True)
_BUSY = 0x0078003C  # status bits: queued tasks, running, and the four stalls
_ARBITERS = 6


def to_words(size: int, what: str) -> int:
    if size % WORD:
        raise FieldError(f"{what} is {size} bytes; a DMA moves whole 32-bit words")
    return size // WORD


def set_controller_id(channel: Channel, controller_id: int) -> Write:
    control = CONTROL[channel.tile.kind].encode(controller_id=controller_id)
    return Write(channel.control_address, control)


def wait_idle(channel: Channel) -> MaskPoll:
    kind = channel.tile.kind
    check_index(f"{channel.tile} channel", channel.number, RESOURCES[kind].channels)
    offset = STATUS_BASE[kind][channel.direction] + 4 * channel.number
    return MaskPoll(channel.tile.address(offset), 0, _BUSY)


def request_lock(tile: Tile, lock_id: int, value: int, acquire: bool) -> MaskPoll:
    """From outside the tile a request is a read, whose address carries the operands."""
    check_index(f"{tile} lock", lock_id, RESOURCES[tile.kind].locks)
    operands = _REQUEST_ACQUIRE.mask * acquire | _REQUEST_VALUE.encode(value, "lock value")
    offset = REQUEST_BASE[tile.kind] + REQUEST_PITCH * lock_id + operands
    return MaskPoll(tile.address(offset), 1, 1)


def packet_slave(
    tile: Tile, slave: Port, slot: int, packet_id: int, id_mask: int, msel: int, arbiter: int
) -> tuple[Write, Write]:
    check_index("arbiter", arbiter, _ARBITERS)
    rule = SLOT.encode(id=packet_id, id_mask=id_mask, enable=1, msel=msel, arbiter=arbiter)
    return (
        Write(slave_address(tile, slave), SLAVE.encode(enable=1, packet=1)),
        Write(slot_address(tile, slave, slot), rule),
    )


def packet_master(
    tile: Tile, master: Port, drop_header: bool, arbiter: int, msel_mask: int
) -> Write:
    check_index("arbiter", arbiter, _ARBITERS)
    rule = PACKET_MASTER.encode(
        enable=1, packet=1, drop_header=drop_header, msel_mask=msel_mask, arbiter=arbiter
    )
    return Write(master_address(tile, master), rule)
