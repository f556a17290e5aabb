"""The array: its tiles, what each kind of tile has, and how registers are addressed."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from npubench.npu.errors import FormatError

WORD = 4  # bytes
ROWS = 6
SHIM_ROW = 0
MEM_ROW = 1
FIRST_CORE_ROW = 2
CORE_ROWS = ROWS - FIRST_CORE_ROW

L1_BYTES = 64 << 10
L1_BANK_BYTES = 16 << 10
L2_BYTES = 512 << 10
L2_BANKS = 16
L2_BANK_WIDTH = 16  # bytes; neighbouring groups of this size lie in neighbouring banks
HEAP_BYTES = 64 << 20  # in which npu1's driver keeps control streams and PDIs


class Kind(StrEnum):
    SHIM = "shim"
    MEM = "mem"
    CORE = "core"


_KIND_BY_ROW = (Kind.SHIM, Kind.MEM) + (Kind.CORE,) * CORE_ROWS


class Resources(NamedTuple):
    channels: int  # in each direction
    bds: int
    locks: int
    memory_bytes: int


RESOURCES = {
    Kind.SHIM: Resources(channels=2, bds=16, locks=16, memory_bytes=0),
    Kind.MEM: Resources(channels=6, bds=48, locks=64, memory_bytes=L2_BYTES),
    Kind.CORE: Resources(channels=2, bds=16, locks=16, memory_bytes=L1_BYTES),
}


class Tile(NamedTuple):
    """Columns count from the start of the partition."""

    col: int
    row: int

    @property
    def kind(self) -> Kind:
        return _KIND_BY_ROW[self.row]

    def address(self, offset: int) -> int:
        return self.col << 25 | self.row << 20 | offset

    def __str__(self) -> str:
        return f"tile ({self.col},{self.row})"


def split_address(address: int) -> tuple[Tile, int]:
    """The tile that a register address selects, and the offset in it."""
    return Tile(address >> 25, address >> 20 & 0x1F), address & 0xFFFFF


@dataclass(frozen=True)
class Device:
    name: str
    columns: int
    generations: tuple[int, ...]  # as a TXN header spells it; the first is mlir-aie's
    burst_bytes: tuple[int, ...]  # indexed by a shim BD's burst field
    first_column: int  # npu1's column 0 has no shim DMA


DEVICES = {
    "npu1": Device("npu1", 4, (3,), (64, 128, 256), first_column=1),
    "npu4": Device("npu4", 8, (4, 8, 9), (64, 128, 256, 512), first_column=0),
}


def device_of_generation(generation: int) -> Device:
    for device in DEVICES.values():
        if generation in device.generations:
            return device
    raise FormatError(f"device generation {generation} is neither npu1 nor npu4")
