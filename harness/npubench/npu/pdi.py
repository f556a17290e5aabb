"""The PDI: a boot image around a CDO."""

import struct

from npubench.npu.cdo import checksum
from npubench.npu.device import HEAP_BYTES, WORD
from npubench.npu.errors import FormatError

MAGIC = struct.pack("<4I", 0xDD, 0x11223344, 0x55667788, 0x99AABBCC)

# Word offsets of the parts.
_TABLE, _IMAGE, _PARTITION, _CDO = 0x04, 0x24, 0x34, 0x54
_TABLE_WORDS, _IMAGE_WORDS, _PARTITION_WORDS = 32, 16, 32
# Words of the table, and of the partition header, that a reader follows.
_IMAGE_OFFSET, _PARTITION_COUNT, _PARTITION_OFFSET = 2, 3, 4
_CDO_LENGTH, _CDO_OFFSET = 1, 8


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


def _read_header(pdi: bytes, offset: int, size: int, name: str) -> tuple[int, ...]:
    if (offset + size) * WORD > len(pdi):
        raise FormatError(f"truncated: the PDI ends before its {name}")
    words = struct.unpack_from(f"<{size}I", pdi, offset * WORD)
    if words[-1] != checksum(words[:-1]):
        raise FormatError(f"the PDI's {name} has a wrong checksum")
    return words


def unwrap(pdi: bytes) -> bytes:
    if not pdi.startswith(MAGIC):
        raise FormatError("not a PDI")
    if len(pdi) > HEAP_BYTES:
        raise FormatError(f"the PDI has {len(pdi)} bytes, and the limit is {HEAP_BYTES >> 20} MiB")
    table = _read_header(pdi, _TABLE, _TABLE_WORDS, "image header table")
    if table[_PARTITION_COUNT] != 1:
        raise FormatError(f"the PDI has {table[_PARTITION_COUNT]} partitions instead of one")
    _read_header(pdi, table[_IMAGE_OFFSET], _IMAGE_WORDS, "image header")
    partition = _read_header(pdi, table[_PARTITION_OFFSET], _PARTITION_WORDS, "partition header")
    start = partition[_CDO_OFFSET] * WORD
    end = start + partition[_CDO_LENGTH] * WORD
    if end > len(pdi):
        raise FormatError("truncated: the PDI ends inside its CDO")
    return pdi[start:end]
