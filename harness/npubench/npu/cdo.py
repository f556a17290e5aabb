"""The CDO: the register writes that configure the array when a design is loaded."""

import struct
from collections.abc import Iterable, Sequence

from npubench.npu.access import BlockWrite, MaskWrite, Write
from npubench.npu.device import WORD
from npubench.npu.errors import FormatError

Command = Write | MaskWrite | BlockWrite

_SIGNATURE = (4, 0x004F4443, 0x200)  # header words that follow, "CDO", version
_HEADER_WORDS = 5
_MASK_WRITE = 0x102
_WRITE = 0x103
_BLOCK_WRITE = 0x105
_NOOP = 0x111
_LONG = 255  # as a length: the next word holds the real one


def checksum(words: Iterable[int]) -> int:
    return ~sum(words) & 0xFFFFFFFF


def encode(commands: Iterable[Command]) -> bytes:
    words: list[int] = []
    for command in commands:
        if isinstance(command, Write):
            words += (2 << 16 | _WRITE, command.address, command.value)
        elif isinstance(command, MaskWrite):
            words += (3 << 16 | _MASK_WRITE, command.address, command.mask, command.value)
        else:
            length = 2 + len(command.data)
            words.append(min(length, _LONG) << 16 | _BLOCK_WRITE)
            if length >= _LONG:
                words.append(length)
            words += (0, command.address, *command.data)
    header = (*_SIGNATURE, len(words))
    return struct.pack(f"<{_HEADER_WORDS + len(words)}I", *header, checksum(header), *words)


def decode(data: bytes) -> list[Command]:
    words = struct.unpack_from(f"<{len(data) // WORD}I", data)
    if len(words) < _HEADER_WORDS or words[:2] != _SIGNATURE[:2]:
        raise FormatError("the PDI holds no CDO")
    if words[4] != checksum(words[:4]):
        raise FormatError("the CDO header has a wrong checksum")
    end = _HEADER_WORDS + words[3]
    if end > len(words):
        raise FormatError(f"truncated: the CDO has {len(words)} of its {end} words")
    commands = []
    at = _HEADER_WORDS
    while at < end:
        opcode, length, start = words[at] & 0xFFFF, words[at] >> 16 & 0xFF, at + 1
        if length == _LONG and start < end:
            length, start = words[start], start + 1
        if start + length > end:
            raise FormatError(f"the CDO command at word {at} passes the end")
        if opcode != _NOOP:
            commands.append(_command(opcode, words[start : start + length], at))
        at = start + length
    return commands


def _command(opcode: int, payload: Sequence[int], at: int) -> Command:
    if opcode == _WRITE and len(payload) == 2:
        return Write(*payload)
    if opcode == _MASK_WRITE and len(payload) == 3:
        return MaskWrite(payload[0], value=payload[2], mask=payload[1])
    if opcode == _BLOCK_WRITE and len(payload) >= 2 and payload[0] == 0:
        return BlockWrite(payload[1], tuple(payload[2:]))
    raise FormatError(f"unknown CDO command {opcode:#x} with {len(payload)} words at word {at}")
