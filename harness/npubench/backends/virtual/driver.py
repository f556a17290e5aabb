"""The amdxdna driver's ioctls. The layouts are those of its header `amdxdna_accel.h`."""

import errno
import struct
from collections.abc import Callable
from io import FileIO
from itertools import count
from typing import NamedTuple

from npubench.backends.virtual.firmware import Context, Firmware
from npubench.backends.virtual.memory import PAGE, Buffer, HostSide, Ranges
from npubench.backends.virtual.scheduler import Command, Scheduler
from npubench.npu.device import DEVICES

_HEAP, _IN_HEAP = 2, 3  # kinds of buffer
_HEAP_ADDRESS = 0x400_0000
_HOST_ADDRESSES = 1 << 40
_NODE_BYTES = 1 << 40
_LARGEST_BUFFER = 16 << 30
_UNMAPPED = 2**64 - 1
_AIE_METADATA, _POWER_MODE = 1, 9  # queries
_SETTINGS = (0x48, 0x4A)  # the power mode, and lists of contexts or errors


class Call(NamedTuple):
    """`block` is what the argument points to. The answer is written into both."""

    argument: bytearray
    block: bytearray
    pid: int

    def fields(self, layout: str) -> tuple[int, ...]:
        return struct.unpack_from(f"<{layout}", self.argument)

    def answer(self, offset: int, layout: str, *values: int) -> None:
        struct.pack_into(f"<{layout}", self.argument, offset, *values)


