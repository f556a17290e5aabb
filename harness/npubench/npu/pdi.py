"""The PDI: a boot image around a CDO."""

import struct

from npubench.npu.cdo import checksum, ungrouped
from npubench.npu.device import HEAP_BYTES, WORD
from npubench.npu.errors import FormatError

MAGIC = struct.pack("<4I", 0xDD, 0x11223344, 0x55667788, 0x99AABBCC)

# Word offsets of the parts.
_TABLE, _IMAGE, _PARTITION, _CDO = 0x04, 0x24, 0x34, 0x54
_TABLE_WORDS, _IMAGE_WORDS, _PARTITION_WORDS = 32, 16, 32
# Words of the table, and of the partition header, that a reader follows.
_IMAGE_OFFSET, _PARTITION_COUNT, _PARTITION_OFFSET = 2, 3, 4
_CDO_LENGTH, _CDO_OFFSET = 1, 8
# xclbinutil may regroup the CDO. It then fills the last three words before the partition header's
# checksum, and does not renew that: the kind, the bytes of commands, and a check of those two.
_MARK_WORDS, _GROUPED, _MARK_BITS = 3, 1, 0x8866
_BOOT_HEADER = struct.pack("<I4s", 0xAA995566, b"XNLX")  # where an NPU's PDI has its table


def _header(size: int, words: dict[int, int]) -> bytes:
    body = [words.get(index, 0) for index in range(size - 1)]
    return struct.pack(f"<{size}I", *body, checksum(body))


def wrap(cdo: bytes) -> bytes:
    padded = cdo + bytes(-len(cdo) % 16)
    table = {
        0: 0x40000,  # version
        1: 1,  # images
        _IMAGE_OFFSET: _IMAGE,
        _PARTITION_COUNT: 1,
        _PARTITION_OFFSET: _PARTITION,
        6: 0x14CA8093,  # id code
        10: 0x50504449,  # "PPDI"
        11: _PARTITION_WORDS << 16 | _IMAGE_WORDS << 8 | _TABLE_WORDS,
        12: _IMAGE_WORDS + _PARTITION_WORDS,
        17: 1,  # extended id code
    }
    name = struct.unpack("<4I", b"aie_image".ljust(16, b"\0"))
    image = {0: _PARTITION, 1: 1, **dict(enumerate(name, start=4)), 8: 0x1C000000}
    partition = {
        0: len(padded) // WORD,
        _CDO_LENGTH: len(cdo) // WORD,
        2: len(padded) // WORD,
        6: 0xFFFFFFFF,  # no load address
        7: 0xFFFFFFFF,
        _CDO_OFFSET: _CDO,
        9: 0x02000006,  # attributes: a CDO
        10: 1,  # sections
    }
    headers = (_TABLE_WORDS, table), (_IMAGE_WORDS, image), (_PARTITION_WORDS, partition)
    return MAGIC + b"".join(_header(size, words) for size, words in headers) + padded


def _read_header(pdi: bytes, offset: int, size: int, name: str, late: int = 0) -> tuple[int, ...]:
    """`late` words may have been filled after the checksum was taken."""
    if (offset + size) * WORD > len(pdi):
        raise FormatError(f"truncated: the PDI ends before its {name}")
    words = struct.unpack_from(f"<{size}I", pdi, offset * WORD)
    if words[-1] not in (checksum(words[:-1]), checksum(words[: -1 - late])):
        raise FormatError(f"the PDI's {name} has a wrong checksum")
    return words


def _grouped_bytes(partition: tuple[int, ...]) -> int | None:
    """The firmware, too, passes over a mark whose own check fails."""
    kind, size, check = partition[-1 - _MARK_WORDS : -1]
    expected = _MARK_BITS | _GROUPED << 8 | (size & 0xFFFF) << 16 | size >> 16
    return size if (kind, check) == (_GROUPED, expected) else None


def unwrap(pdi: bytes) -> bytes:
    return read(pdi)[0]


def read(pdi: bytes) -> tuple[bytes, str]:
    """The CDO in its plain form, and what is unusual about the form that it was in."""
    if not pdi.startswith(MAGIC):
        raise FormatError("not a PDI")
    if pdi.startswith(_BOOT_HEADER, len(MAGIC)):
        raise FormatError("this PDI boots a Versal chip, and is not for an NPU")
    if len(pdi) > HEAP_BYTES:
        raise FormatError(f"the PDI has {len(pdi)} bytes, and the limit is {HEAP_BYTES >> 20} MiB")
    table = _read_header(pdi, _TABLE, _TABLE_WORDS, "image header table")
    if table[_PARTITION_COUNT] != 1:
        raise FormatError(f"the PDI has {table[_PARTITION_COUNT]} partitions instead of one")
    _read_header(pdi, table[_IMAGE_OFFSET], _IMAGE_WORDS, "image header")
    partition = _read_header(
        pdi, table[_PARTITION_OFFSET], _PARTITION_WORDS, "partition header", _MARK_WORDS
    )
    start = partition[_CDO_OFFSET] * WORD
    if (size := _grouped_bytes(partition)) is not None:
        cdo, lacking = ungrouped(pdi[start:], size)  # the header's length is the plain form's
        cut = f", which cut off the last {lacking} bytes of data" if lacking else ""
        return cdo, f"regrouped by xclbinutil{cut}"
    end = start + partition[_CDO_LENGTH] * WORD
    if end > len(pdi):
        raise FormatError("truncated: the PDI ends inside its CDO")
    return pdi[start:end], ""
