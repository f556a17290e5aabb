"""The TXN control stream. Written as version 0.1 in mlir-aie's form; read in every known form."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from npubench.npu.access import Access, BlockWrite, MaskPoll, MaskWrite, Write
from npubench.npu.channels import Channel, Direction
from npubench.npu.device import DEVICES, HEAP_BYTES, WORD, Device, Tile
from npubench.npu.errors import FormatError
from npubench.npu.fields import Field, Register

MAX_BYTES = HEAP_BYTES
MAX_OPERATIONS = MAX_BYTES // (4 * WORD)  # a wait is the shortest that compilers write in bulk

HOST_BASE = 0x8000_0000  # of host memory, as a shim sees it

_FIRMWARE_ARGUMENTS = 5  # to whose addresses the firmware adds that base itself
_HEADER = struct.Struct("<6B2xII")
_VERSIONS = ((0, 1), (1, 0))
_WAIT = Register(
    col=Field(23, 16),
    row=Field(15, 8),
    direction=Field(0, 0),
    channel=Field(31, 24, 1),
    cols=Field(23, 16, 1),
    rows=Field(15, 8, 1),
)


class Opcode(IntEnum):
    WRITE = 0x00
    BLOCK_WRITE = 0x01
    MASK_WRITE = 0x03
    MASK_POLL = 0x04
    NOOP = 0x05
    PREEMPT = 0x06
    MASK_POLL_BUSY = 0x07
    LOAD_PDI = 0x08
    LOAD_PROGRAM = 0x09
    CREATE_SCRATCHPAD = 0x0A
    UPDATE_STATE = 0x0B
    UPDATE_REGISTER = 0x0C
    UPDATE_SCRATCH = 0x0D
    WAIT = 0x80
    PATCH = 0x81
    READ_REGISTERS = 0x82
    RECORD_TIMER = 0x83
    MERGE_SYNC = 0x84
    CUSTOM = 0x85  # and all above, which a program registers with aie-rt for itself


# Operations with no size field, in words.
_FIXED_SIZE: dict[int, int] = {
    Opcode.NOOP: 1,
    Opcode.PREEMPT: 1,
    Opcode.LOAD_PDI: 4,
    Opcode.LOAD_PROGRAM: 2,
    Opcode.CREATE_SCRATCHPAD: 4,
    Opcode.UPDATE_STATE: 2,
    Opcode.UPDATE_REGISTER: 3,
    Opcode.UPDATE_SCRATCH: 1,
}


class Header(NamedTuple):
    major: int
    minor: int
    generation: int
    rows: int
    cols: int
    mem_rows: int

    @classmethod
    def for_device(cls, device: Device) -> "Header":
        return cls(0, 1, device.generations[0], device.rows, device.columns, 1)

    @property
    def device(self) -> Device:
        """Of the devices of one generation, the one with the header's geometry comes first."""
        found = [device for device in DEVICES.values() if self.generation in device.generations]
        if not found:
            raise FormatError(
                f"device generation {self.generation} is none of {', '.join(DEVICES)}"
            )
        return min(
            found, key=lambda device: (device.columns != self.cols, device.rows != self.rows)
        )


class Wait(NamedTuple):
    """Takes one token from this channel, and from its twins in a range of tiles."""

    channel: Channel
    cols: int = 1
    rows: int = 1

    @property
    def channels(self) -> list[Channel]:
        (col, row), direction, number = self.channel
        return [
            Channel(Tile(col + right, row + up), direction, number)
            for right in range(self.cols)
            for up in range(self.rows)
        ]


class Patch(NamedTuple):
    """Puts the address of a kernel argument's buffer, plus `offset` bytes, into a shim BD."""

    address: int
    argument: int
    offset: int

    @property
    def start(self) -> int:
        """The offset in the buffer, without the base that a stream adds from the sixth on."""
        is_rebased = self.argument >= _FIRMWARE_ARGUMENTS and self.offset >= HOST_BASE
        return self.offset - HOST_BASE * is_rebased


class Other(NamedTuple):
    """An operation that is carried whole, without being taken apart."""

    words: tuple[int, ...]

    @property
    def opcode(self) -> Opcode:
        return Opcode(min(self.words[0] & 0xFF, Opcode.CUSTOM))


Instruction = Access | Wait | Patch | Other


class Stream(NamedTuple):
    header: Header
    operations: Sequence[Instruction]


def encode(header: Header, operations: Iterable[Instruction]) -> bytes:
    words: list[int] = []
    count = 0
    for operation in operations:
        words += operation_words(operation)
        count += 1
    size = _HEADER.size + WORD * len(words)
    header = header._replace(major=0, minor=1)  # it may come from a stream of version 1.0
    return _HEADER.pack(*header, count, size) + struct.pack(f"<{len(words)}I", *words)


def operation_words(op: Instruction) -> tuple[int, ...]:
    if isinstance(op, Write):
        return Opcode.WRITE, 0, op.address, 0, op.value, 24
    if isinstance(op, BlockWrite):
        return Opcode.BLOCK_WRITE, 0, op.address, 16 + WORD * len(op.data), *op.data
    if isinstance(op, Patch):
        high, low = divmod(op.offset, 1 << 32)
        return Opcode.PATCH, 48, 0, 0, 0, 0, op.address, 0, op.argument, 0, low, high
    if isinstance(op, Wait):
        (col, row), direction, number = op.channel
        values = col, row, direction, number, op.cols, op.rows
        return Opcode.WAIT, 16, *_WAIT.encode_words(zip(_WAIT.fields, values, strict=True))
    if isinstance(op, Other):
        return op.words
    opcode = Opcode.MASK_WRITE if isinstance(op, MaskWrite) else Opcode.MASK_POLL
    return opcode, 0, op.address, 0, op.value, op.mask, 28


