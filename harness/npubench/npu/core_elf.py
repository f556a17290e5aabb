"""A linked core program, read from its ELF file."""

import io
import struct

from elftools.common.construct_utils import ULEB128
from elftools.common.utils import struct_parse
from elftools.elf.constants import SH_FLAGS

from npubench.npu import elf
from npubench.npu.core import PROGRAM_BYTES, CoreProgram
from npubench.npu.device import L1_BYTES, WORD
from npubench.npu.errors import FormatError
from npubench.npu.parameters import BLOCK_BYTES

AIE_MACHINE = 264
# An allowance for the start-up code and the software floating point, which come prebuilt and
# may record no frame sizes.
LIBRARY_STACK_BYTES = 192


def read_program(data: bytes) -> CoreProgram:
    """Refuses a program that a core cannot hold, or that needs more than its code loaded."""
    with elf.opened(data) as file:
        if file["e_machine"] not in (AIE_MACHINE, "EM_AIE"):
            raise FormatError(f"it is for the machine {file['e_machine']}, not for an AI Engine")
        text, frames = map(file.get_section_by_name, (".text", ".stack_sizes"))
        if text is None or not text["sh_size"] or text["sh_addr"] or file["e_entry"]:
            raise FormatError("its code does not start at address 0, where a core starts")
        for section in file.iter_sections():
            loaded = section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section["sh_size"]
            if loaded and section.name != text.name:
                raise FormatError(
                    f"its {section.name} section ({section['sh_size']} bytes) would overlap the "
                    "parameter block, the stack or the buffers"
                )
        if frames is None:
            raise FormatError("it has no .stack_sizes section, so its stack cannot be checked")
        code = elf.content(data, text)
        stack_bytes = LIBRARY_STACK_BYTES + _sum_of_frames(elf.content(data, frames))
    if len(code) > PROGRAM_BYTES:
        raise FormatError(f"its code takes {len(code)} bytes, and a core holds {PROGRAM_BYTES}")
    if BLOCK_BYTES + stack_bytes >= L1_BYTES:
        raise FormatError(f"its stack of {stack_bytes} bytes leaves no data memory for buffers")
    code += bytes(-len(code) % WORD)
    return CoreProgram(struct.unpack(f"<{len(code) // WORD}I", code), stack_bytes)


def _sum_of_frames(table: bytes) -> int:
    """An upper bound, as nothing recurses. An entry is a function's address and its frame size."""
    stream, total = io.BytesIO(table), 0
    while stream.read(WORD):
        total += struct_parse(ULEB128("frame"), stream)
    return total