class Driver:
    """What all programs share."""

    def __init__(self, firmware: Firmware, node: FileIO) -> None:
        self.device, self.journal, self.node = firmware.device, firmware.journal, node
        self.scheduler = Scheduler(firmware)
        self.contexts: set[Context] = set()
        self.most_contexts = self.device.contexts
        self.power_mode = 0
        self.handles = count(1)
        self.node_ranges = Ranges(_NODE_BYTES)
        self._next_address = _HOST_ADDRESSES

    def new_address(self, size: int) -> int:
        """Never used twice, so that the address of a freed buffer leads nowhere."""
        address = self._next_address
        self._next_address += (size // PAGE + 2) * PAGE
        return address


class Client:
    """One opening of the device. A method raises OSError to fail its ioctl."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._scheduler = driver, driver.scheduler
        self._buffers: dict[int, Buffer] = {}
        self._heaps: dict[int, tuple[int, Ranges]] = {}  # its start in the node, and its pages
        self._contexts: dict[int, Context] = {}
        self._commands: dict[int, Command] = {}  # by sequence number
        self._ioctls: dict[int, Callable[[Call], None]] = {
            0x09: lambda call: self._free(*call.fields("I")),
            0x40: self.create_context,
            0x41: lambda call: self._destroy(*call.fields("I")),
            0x42: self.configure_context,
            0x43: self.create_buffer,
            0x44: self.describe_buffer,
            0x45: self.sync,
            0x46: self.submit,
            0x47: self.query,
            0x49: self.wait_for_command,
            0xC0: lambda call: None,  # destroys a sync object
            0xCA: self.wait_on_timeline,
        }

    def ioctl(self, number: int, call: Call) -> int:
        """Gives errno."""
        if number not in self._ioctls:
            if number not in _SETTINGS:
                self._driver.journal.tell(
                    f"the virtual NPU has no ioctl {number:#x}: it has no fences, and cannot "
                    "export or import a buffer"
                )
            return errno.EOPNOTSUPP
        try:
            self._ioctls[number](call)
        except OSError as error:
            return error.errno or errno.EIO
        except MemoryError:
            return errno.ENOMEM
        except (LookupError, ValueError, struct.error):
            return errno.EINVAL
        return 0

    def close(self) -> None:
        for handle in list(self._contexts):
            self._destroy(handle)
        for handle in [*self._buffers, *self._heaps]:
            self._free(handle)

    def create_buffer(self, call: Call) -> None:
        driver, (size, kind) = self._driver, call.fields("16xQI")
        handle = next(driver.handles)
        if size > _LARGEST_BUFFER:
            raise MemoryError
        if call.block:  # the program's own memory
            start, size = struct.unpack("<8xQQ", call.block)
            host = HostSide(FileIO(f"/proc/{call.pid}/mem", "r+"), start)
            self._buffers[handle] = Buffer(host, driver.new_address(size), size, None)
        elif kind == _HEAP:
            start = driver.node_ranges.take(size)
            self._heaps[handle] = start, Ranges(size)
            HostSide(driver.node, start).write(size - 1, b"\0")
        else:
            in_heap = kind == _IN_HEAP
            base, ranges = self._heaps[min(self._heaps)] if in_heap else (0, driver.node_ranges)
            start = ranges.take(size)
            address = _HEAP_ADDRESS + start if in_heap else driver.new_address(size)
            host = HostSide(driver.node, base + start)
            self._buffers[handle] = Buffer(host, address, size, (ranges, start))
            host.write(0, bytes(size))
        call.answer(28, "I", handle)

    def describe_buffer(self, call: Call) -> None:
        (handle,) = call.fields("16xI")
        if handle in self._heaps:
            offset, address = self._heaps[handle][0], _HEAP_ADDRESS
        else:
            buffer = self._buffers[handle]
            is_mapped = buffer.ranges and buffer.ranges[0] is self._driver.node_ranges
            offset, address = buffer.host.start if is_mapped else _UNMAPPED, buffer.address
        call.answer(24, "Q", offset)
        call.answer(40, "Q", address)

    def sync(self, call: Call) -> None:
        handle, from_device, offset, size = call.fields("IIQQ")
        buffer = self._buffers[handle]
        if offset + size > buffer.size:
            raise OSError(errno.EINVAL, "beyond the buffer")
        if from_device:
            self._sync_from_device(buffer, offset, size)
        else:
            self._sync_to_device(buffer, offset, size)

    def _sync_to_device(self, buffer: Buffer, offset: int, size: int) -> None:
        if buffer.has_unsynced_output(offset, size):
            self._driver.journal.tell(
                f"warning: {buffer.output_of}, and a sync to the device puts stale data over that: "
                "to get the result, first call sync(XCL_BO_SYNC_BO_FROM_DEVICE)",
                once_for="overwritten output",
            )
        buffer.sync_to_device(offset, size)

    def _sync_from_device(self, buffer: Buffer, offset: int, size: int) -> None:
        if any(command.will_write(buffer, offset, size) for command in self._scheduler.pending):
            self._driver.journal.tell(
                "warning: a buffer is synced from the device while a launch that writes it is "
                "unfinished, which may give stale data: wait for the run first"
            )
        elif not buffer.output_of and buffer.has_unsynced_input(offset, size):
            self._driver.journal.tell(
                "warning: a sync from the device puts stale data over what the program wrote: "
                "to send an input, call sync(XCL_BO_SYNC_BO_TO_DEVICE)"
            )
        buffer.sync_from_device(offset, size)

    def query(self, call: Call) -> None:
        device, (what,) = self._driver.device, call.fields("I")
        if what == _AIE_METADATA:
            columns = device.first_column + device.columns
            struct.pack_into("<4xHH8xH", call.block, 0, columns, device.rows, device.core_rows)
        elif what == _POWER_MODE:
            call.block[0] = self._driver.power_mode
        else:
            raise OSError(errno.EOPNOTSUPP, "no such query")

    def create_context(self, call: Call) -> None:
        driver, device = self._driver, self._driver.device
        columns = call.fields("36xI")[0] // device.core_rows
        if columns > device.first_column + device.columns:
            wider = (each.name for each in DEVICES.values() if each.columns >= columns)
            driver.journal.tell(
                f"the design wants {columns} columns, and the virtual NPU is an {device.name}"
                + "".join(f": give `npubench emulate` the flag --device {name}" for name in wider)
            )
            raise OSError(errno.EINVAL, "too wide")
        if len(driver.contexts) >= driver.most_contexts:
            driver.journal.tell(f"an {device.name} has only {driver.most_contexts} contexts")
            raise OSError(errno.EINVAL, "no free context")
        handle = next(driver.handles)
        context = self._contexts[handle] = Context(min(columns, device.columns))
        driver.contexts.add(context)
        call.answer(48, "II", handle, handle)  # the second is its sync object

    def configure_context(self, call: Call) -> None:
        if not call.block:
            raise OSError(errno.EOPNOTSUPP, "no debug buffers")
        (kernels,) = struct.unpack_from("<H", call.block)
        handles = struct.unpack_from("<8x" + "I4x" * kernels, call.block)
        pdis = [self._buffers[handle].device.tobytes() for handle in handles]
        self._contexts[call.fields("I")[0]].pdis = pdis

    def submit(self, call: Call) -> None:
        context, packet = call.fields("16xI4xQ")
        command = Command(self._contexts[context], self._buffers[packet], self._buffers)
        sequence = next(self._driver.handles)
        self._commands = {n: each for n, each in self._commands.items() if not each.is_done}
        self._commands[sequence] = command
        self._scheduler.submit(command)
        call.answer(48, "Q", sequence)

    def wait_on_timeline(self, call: Call) -> None:
        self._wait(int.from_bytes(call.block, "little"))

    def wait_for_command(self, call: Call) -> None:
        self._wait(*call.fields("8xQ"))

    def _wait(self, sequence: int) -> None:
        if command := self._commands.get(sequence):
            self._scheduler.wait(command)

    def _destroy(self, handle: int) -> None:
        context = self._contexts.pop(handle)
        self._scheduler.abort(context)
        self._driver.contexts.remove(context)
        context.machine = None

    def _free(self, handle: int) -> None:
        if handle in self._heaps:
            self._driver.node_ranges.give_back(self._heaps.pop(handle)[0])
            return
        buffer = self._buffers.pop(handle)
        if buffer.has_unsynced_output(0, buffer.size):
            self._driver.journal.tell(
                f"warning: {buffer.output_of}, and the program saw only stale data there: "
                "call sync(XCL_BO_SYNC_BO_FROM_DEVICE) before reading it",
                once_for="unsynced output",
            )
        if buffer.ranges:
            ranges, start = buffer.ranges
            ranges.give_back(start)
