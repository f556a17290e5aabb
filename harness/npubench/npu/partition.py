"""The AIE_PARTITION section of an xclbin, which holds the PDI and the column count."""

import struct
from typing import NamedTuple

from npubench.npu.errors import FormatError

KERNEL_ID = 0x901

# An array is a count and an offset from the start of the section.
# name; operations a cycle; two fingerprints; width; start columns; PDI records; commit string
_HEADER = struct.Struct("<4xII4xQQH6xII72xIII52x")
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


def encode(partition: Partition, uuid: bytes) -> bytes:
    body = bytearray(_HEADER.size)

    def append(item: bytes) -> int:
        offset = len(body)
        body.extend(item + bytes(-len(item) % 8))
        return offset

    name, commit = append(b"\0"), append(b"\0")
    start_count = len(partition.start_columns)
    starts = append(struct.pack(f"<{start_count}H", *partition.start_columns))
    pdi = append(partition.pdi)
    group_name = append(b"DPU\0")
    kernel_ids = append(struct.pack("<Q", KERNEL_ID))
    earlier = append(struct.pack("<Q", _EARLIER_GROUP))
    group = append(_CDO_GROUP.pack(group_name, _PRIMARY, _PDI_ID, 1, kernel_ids, 1, earlier))
    record = append(_PDI_RECORD.pack(uuid, len(partition.pdi), pdi, 1, group))
    _HEADER.pack_into(
        *(body, 0, name, _OPERATIONS_PER_CYCLE, *_FINGERPRINTS, partition.columns),
        *(start_count, starts, 1, record, commit),
    )
    return bytes(body)


def decode(section: bytes) -> Partition:
    try:
        *_, columns, start_count, starts, pdi_count, record, _ = _HEADER.unpack_from(section)
        start_columns = struct.unpack_from(f"<{start_count}H", section, starts)
        _, size, offset, _, _ = _PDI_RECORD.unpack_from(section, record)
        (pdi,) = struct.unpack_from(f"{size}s", section, offset)
    except struct.error:
        raise FormatError("the AIE_PARTITION section points beyond its own end") from None
    if pdi_count != 1:
        raise FormatError(f"the xclbin holds {pdi_count} PDIs instead of one")
    return Partition(pdi, columns, start_columns)
