"""Locks: counters that pace DMA channels and cores."""

from npubench.npu.access import MaskPoll, Write
from npubench.npu.device import RESOURCES, Kind, Tile
from npubench.npu.fields import Field, check_index

BASE = {Kind.SHIM: 0x14000, Kind.MEM: 0xC0000, Kind.CORE: 0x1F000}
PITCH = 0x10
VALUE = Field(5, 0)

REQUEST_BASE = {Kind.SHIM: 0x40000, Kind.MEM: 0xD0000, Kind.CORE: 0x40000}
REQUEST_PITCH = 0x400
_REQUEST_ACQUIRE = Field(9, 9)
_REQUEST_VALUE = Field(8, 2, signed=True)


def set_lock(tile: Tile, lock_id: int, value: int) -> Write:
    check_index(f"{tile} lock", lock_id, RESOURCES[tile.kind].locks)
    address = tile.address(BASE[tile.kind] + PITCH * lock_id)
    return Write(address, VALUE.encode(value, "lock value"))


def request(tile: Tile, lock_id: int, value: int, acquire: bool) -> MaskPoll:
    """From outside the tile a request is a read, whose address carries the operands."""
    check_index(f"{tile} lock", lock_id, RESOURCES[tile.kind].locks)
    operands = _REQUEST_ACQUIRE.mask * acquire | _REQUEST_VALUE.encode(value, "lock value")
    offset = REQUEST_BASE[tile.kind] + REQUEST_PITCH * lock_id + operands
    return MaskPoll(tile.address(offset), 1, 1)
