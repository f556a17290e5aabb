"""Locks: counters that pace DMA channels and cores."""

from npubench.npu.access import Write
from npubench.npu.device import RESOURCES, Kind, Tile
from npubench.npu.fields import Field, check_index

BASE = {Kind.SHIM: 0x14000, Kind.MEM: 0xC0000, Kind.CORE: 0x1F000}
PITCH = 0x10
VALUE = Field(5, 0)


def set_lock(tile: Tile, lock_id: int, value: int) -> Write:
    check_index(f"{tile} lock", lock_id, RESOURCES[tile.kind].locks)
    address = tile.address(BASE[tile.kind] + PITCH * lock_id)
    return Write(address, VALUE.encode(value, "lock value"))
