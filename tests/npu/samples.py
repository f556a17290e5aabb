"""Small binaries of each kind."""

import struct

from npubench.npu import cdo, parameters, pdi, switch, xclbin
from npubench.npu.access import BlockWrite
from npubench.npu.core import PROGRAM_OFFSET, set_control
from npubench.npu.device import Tile
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel
from npubench.npu.parameters import CoreOperand, CoreParameters
from npubench.npu.xclbin import Partition
from tests.npu.elf_writer import Section, elf_file
from tests.vectors import load

STREAM_CASES = {case["name"]: case for case in load("txn")["cases"]}

CORE = CoreParameters(
    tile=(32, 16, 64),
    block=(4, 4, 8),
    dtype=DType.BF16,
    out_dtype=DType.F32,
    kernel=Kernel.VECTOR,
    trips=5,
    a=CoreOperand(1, 0, (0x400, 0x1400)),
    b=CoreOperand(3, 2, (0x4000, 0x4800)),
    c=CoreOperand(4, 5, (0x8000,)),
    b_transposed=True,
)
_TILE = Tile(0, 2)
CDO = cdo.encode(
    [
        BlockWrite(_TILE.address(PROGRAM_OFFSET), tuple(range(300))),
        BlockWrite(_TILE.address(0), parameters.encode(CORE)),
        *switch.connect(_TILE, switch.Port("south", 1), switch.Port("dma", 0)),
        set_control(_TILE, "enable", True),
    ]
)
PDI = pdi.wrap(CDO)
XCLBIN = xclbin.encode(Partition(PDI, columns=1, start_columns=(1, 2)))


def marked(image, *words):
    """As xclbinutil fills the partition header's last data words, after the checksum."""
    return image[:0x140] + struct.pack("<3I", *words) + image[0x14C:]


# Laid out as XRT's aie-pdi-transform does: groups of an id, a count and payloads, then all data.
_GROUPS = (
    *(3, 2, 0x021C0000, 2, 0x021C0010, 3),
    *(2, 1, 0x02332000, 2, 0),
    *(8, 1, 0, 0x021C0020, 4),
    *(5, 2, 0, 0x200400, 0, 0x10002, 0, 0x200800, 8, 6),
)
GROUPED_PDI = marked(PDI, 1, 104, 0x688966)[:0x164] + struct.pack("<34I", *_GROUPS, 0, *range(7))


def with_pdis(*images):
    """An xclbin of one section, at the offsets of XRT's xclbin.h."""
    section = bytearray(184 + 8 + 96 * len(images))
    struct.pack_into("<H6xII", section, 0x20, 4, 1, 184)
    struct.pack_into("<II", section, 0x78, len(images), 192)
    for number, image in enumerate(images):
        struct.pack_into("<II", section, 192 + 96 * number + 16, len(image), len(section))
        section += image
    data = bytearray(XCLBIN[:0x1C8]) + struct.pack("<I20xQQ", 32, 0x1F0, len(section)) + section
    struct.pack_into("<Q", data, 0x130, len(data))
    struct.pack_into("<I", data, 0x1C0, 1)
    return bytes(data)


def stream_bytes(name):
    words = [int(word, 16) for word in STREAM_CASES[name]["words"]]
    return struct.pack(f"<{len(words)}I", *words)


def control_elf(stream, relocations=(), abi_version=2):
    """Laid out like aiebu-asm's output. A relocation is (position, symbol, type, addend)."""
    names, symbols, entries = b"\0", bytes(16), b""
    for number, (position, symbol, kind, addend) in enumerate(relocations, start=1):
        symbols += struct.pack("<3IBBH", len(names), 0, 0, 0x11, 0, 1)
        names += symbol.encode() + b"\0"
        entries += struct.pack("<3I", position, number << 8 | kind, addend)
    sections = [Section(".ctrltext", stream, flags=6)]
    if relocations:
        sections += [
            Section(".dynstr", names, type=3),
            Section(".dynsym", symbols, type=11, link=2, entry_size=16),
            Section(".rela.dyn", entries, type=4, link=3, entry_size=12),
        ]
    return elf_file(sections, abi=(0x45, abi_version))
