"""The virtual NPU: sysfs entries, a device node and a driver's socket, in one private folder."""

import os
import shutil
import socket
import struct
import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from io import FileIO
from pathlib import Path
from threading import Thread
from typing import Self

from npubench.backends.virtual.driver import Call, Client, Driver
from npubench.backends.virtual.firmware import Firmware
from npubench.backends.virtual.preload import check_folder, library
from npubench.backends.xrt.identity import VIRTUAL_ADDRESS

_HEADER = struct.Struct("<3I")  # the ioctl's number, and the sizes of its argument and block
_CREDENTIALS = struct.Struct("i8x")
_LAST_WORDS_S = 1


class VirtualNpu:
    """While it is entered, a process with `environment()` has this NPU and no other."""

    address = VIRTUAL_ADDRESS
    client_type = Client

    def __init__(self, firmware: Firmware) -> None:
        self.firmware = firmware
        self._clients: dict[bytes, Client] = {}
        self._connections: Counter[bytes] = Counter()  # by client; a forked child adds one
        self._open: dict[socket.socket, Thread] = {}

    def __enter__(self) -> Self:
        preload = library()
        with ExitStack() as stack:
            # Only its owner can enter such a folder, and so reach the socket or the buffers.
            self.root = Path(tempfile.mkdtemp(prefix="npubench-")).resolve()
            stack.callback(shutil.rmtree, self.root, ignore_errors=True)
            check_folder(self.root)
            (self.root / "preload.so").write_bytes(preload)
            self._make_sysfs()
            (self.root / "dev/accel").mkdir(parents=True)
            node = stack.enter_context(FileIO(self.root / "dev/accel/accel0", "w+"))
            self.driver = Driver(self.firmware, node)
            stack.callback(self._hang_up)
            listener = stack.enter_context(self._listen())
            accepting = Thread(target=self._accept, args=(listener,), daemon=True)
            accepting.start()
            stack.callback(accepting.join)
            stack.callback(listener.shutdown, socket.SHUT_RDWR)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def environment(self) -> dict[str, str]:
        """What to add to a process's own."""
        libraries = filter(None, (os.environ.get("LD_PRELOAD"), str(self.root / "preload.so")))
        return {
            "LD_PRELOAD": ":".join(libraries),
            "NPUBENCH_VIRTUAL_NPU": str(self.root),
            # A program built with AddressSanitizer would refuse to start after a preloaded library.
            "ASAN_OPTIONS": f"verify_asan_link_order=0:{os.environ.get('ASAN_OPTIONS', '')}",
        }

    def interrupt(self) -> None:
        """Aborts every command, so that no program is kept from its signal by a long wait."""
        with self.driver.scheduler.turn:
            self.driver.scheduler.abort()

    def attributes(self) -> dict[str, str]:
        device = self.firmware.device
        return {
            "device_type": "0",
            "vbnv": f"RyzenAI-{device.name}",
            "vendor": "0x1022",
            "device": f"0x{device.pci_id}",
            "revision": f"0x{device.pci_revision}",
        }

    def _make_sysfs(self) -> None:
        device = self.root / "sys/devices/virtual-npu" / self.address
        (device / "accel/accel0").mkdir(parents=True)
        for name, value in self.attributes().items():
            (device / name).write_text(f"{value}\n")
        links = (f"bus/pci/{kind}/{self.address}" for kind in ("devices", "drivers/amdxdna"))
        for link in (self.root / "sys" / name for name in (*links, "class/accel/accel0/device")):
            link.parent.mkdir(parents=True)
            link.symlink_to(device)

    def _listen(self) -> socket.socket:
        """By way of a descriptor, since the folder's name may be too long for an address."""
        listener, folder = socket.socket(socket.AF_UNIX), os.open(self.root, os.O_PATH)
        try:
            listener.bind(f"/proc/self/fd/{folder}/driver")
        finally:
            os.close(folder)
        listener.listen()
        return listener

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):  # it is shut down
            while True:
                connection, _ = listener.accept()
                self.firmware.journal.was_opened = True
                thread = Thread(target=self._serve, args=(connection,), daemon=True)
                self._open[connection] = thread
                thread.start()

    def _hang_up(self) -> None:
        """Each client is closed, and so has its say, before the summary."""
        self.driver.scheduler.close()
        for connection, thread in list(self._open.items()):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            thread.join(_LAST_WORDS_S)

    def _serve(self, connection: socket.socket) -> None:
        turn = self.driver.scheduler.turn
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        (pid,) = _CREDENTIALS.unpack(peer)
        with connection, connection.makefile("rb") as incoming:
            name = incoming.read(8)
            with turn:
                client = self._clients.setdefault(name, self.client_type(self.driver))
                self._connections[name] += 1
            with suppress(ConnectionError, struct.error):  # the process has ended
                while True:
                    number, size, block_size = _HEADER.unpack(incoming.read(_HEADER.size))
                    argument, block = (bytearray(incoming.read(n)) for n in (size, block_size))
                    with turn:
                        error = client.ioctl(number, Call(argument, block, pid))
                    connection.sendall(struct.pack("<I", error) + argument + block)
        with turn:
            self._connections[name] -= 1
            if not self._connections[name]:
                self._clients.pop(name).close()
        del self._open[connection]
