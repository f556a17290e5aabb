"""The DPU sequence: the control code that mlir-aie and Riallto wrote before TXN, for npu1."""

import struct
from collections.abc import Iterator, Sequence

from npubench.npu import bd, txn
from npubench.npu.access import BlockWrite, Write
from npubench.npu.channels import Channel, Direction
from npubench.npu.device import SHIM_ROW, WORD, Kind, Tile
from npubench.npu.errors import FormatError

_NAME = "a DPU sequence, the control format from before TXN"
NOTICE = f"the file is {_NAME}; its counts are those of its translation into TXN"

_HEADER = txn.Header(0, 1, generation=3, rows=6, cols=4, mem_rows=1)  # of its only device
_END_OF_PROLOGUE = (0x55FF).to_bytes(WORD, "little")
_WRITE, _WAIT, _SHIM_BD = 2, 3, 6
_WORDS = {_WRITE: 3, _WAIT: 2, _SHIM_BD: 10}
# mlir-aie's start with the length of their prologue, and the driver's own tests with a write.
_STARTS = tuple(word.to_bytes(WORD, "little") for word in (17, _WRITE << 24))


def is_sequence(data: bytes) -> bool:
    return data.startswith(_STARTS) or _has_prologue(data)


def _has_prologue(data: bytes) -> bool:
    """The first word counts those of a prologue, which ends in a mark."""
    end = WORD * int.from_bytes(data[:WORD], "little")
    return end > WORD and data[end - WORD : end] == _END_OF_PROLOGUE


def to_txn(data: bytes) -> bytes:
    """A TXN stream that makes the same register accesses."""
    if not _has_prologue(data):
        raise FormatError(f"it starts as {_NAME}, and has no prologue that ends in 000055FF")
    if len(data) > txn.MAX_BYTES or len(data) % WORD:
        raise FormatError(f"a DPU sequence cannot have {len(data)} bytes")
    words = struct.unpack(f"<{len(data) // WORD}I", data)
    operations: list[txn.Instruction] = []
    at = words[0]
    while at < len(words):
        opcode = words[at] >> 24
        if opcode not in _WORDS:
            raise FormatError(f"word {at} of this DPU sequence has the unknown opcode {opcode}")
        if at + _WORDS[opcode] > len(words):
            raise FormatError(f"truncated: the operation at word {at} passes the end")
        operations += _translated(words[at : at + _WORDS[opcode]], at)
        at += _WORDS[opcode]
    return txn.encode(_HEADER, operations)


def _translated(words: Sequence[int], at: int) -> Iterator[txn.Instruction]:
    opcode, col, row, low = words[0].to_bytes(WORD, "big")
    if col >= _HEADER.cols or (opcode != _SHIM_BD and row >= _HEADER.rows):
        raise FormatError(f"the operation at word {at} names a tile that its device lacks")
    if opcode == _WRITE:
        yield Write(Tile(col, row).address(words[1]), words[2])
    elif opcode == _WAIT:
        number, cols, rows, _ = words[1].to_bytes(WORD, "big")
        yield txn.Wait(Channel(Tile(col, row), Direction(low & 1), number), cols, rows)
    else:
        columns, (argument, bd_id) = row, divmod(low, 16)
        if columns != 1:
            raise FormatError(f"the operation at word {at} writes BDs in {columns} columns at once")
        address, fields = bd.bd_address(Tile(col, SHIM_ROW), bd_id), tuple(words[2:])
        yield BlockWrite(address, fields)
        offset = bd.decode(Kind.SHIM, fields).address * WORD
        yield txn.Patch(address + WORD * bd.ADDRESS_WORD, argument, offset)