def decode_header(data: bytes) -> Header:
    if len(data) < _HEADER.size:
        raise FormatError(f"truncated: {len(data)} bytes are too few for a control stream")
    *fields, count, size = _HEADER.unpack_from(data)
    header = Header(*fields)
    if (header.major, header.minor) not in _VERSIONS:
        raise FormatError(f"not a TXN control stream: version {header.major}.{header.minor}")
    if size != len(data) or size % WORD:
        cause = "truncated" if size > len(data) else "damaged"
        raise FormatError(f"{cause}: the header gives {size} bytes, and there are {len(data)}")
    if size > MAX_BYTES or count > MAX_OPERATIONS:
        raise FormatError(
            f"the header gives {count} operations in {size} bytes, "
            f"and the limit is {MAX_OPERATIONS} in {MAX_BYTES >> 20} MiB"
        )
    return header


def cut(data: memoryview) -> bytes:
    """The stream that a larger buffer starts with, or all of it if its header gives no size."""
    size = _HEADER.unpack_from(data)[-1] if len(data) >= _HEADER.size else 0
    return bytes(data[: size if size >= _HEADER.size else None])


def decode(data: bytes) -> Stream:
    return Stream(decode_header(data), [operation for operation, _ in walk(data)])


def walk(data: bytes) -> Iterator[tuple[Instruction, int]]:
    """Each operation, and the byte offset at which it ends."""
    decode_one = _decode_compact if decode_header(data).major else _decode_padded
    words = struct.unpack(f"<{len(data) // WORD}I", data)
    count = _HEADER.unpack_from(data)[-2]
    at, found = _HEADER.size // WORD, 0
    while at < len(words):
        if found == count:
            raise FormatError(f"the header gives {count} operations, and there are more")
        try:
            operation, size = decode_one(words, at)
        except IndexError:
            raise FormatError(f"truncated: the operation at word {at} passes the end") from None
        at += size
        found += 1
        yield operation, at * WORD
    if count != found:
        raise FormatError(f"the header gives {count} operations, and there are {found}")


def insert_patches(data: bytes, patches: Sequence[tuple[int, Patch]]) -> bytes:
    """Adds patches at these byte offsets, and keeps the rest of the stream in its own form."""
    stream, copied = bytearray(), 0
    for offset, patch in sorted(patches):
        words = operation_words(patch)
        stream += data[copied:offset] + struct.pack(f"<{len(words)}I", *words)
        copied = offset
    stream += data[copied:]
    *fields, count, _ = _HEADER.unpack_from(data)
    _HEADER.pack_into(stream, 0, *fields, count + len(patches), len(stream))
    return bytes(stream)


def _size(words: Sequence[int], at: int, size_bytes: int, least: int) -> int:
    size = size_bytes // WORD
    if size_bytes % WORD or size < least or at + size > len(words):
        raise FormatError(f"the operation at word {at} has an impossible size, {size_bytes} bytes")
    return size


def _masked(opcode: int, address: int, value: int, mask: int) -> Instruction:
    return (MaskWrite if opcode == Opcode.MASK_WRITE else MaskPoll)(address, value, mask)


_MASKED = frozenset((Opcode.MASK_WRITE, Opcode.MASK_POLL, Opcode.MASK_POLL_BUSY))


def _decode_padded(words: tuple[int, ...], at: int) -> tuple[Instruction, int]:
    """Version 0.1. The upper bytes of the first word and all of the second are only hints."""
    opcode = words[at] & 0xFF
    if opcode == Opcode.WRITE:
        return Write(words[at + 2], words[at + 4]), _size(words, at, words[at + 5], 6)
    if opcode == Opcode.BLOCK_WRITE:
        size = _size(words, at, words[at + 3], 4)
        return BlockWrite(words[at + 2], words[at + 4 : at + size]), size
    if opcode in _MASKED:
        size = _size(words, at, words[at + 6], 7)
        return _masked(opcode, words[at + 2], words[at + 4], words[at + 5]), size
    return _decode_common(words, at, opcode)


def _decode_compact(words: tuple[int, ...], at: int) -> tuple[Instruction, int]:
    """Version 1.0."""
    opcode = words[at] & 0xFF
    if opcode == Opcode.WRITE:
        return Write(words[at + 1], words[at + 2]), 3
    if opcode == Opcode.BLOCK_WRITE:
        size = _size(words, at, words[at + 2], 3)
        return BlockWrite(words[at + 1], words[at + 3 : at + size]), size
    if opcode in _MASKED:
        return _masked(opcode, words[at + 1], words[at + 2], words[at + 3]), 4
    return _decode_common(words, at, opcode)


def _decode_common(words: tuple[int, ...], at: int, opcode: int) -> tuple[Instruction, int]:
    if opcode == Opcode.PATCH:
        if words[at + 1] == 24:  # mlir-aie's short form
            return Patch(words[at + 2], words[at + 3], words[at + 4]), _size(words, at, 24, 6)
        size = _size(words, at, words[at + 1], 12)
        return Patch(words[at + 6], words[at + 8], words[at + 10] | words[at + 11] << 32), size
    if opcode == Opcode.WAIT:
        size = _size(words, at, words[at + 1], 4)
        col, row, direction, number, cols, rows = _WAIT.decode_words(
            words[at + 2 : at + 4]
        ).values()
        return Wait(Channel(Tile(col, row), Direction(direction), number), cols, rows), size
    if opcode in _FIXED_SIZE:
        size = _size(words, at, WORD * _FIXED_SIZE[opcode], 1)
    elif opcode >= Opcode.READ_REGISTERS:
        size = _size(words, at, words[at + 1], 2)
    else:
        raise FormatError(f"unknown opcode {opcode:#04x} at word {at}")
    return Other(words[at : at + size]), size
