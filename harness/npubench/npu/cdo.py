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
_MASK_WRITE_64 = 0x107
_WRITE_64 = 0x108
_NOOP = 0x111
_LONG = 255  # as a length: the next word holds the real one
# In a regrouped CDO, the words of one command.
_GROUPED_WORDS = {_MASK_WRITE: 3, _WRITE: 2, _BLOCK_WRITE: 4, _MASK_WRITE_64: 4, _WRITE_64: 3}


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


def _checked_words(data: bytes) -> tuple[int, ...]:
    words = struct.unpack_from(f"<{len(data) // WORD}I", data)
    if len(words) < _HEADER_WORDS or words[:2] != _SIGNATURE[:2]:
        raise FormatError("the PDI holds no CDO")
    if words[4] != checksum(words[:4]):
        raise FormatError("the CDO header has a wrong checksum")
    return words


def decode(data: bytes) -> list[Command]:
    words = _checked_words(data)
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


def ungrouped(data: bytes, command_bytes: int) -> tuple[bytes, int]:
    """The plain form of a CDO that xclbinutil has regrouped, and the bytes of data that it lacks.

    Each group is an id, a count and that many payloads. The data of block writes follows them all.
    Older versions of that tool left the header out of the length, and so cut that much off.
    """
    words = _checked_words(data)
    end = _HEADER_WORDS + command_bytes // WORD
    if end > len(words):
        raise FormatError("truncated: the PDI ends inside its CDO")
    commands, at, data_left = [], _HEADER_WORDS, len(words) - end
    while at < end:
        opcode, start = 0x100 | words[at], at + 2
        if opcode not in _GROUPED_WORDS:
            raise FormatError(f"unknown CDO command {words[at]:#x} at word {at}")
        size = _GROUPED_WORDS[opcode]
        if start > end or (stop := start + size * words[at + 1]) > end:
            raise FormatError(f"the CDO command at word {at} passes the end")
        for payload in (words[first : first + size] for first in range(start, stop, size)):
            if opcode == _BLOCK_WRITE:
                source, length = end + payload[2] // WORD, payload[3] & 0xFFFF  # above: all zeros
                data_left -= length
                if min(data_left, len(words) - source - length) < -_HEADER_WORDS:
                    raise FormatError("truncated: the PDI ends inside its CDO")
                payload = payload[:2] + words[source : source + length]
            commands.append(_command(opcode, payload, at))
        at = stop
    if data_left < 0 and data_left != -_HEADER_WORDS:
        raise FormatError("truncated: the PDI ends inside its CDO")
    return encode(commands), WORD * max(-data_left, 0)


def _command(opcode: int, payload: Sequence[int], at: int) -> Command:
    if opcode in (_WRITE_64, _MASK_WRITE_64) and payload and payload[0] == 0:
        opcode, payload = _WRITE if opcode == _WRITE_64 else _MASK_WRITE, payload[1:]
    if opcode == _WRITE and len(payload) == 2:
        return Write(*payload)
    if opcode == _MASK_WRITE and len(payload) == 3:
        return MaskWrite(payload[0], value=payload[2], mask=payload[1])
    if opcode == _BLOCK_WRITE and len(payload) >= 2 and payload[0] == 0:
        return BlockWrite(payload[1], tuple(payload[2:]))
    raise FormatError(f"unknown CDO command {opcode:#x} with {len(payload)} words at word {at}")
