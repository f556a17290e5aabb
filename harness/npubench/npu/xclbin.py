"""The xclbin container that XRT loads."""

import hashlib
import struct
from enum import IntEnum
from xml.etree import ElementTree

from npubench.npu import partition
from npubench.npu.errors import FormatError
from npubench.npu.partition import KERNEL_ID, Partition

MAGIC = b"xclbin2\0"
KERNEL_NAME = "MLIR_AIE"
BUFFER_ARGUMENTS = 5  # the firmware translates no more addresses
FIRST_BUFFER_ARGUMENT = 3  # after the opcode, the instructions and their length

_INSTANCE = "MLIRAIE"
_VERSION = 0, 2, 19  # patch, major, minor of the XRT whose layout this is
# magic; signature and keys; unique id, file length; version; UUID; section count
_HEADER = struct.Struct("<8s288sQQ16xHBB84x16s16xI4x")
_SECTION = struct.Struct("<I20xQQ")  # kind; offset, size
_BANK = struct.Struct("<BB6xQQ16s")  # type, used; KiB, base, tag
_HOST_BANK, _SRAM_BANK = 0, 1


class Section(IntEnum):
    EMBEDDED_METADATA = 2
    MEM_TOPOLOGY = 6
    CONNECTIVITY = 7
    IP_LAYOUT = 8
    GROUP_TOPOLOGY = 26
    GROUP_CONNECTIVITY = 27
    AIE_PARTITION = 32


def _topology() -> bytes:
    dram = 2
    host = _BANK.pack(dram, 1, 0x10000, 0x4000000, b"HOST")
    return struct.pack("<I4x", 2) + host + _BANK.pack(dram, 1, 0xC000, 0x4000000, b"SRAM")


def _ip_layout() -> bytes:
    ps_kernel, dpu, no_base = 7, 1, (1 << 64) - 1
    name = f"{KERNEL_NAME}:{_INSTANCE}".encode()
    return struct.pack("<I4xIHHQ64s", 1, ps_kernel, dpu, KERNEL_ID, no_base, name)


def _connectivity(copies: int) -> bytes:
    buffers = [(FIRST_BUFFER_ARGUMENT + i, _HOST_BANK) for i in range(BUFFER_ARGUMENTS)]
    entries = [(1, _SRAM_BANK), *buffers] * copies
    packed = (struct.pack("<3i", argument, 0, bank) for argument, bank in entries)
    return struct.pack("<I", len(entries)) + b"".join(packed)


def _metadata() -> bytes:
    project = kernel = ElementTree.Element("project")
    for tag in ("platform", "device", "core", "kernel"):
        kernel = ElementTree.SubElement(kernel, tag)
    kernel.attrib = {"name": KERNEL_NAME, "language": "c", "type": "dpu"}
    extended = {"subtype": "1", "functional": "0", "dpu_kernel_id": hex(KERNEL_ID)}
    ElementTree.SubElement(kernel, "extended-data", extended)
    arguments = [("opcode", "uint64_t", 8), ("instr", "char *", 8), ("ninstr", "uint32_t", 4)]
    arguments += [(f"bo{i}", "void*", 8) for i in range(BUFFER_ARGUMENTS)]
    offset = 0
    for index, (name, c_type, size) in enumerate(arguments):
        attributes = {
            "name": name,
            "addressQualifier": str(int(c_type.endswith("*"))),
            "id": str(index),
            "size": hex(size),
            "offset": hex(offset),
            "hostOffset": "0x0",
            "hostSize": hex(size),
            "type": c_type,
        }
        ElementTree.SubElement(kernel, "arg", attributes)
        offset += size
    ElementTree.SubElement(kernel, "instance", name=_INSTANCE)
    document: bytes = ElementTree.tostring(project, encoding="utf-8", xml_declaration=True)
    return document


def encode(design: Partition) -> bytes:
    """Equal designs give equal bytes. XRT tells designs apart by UUID, so that is a hash."""
    digest = hashlib.sha256(design.pdi + bytes((design.columns, *design.start_columns))).digest()
    sections = {
        Section.MEM_TOPOLOGY: _topology(),
        Section.AIE_PARTITION: partition.encode(design, uuid=digest[16:]),
        Section.EMBEDDED_METADATA: _metadata(),
        Section.IP_LAYOUT: _ip_layout(),
        Section.CONNECTIVITY: _connectivity(copies=1),
        Section.GROUP_CONNECTIVITY: _connectivity(copies=2),
        Section.GROUP_TOPOLOGY: _topology(),
    }
    start = _HEADER.size + _SECTION.size * len(sections)
    table = body = b""
    for kind, content in sections.items():
        body += bytes(-len(body) % 8)
        table += _SECTION.pack(kind, start + len(body), len(content))
        body += content
    unsigned = b"\xff" * 288
    size = start + len(body)
    header = _HEADER.pack(MAGIC, unsigned, 0, size, *_VERSION, digest[:16], len(sections))
    return header + table + body


def read_sections(data: bytes) -> dict[int, bytes]:
    """The content of each section, by kind."""
    if not data.startswith(MAGIC):
        raise FormatError("not an xclbin")
    if len(data) < _HEADER.size:
        raise FormatError(f"truncated: {len(data)} bytes are too few for an xclbin's header")
    _, _, _, size, *_, count = _HEADER.unpack_from(data)
    if size != len(data):
        cause = "truncated" if size > len(data) else "damaged"
        raise FormatError(f"{cause}: the header gives {size} bytes, and there are {len(data)}")
    table_end = _HEADER.size + count * _SECTION.size
    if table_end > size:
        raise FormatError(f"damaged: a table of {count} sections does not fit in the xclbin")
    extents = {
        kind: (offset, offset + length)
        for kind, offset, length in _SECTION.iter_unpack(data[_HEADER.size : table_end])
    }
    if sum(end - start for start, end in extents.values()) > size or any(
        end > size for _, end in extents.values()
    ):
        raise FormatError("damaged: the sections do not fit in the xclbin")
    return {kind: data[start:end] for kind, (start, end) in extents.items()}


def decode(data: bytes) -> Partition:
    sections = read_sections(data)
    if Section.AIE_PARTITION not in sections:
        raise FormatError("the xclbin has no AIE_PARTITION section, so it is not for an NPU")
    return partition.decode(sections[Section.AIE_PARTITION])
