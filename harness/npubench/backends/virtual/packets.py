"""What a command buffer asks for. Its layout is that of XRT's `ert.h`."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from npubench.backends.virtual.memory import Buffer, Place, place_of
from npubench.npu import stream_files, txn
from npubench.npu.device import WORD
from npubench.npu.errors import FormatError
from npubench.npu.fields import Field
from npubench.npu.xclbin import TXN_OPCODE
from npubench.simulator.errors import UnmodelledError

_STATE, _EXTRA_MASKS, _COUNT, _OPCODE = Field(3, 0), Field(11, 10), Field(22, 12), Field(27, 23)
_CHAIN_HEADER = struct.Struct("<I20x")  # count; the indices of the last submitted and of an error
_ERROR_INDEX = 3 * WORD
# The opcode, of whose 8 bytes hosts set only 4; the instructions; their length. The buffers follow.
_KERNEL = struct.Struct("<I4xQI")
_MODULE = struct.Struct("<Q4xI")  # instructions; the words of properties that follow
_PREEMPTIBLE = struct.Struct("<Q28xI")  # the same
_MOST_PAYLOAD_BYTES = 1024
_LOAD_PDI = struct.Struct("<4xIQ")  # size, address


class State(IntEnum):
    NEW = 1
    COMPLETED = 4
    ERROR = 5
    ABORT = 6
    TIMEOUT = 8


class _Opcode(IntEnum):
    KERNEL = 0
    CHAIN = 19
    MODULE = 20
    PREEMPTIBLE_MODULE = 21
    FULL_ELF = 22


class Request(NamedTuple):
    """One run of a kernel. All of the stream's addresses are patches that name `arguments`."""

    kernel: int
    instructions: Place
    stream: bytes
    arguments: Sequence[Place | None]


def runs_of(packet: Buffer, buffers: Mapping[int, Buffer]) -> list[Buffer]:
    """The packets of a run list, or else this one."""
    header, payload = _read(packet)
    if _OPCODE.decode(header) != _Opcode.CHAIN:
        return [packet]
    (count,) = _CHAIN_HEADER.unpack_from(payload)
    return [buffers[n] for n in struct.unpack_from(f"<{count}Q", payload, _CHAIN_HEADER.size)]


def finish(packet: Buffer, runs: Sequence[Buffer], state: State, failed_run: int) -> None:
    """As the driver does. It spoils a failed packet, so that the run cannot be started again."""
    if state is not State.COMPLETED:
        runs[0].host.write(WORD, b"\xff" * (runs[0].size - WORD))
        if runs[0] is not packet:
            packet.host.write(_ERROR_INDEX, struct.pack("<I", failed_run))
    packet.host.write(0, bytes([packet.host.read(0, 1)[0] & ~_STATE.mask | state]))


def request_of(packet: Buffer, buffers: Sequence[Buffer]) -> Request:
    header, payload = _read(packet)
    opcode, masks = _OPCODE.decode(header), WORD * (1 + _EXTRA_MASKS.decode(header))
    mask = int.from_bytes(payload[:masks], "little")
    kernel = (mask & -mask).bit_length() - 1  # the lowest bit
    if opcode not in list(_Opcode):
        raise UnmodelledError(f"a command with XRT's opcode {opcode} is not modelled")
    try:
        address, addresses = _addresses(_Opcode(opcode), payload[masks:])
    except struct.error:
        raise FormatError("the kernel has fewer arguments than one that takes a stream") from None
    if (instructions := place_of(address, buffers)) is None:
        raise FormatError("the kernel's argument 1, for the instructions, is no buffer")
    # Some hosts pass the length in words and some in bytes, so only the stream's own counts.
    stream = txn.cut(instructions.buffer.device[instructions.offset :].data)
    arguments = [place_of(address, buffers) if address else None for address in addresses]
    if opcode != _Opcode.KERNEL:
        stream = stream_files.with_patches(stream, lambda at: _argument_at(at, arguments, buffers))
    return Request(kernel, instructions, stream, arguments)


def parts_of(
    stream: bytes, buffers: Sequence[Buffer]
) -> Iterator[tuple[bytes | None, bytes | None]]:
    """A full ELF loads its own PDIs. Gives each, if any, with the stream that follows it."""
    header, operations = txn.decode(stream)
    loads = [
        index
        for index, operation in enumerate(operations)
        if isinstance(operation, txn.Other) and operation.opcode is txn.Opcode.LOAD_PDI
    ]
    if not loads:
        yield None, stream
        return
    for start, end in zip([-1, *loads], [*loads, len(operations)], strict=True):
        part = operations[start + 1 : end]
        pdi = _pdi(operations[start], buffers) if start >= 0 else None
        yield pdi, txn.encode(header, part) if part else None


def _pdi(load: txn.Instruction, buffers: Sequence[Buffer]) -> bytes:
    size, address = _LOAD_PDI.unpack(struct.pack("<4I", *txn.operation_words(load)))
    if (place := place_of(address, buffers)) is None:
        raise FormatError(f"the control stream loads a PDI from {address:#x}, which is no buffer")
    return place.buffer.device[place.offset :][: size or None].tobytes()


def _read(packet: Buffer) -> tuple[int, bytes]:
    header = int.from_bytes(packet.host.read(0, WORD), "little")
    # An ELF's buffers lie past the count: XRT has patched them in, so the firmware needs none.
    is_counted = _OPCODE.decode(header) in (_Opcode.KERNEL, _Opcode.CHAIN)
    size = WORD * _COUNT.decode(header) if is_counted else _MOST_PAYLOAD_BYTES
    return header, packet.host.read(WORD, min(size, packet.size - WORD))


def _addresses(opcode: _Opcode, payload: bytes) -> tuple[int, Sequence[int]]:
    """Of the instructions, and of the buffers."""
    if opcode is not _Opcode.KERNEL:
        layout = _MODULE if opcode is _Opcode.MODULE else _PREEMPTIBLE
        address, properties = layout.unpack_from(payload)
        start = layout.size + WORD * properties
    else:
        start = 0
        kind, address, _ = _KERNEL.unpack_from(payload)
        if kind != TXN_OPCODE:
            raise UnmodelledError(
                f"the kernel's first argument is {kind}, "
                f"and only {TXN_OPCODE}, a TXN stream, is modelled"
            )
    start += _KERNEL.size * (opcode is not _Opcode.FULL_ELF)
    return address, struct.unpack_from(f"<{max(0, len(payload) - start) // 8}Q", payload, start)


def _argument_at(
    address: int, arguments: list[Place | None], buffers: Sequence[Buffer]
) -> tuple[int, int] | None:
    """And the offset in it. A buffer of XRT's own is added to the arguments."""
    if (place := place_of(address, buffers)) is None:
        return None
    offsets = [
        (place.offset - argument.offset, number)
        for number, argument in enumerate(arguments)
        if argument and argument.buffer is place.buffer and argument.offset <= place.offset
    ]
    if not offsets:
        arguments.append(Place(place.buffer, 0))
    offset, number = min(offsets, default=(place.offset, len(arguments) - 1))
    return number, offset
