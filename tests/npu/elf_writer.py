"""Writes 32-bit little-endian ELF files. pyelftools only reads."""

import struct
from typing import NamedTuple

_HEADER = struct.Struct("<4s5B7x2H5I6H")


class Section(NamedTuple):
    name: str
    data: bytes
    type: int = 1  # PROGBITS
    flags: int = 0
    address: int = 0
    link: int = 0
    entry_size: int = 0


def elf_file(sections, machine=1, entry=0, abi=(0, 0)):
    """The sections get the numbers 1, 2 and so on."""
    names = b"".join(f"\0{section.name}".encode() for section in sections) + b"\0.shstrtab\0"
    body, table = b"", bytes(40)
    for section in (*sections, Section(".shstrtab", names, type=3)):
        name, offset = names.index(f"\0{section.name}\0".encode()) + 1, _HEADER.size + len(body)
        place = section.address, offset, len(section.data), section.link, 0, 4, section.entry_size
        table += struct.pack("<10I", name, section.type, section.flags, *place)
        body += section.data + bytes(-len(section.data) % 4)
    identity = b"\x7fELF", 1, 1, 1, *abi
    sizes = _HEADER.size, 0, 0, 40, len(sections) + 2, len(sections) + 1
    header = _HEADER.pack(*identity, 2, machine, 1, entry, 0, _HEADER.size + len(body), 0, *sizes)
    return header + body + table
