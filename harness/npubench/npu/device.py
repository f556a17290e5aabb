"""The array: its tiles, what each kind of tile has, and how registers are addressed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from npubench.npu.dtypes import DType
from npubench.npu.errors import FieldError

WORD = 4  # bytes
ROWS = 6  # this and the memory sizes are what the register map has room for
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


@dataclass(frozen=True, kw_only=True)
class Device:
    """All that tells one NPU from another. Its timing is in the profile of the same name."""

    name: str
    aliases: tuple[str, ...]  # other spellings of the key `device`
    pci_id: str
    pci_revision: str = "00"  # of the first part with that id
    foreign_names: tuple[str, ...]  # what XRT, mlir-aie and other people's tables call it
    contexts: int  # designs that the driver can hold at once
    context_switch_us: int  # from one of those to another, as published: docs/models.md
    generations: tuple[int, ...]  # as a TXN header spells it; the first is mlir-aie's
    peano_target: str
    iree_target: str
    columns: int
    first_column: int
    core_rows: int = CORE_ROWS
    l1_bytes: int = L1_BYTES
    l2_bytes: int = L2_BYTES
    burst_bytes: tuple[int, ...]  # indexed by a shim BD's burst field
    blocks: Mapping[DType, tuple[int, int, int]] = field(hash=False)  # m, n, k of a vector multiply
    has_bfp16: bool  # its vector unit multiplies bf16 as block floating point
    has_pad_value: bool = False  # a memory tile can pad with another word than 0

    def __post_init__(self) -> None:
        if self.core_rows > CORE_ROWS or self.l1_bytes > L1_BYTES or self.l2_bytes > L2_BYTES:
            raise FieldError(f"{self.name} has more rows or memory than the register map addresses")

    @property
    def rows(self) -> int:
        return FIRST_CORE_ROW + self.core_rows

    def absolute(self, tile: Tile) -> Tile:
        """As a tile names itself: its column counts from the edge of the array."""
        return Tile(self.first_column + tile.col, tile.row)


DEVICES = {
    device.name: device
    for device in (
        Device(
            name="npu1",
            aliases=("phoenix", "hawk_point", "hawkpoint", "npu1_4col"),
            pci_id="1502",
            foreign_names=("npu1", "phoenix"),
            contexts=6,
            context_switch_us=1400,
            generations=(3,),
            peano_target="aie2-none-unknown-elf",
            iree_target="npu1_4col",
            columns=4,
            first_column=1,  # column 0 has no shim DMA
            burst_bytes=(64, 128, 256),
            blocks={DType.BF16: (4, 4, 8), DType.I8: (4, 8, 8), DType.I16: (4, 8, 2)},
            has_bfp16=False,
        ),
        Device(
            name="npu4",
            aliases=("strix", "strix_point", "strix_halo", "halo", "krackan", "krackan_point"),
            pci_id="17f0",
            pci_revision="10",
            foreign_names=("npu2", "npu4", "npu5", "npu6", "strix", "krackan", "gorgon"),
            contexts=16,
            context_switch_us=2800,
            generations=(4, 8, 9),
            peano_target="aie2p-none-unknown-elf",
            iree_target="npu4",
            columns=8,
            first_column=0,
            burst_bytes=(64, 128, 256, 512),
            blocks={DType.BF16: (8, 8, 8), DType.I8: (8, 8, 8)},
            has_bfp16=True,
            has_pad_value=True,
        ),
    )
}
DEFAULT_DEVICE = "npu1"
