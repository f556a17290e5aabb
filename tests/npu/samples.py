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
