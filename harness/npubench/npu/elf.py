"""Opening ELF files, for control code and for core programs."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section

from npubench.npu.errors import FormatError

MAGIC = b"\x7fELF"

# pyelftools follows offsets and links without checking them, so damage takes many forms.
_DAMAGE = ELFError, ArithmeticError, AssertionError, RecursionError, ValueError, zlib.error


@contextmanager
def opened(data: bytes) -> Iterator[ELFFile]:
    """pyelftools reads lazily, so all use of the file belongs inside the block."""
    try:
        yield ELFFile(io.BytesIO(data))
    except FormatError:
        raise
    except _DAMAGE as error:
        raise FormatError(f"the ELF file is truncated or damaged: {error}") from None


def content(data: bytes, section: Section) -> bytes:
    start, size = section["sh_offset"], section["sh_size"]
    if start + size > len(data):
        raise FormatError(f"truncated: the ELF file ends inside its {section.name} section")
    return data[start : start + size]
