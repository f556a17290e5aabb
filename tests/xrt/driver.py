"""The amdxdna driver's ioctls, as one process sees them.

Each buffer has a host side, which the process maps, and a device side. Only a sync copies between
them, so a forgotten one gives stale data.
"""

import errno
import socket
import socketserver
import struct
import time
from dataclasses import dataclass

import numpy as np

_HEAP, _IN_HEAP = 2, 3  # kinds of buffer
_HEAP_ADDRESS = 0x400_0000
_HOST_ADDRESSES = 1 << 40
_PAGE = 4096
_CORE_ROWS = 4
_TXN_OPCODE = 3
_PAYLOAD = 8  # after the header and the kernel mask


@dataclass
class Buffer:
    kind: int
    offset: int  # in the device node
    address: int
    host: np.ndarray
    device: np.ndarray


@dataclass(eq=False)
class Context:
    columns: int
    pdi: bytes = b""
    machine: object = None


class Client(socketserver.StreamRequestHandler):
    def handle(self):
        self.npu, self.firmware = self.server.npu, self.server.npu.firmware
        self.buffers, self.contexts, self.commands = {}, {}, {}
        (self.pid,) = struct.unpack_from(
            "i", self.request.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        )
        try:
            while header := self.rfile.read(12):
                number, size, block_size = struct.unpack("<3I", header)
                argument, block = (bytearray(self.rfile.read(n)) for n in (size, block_size))
                error = self.IOCTLS[number](self, argument, block) or 0
                self.wfile.write(struct.pack("<I", error) + argument + block)
        except ConnectionError:
            pass
        finally:
            self.npu.contexts.difference_update(self.contexts.values())

    def wait_for_death(self):
        self.rfile.read()
        raise ConnectionResetError

    def create_buffer(self, argument, _):
        size, kind = struct.unpack_from("<QI", argument, 16)
        span = -(-size // _PAGE) * _PAGE
        if kind == _IN_HEAP:
            offset, self.heap_used = self.heap.offset + self.heap_used, self.heap_used + span
            address = _HEAP_ADDRESS + offset - self.heap.offset
        else:
            offset = self.npu.allocate(span)
            address = _HEAP_ADDRESS if kind == _HEAP else _HOST_ADDRESSES + offset
        host = self.npu.memory[offset : offset + size]
        buffer = Buffer(kind, offset, address, host, np.zeros(size, np.uint8))
        if kind == _HEAP:
            self.heap, self.heap_used = buffer, 0
        self.buffers[handle := next(self.npu.handles)] = buffer
        struct.pack_into("<I", argument, 28, handle)

    def describe_buffer(self, argument, _):
        buffer = self.buffers[struct.unpack_from("<I", argument, 16)[0]]
        offset = 2**64 - 1 if buffer.kind == _IN_HEAP else buffer.offset
        struct.pack_into("<Q", argument, 24, offset)
        struct.pack_into("<Q", argument, 40, buffer.address)

    def sync(self, argument, _):
        handle, from_device, offset, size = struct.unpack("<IIQQ", argument)
        buffer, part = self.buffers[handle], slice(offset, offset + size)
        if from_device:
            buffer.host[part] = buffer.device[part]
        else:
            buffer.device[part] = buffer.host[part]

    def close_buffer(self, argument, _):
        del self.buffers[struct.unpack_from("<I", argument)[0]]

    def query(self, argument, block):
        match struct.unpack_from("<I", argument)[0]:
            case 1:
                struct.pack_into("<4xHH8xH", block, 0, self.npu.model.columns, 6, _CORE_ROWS)
            case 9:
                block[0] = self.npu.power_mode
            case _:
                return errno.EOPNOTSUPP
        return 0

    def create_context(self, argument, _):
        if len(self.npu.contexts) >= self.npu.free_contexts:
            return errno.EINVAL
        context = Context(struct.unpack_from("<I", argument, 36)[0] // _CORE_ROWS)
        self.contexts[handle := next(self.npu.handles)] = context
        self.npu.contexts.add(context)
        self.npu.most_contexts = max(self.npu.most_contexts, len(self.npu.contexts))
        struct.pack_into("<II", argument, 48, handle, handle if self.npu.sync_objects else 0)
        return 0

    def configure_context(self, argument, block):
        context = self.contexts[struct.unpack_from("<I", argument)[0]]
        context.pdi = self.buffers[struct.unpack_from("<I", block, 8)[0]].device.tobytes()

    def destroy_context(self, argument, _):
        self.npu.contexts.remove(self.contexts.pop(struct.unpack_from("<I", argument)[0]))

    def submit(self, argument, _):
        context, command = struct.unpack_from("<I4xQ", argument, 16)
        sequence = next(self.npu.handles)
        self.commands[sequence] = self.contexts[context], self.buffers[command].host
        struct.pack_into("<Q", argument, 48, sequence)

    def wait_on_timeline(self, argument, block):
        (deadline_ns,) = struct.unpack_from("<q", argument, 16)
        return self._wait(struct.unpack("<Q", block)[0], deadline_ns / 1e9 - time.monotonic())

    def wait_for_command(self, argument, _):
        milliseconds, sequence = struct.unpack_from("<IQ", argument, 4)
        return self._wait(sequence, milliseconds / 1000)

    def _wait(self, sequence, seconds):
        """A command runs only once it is waited for, so a forgotten wait gives no output."""
        context, packet = self.commands.pop(sequence)
        opcode, insts_address, words, *addresses = struct.unpack_from("<QQI5Q", packet, _PAYLOAD)
        assert opcode == _TXN_OPCODE
        by_address = {b.address: b.device for b in self.buffers.values() if b.kind != _HEAP}
        insts = by_address[insts_address][: 4 * words].tobytes()
        buffers = [by_address.get(address, np.zeros(0, np.uint8)) for address in addresses]
        state = self.firmware.run(self, context, insts, buffers)
        if state is None:
            time.sleep(max(0, seconds))
            return errno.ETIME
        if state != self.firmware.COMPLETED:
            packet[4:] = 0xFF  # as the driver does, so that the run cannot be started again
        packet[0] = packet[0] & 0xF0 | state
        return 0

    IOCTLS = {  # noqa: RUF012
        0x09: close_buffer,
        0x40: create_context,
        0x41: destroy_context,
        0x42: configure_context,
        0x43: create_buffer,
        0x44: describe_buffer,
        0x45: sync,
        0x46: submit,
        0x47: query,
        0x49: wait_for_command,
        0x4A: lambda *_: errno.EOPNOTSUPP,  # telemetry
        0xC0: lambda *_: 0,  # destroy a sync object
        0xCA: wait_on_timeline,
    }
