"""The xclbin container that XRT loads."""

import hashlib
import struct
from enum import IntEnum
from typing import NamedTuple
from xml.etree import ElementTree

from npubench.npu.device import HEAP_BYTES
from npubench.npu.errors import FormatError

MAGIC = b"xclbin2\0"
KERNEL_NAME = "MLIR_AIE"
BUFFER_ARGUMENTS = 5  # the firmware translates no more addresses
TXN_OPCODE = 3  # the kernel's first argument, for a control stream in that format
FIRST_BUFFER_ARGUMENT = 3  # after the opcode, the instructions and their length

_KERNEL_ID = 0x901
_INSTANCE = "MLIRAIE"
_VERSION = 0, 2, 19  # patch, major, minor of the XRT whose layout this is
# magic; signature and keys; unique id, file length; version; UUID; section count
_HEADER = struct.Struct("<8s288sQQ16xHBB84x16s16xI4x")
_SECTION = struct.Struct("<I20xQQ")  # kind; offset, size
_BANK = struct.Struct("<BB6xQQ16s")  # type, used; KiB, base, tag
_HOST_BANK, _SRAM_BANK = 0, 1

# In the AIE_PARTITION section, an array is a count and an offset from the section's start.
# name; operations a cycle; two fingerprints; width; start columns; PDI records; commit string
_PARTITION_HEADER = struct.Struct("<4xII4xQQH6xII72xIII52x")
_PDI_RECORD = struct.Struct("<16sIIII64x")  # UUID; PDI bytes; CDO groups
_CDO_GROUP = struct.Struct("<IB3xQIIII64x")  # name; type; PDI id; kernel ids; earlier groups

# What every public design has in these fields.
_OPERATIONS_PER_CYCLE = 2048
_FINGERPRINTS = 23423, 12345
_PRIMARY = 1
_PDI_ID = 1
_EARLIER_GROUP = 0xC1


class Partition(NamedTuple):
    pdi: bytes
    columns: int
    start_columns: tuple[int, ...]


class Section(IntEnum):
    EMBEDDED_METADATA = 2
    MEM_TOPOLOGY = 6
    CONNECTIVITY = 7
    IP_LAYOUT = 8
    BUILD_METADATA = 14
    KEYVALUE_METADATA = 15
    USER_METADATA = 16
    SYSTEM_METADATA = 22
    AIE_METADATA = 25
    GROUP_TOPOLOGY = 26
    GROUP_CONNECTIVITY = 27
    VENDER_METADATA = 31
    AIE_PARTITION = 32
    IP_METADATA = 33
    AIE_TRACE_METADATA = 35


def _topology() -> bytes:
    dram = 2
    host = _BANK.pack(dram, 1, 0x10000, 0x4000000, b"HOST")
    return struct.pack("<I4x", 2) + host + _BANK.pack(dram, 1, 0xC000, 0x4000000, b"SRAM")


def _ip_layout() -> bytes:
    ps_kernel, dpu, no_base = 7, 1, (1 << 64) - 1
    name = f"{KERNEL_NAME}:{_INSTANCE}".encode()
    return struct.pack("<I4xIHHQ64s", 1, ps_kernel, dpu, _KERNEL_ID, no_base, name)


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
    extended = {"subtype": "1", "functional": "0", "dpu_kernel_id": hex(_KERNEL_ID)}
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


def _encode_partition(partition: Partition, uuid: bytes) -> bytes:
    body = bytearray(_PARTITION_HEADER.size)

    def append(item: bytes) -> int:
        offset = len(body)
        body.extend(item + bytes(-len(item) % 8))
        return offset

    name, commit = append(b"\0"), append(b"\0")
    start_count = len(partition.start_columns)
    starts = append(struct.pack(f"<{start_count}H", *partition.start_columns))
    pdi = append(partition.pdi)
    group_name = append(b"DPU\0")
    kernel_ids = append(struct.pack("<Q", _KERNEL_ID))
    earlier = append(struct.pack("<Q", _EARLIER_GROUP))
    group = append(_CDO_GROUP.pack(group_name, _PRIMARY, _PDI_ID, 1, kernel_ids, 1, earlier))
    record = append(_PDI_RECORD.pack(uuid, len(partition.pdi), pdi, 1, group))
    _PARTITION_HEADER.pack_into(
        *(body, 0, name, _OPERATIONS_PER_CYCLE, *_FINGERPRINTS, partition.columns),
        *(start_count, starts, 1, record, commit),
    )
    return bytes(body)


def encode(design: Partition) -> bytes:
    """Equal designs give equal bytes. XRT tells designs apart by UUID, so that is a hash."""
    digest = hashlib.sha256(design.pdi + bytes((design.columns, *design.start_columns))).digest()
    sections = {
        Section.MEM_TOPOLOGY: _topology(),
        Section.AIE_PARTITION: _encode_partition(design, uuid=digest[16:]),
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


def kernel_name(data: bytes) -> str | None:
    """Of the kernel with the most arguments, which is the one that a host launches."""
    try:
        metadata = ElementTree.fromstring(read_sections(data).get(Section.EMBEDDED_METADATA, b""))
    except (ElementTree.ParseError, LookupError, ValueError):  # the last two: a bad encoding
        return None
    kernel = max(metadata.iter("kernel"), key=lambda each: len(each.findall("arg")), default=None)
    return None if kernel is None else kernel.get("name")


def decode(data: bytes) -> Partition:
    """Of an xclbin that can be run."""
    partitions = decode_each(data)
    if len(partitions) != 1:
        raise FormatError(
            f"the xclbin holds {len(partitions)} PDIs, and npubench runs only an xclbin with one"
        )
    return partitions[0]


def decode_each(data: bytes) -> list[Partition]:
    """The partition with each of its PDIs. AMD's own xclbins have one for each of their kernels."""
    section = read_sections(data).get(Section.AIE_PARTITION)
    if section is None:
        raise FormatError("the xclbin has no AIE_PARTITION section, so it is not for an NPU")
    try:
        *_, columns, start_count, starts, count, first, _ = _PARTITION_HEADER.unpack_from(section)
        start_columns = struct.unpack_from(f"<{start_count}H", section, starts)
        (records,) = struct.unpack_from(f"{count * _PDI_RECORD.size}s", section, first)
        extents = [(size, offset) for _, size, offset, _, _ in _PDI_RECORD.iter_unpack(records)]
        if sum(size for size, _ in extents) > HEAP_BYTES:  # records may share an image
            raise FormatError(f"its PDIs are over the limit of {HEAP_BYTES >> 20} MiB together")
        images = [struct.unpack_from(f"{size}s", section, offset)[0] for size, offset in extents]
    except struct.error:
        raise FormatError("the AIE_PARTITION section points beyond its own end") from None
    if not images:
        raise FormatError("the xclbin holds no PDI")
    return [Partition(image, columns, start_columns) for image in images]
