"""Buffers. Each has a host side, which the program maps, and a device side.

Only a sync copies between them, so a forgotten one gives stale data.
"""

import errno
import os
from bisect import bisect
from collections.abc import Iterable
from io import FileIO
from typing import NamedTuple

import numpy as np

PAGE = 4096
_CHUNK = 1 << 26  # one read or write moves less than 2 GiB


class Ranges:
    """Hands out whole pages, the lowest first."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._taken: list[tuple[int, int]] = []

    def take(self, size: int) -> int:
        start, size = 0, max(PAGE, -(-size // PAGE) * PAGE)
        for taken_start, taken_end in self._taken:
            if start + size <= taken_start:
                break
            start = taken_end
        if start + size > self._size:
            raise OSError(errno.ENOMEM, "no room")
        self._taken.insert(bisect(self._taken, (start,)), (start, start + size))
        return start

    def give_back(self, start: int) -> None:
        del self._taken[bisect(self._taken, (start,))]


class HostSide(NamedTuple):
    """A stretch of the device node, or of a process's own memory."""

    file: FileIO
    start: int

    def read(self, offset: int, size: int) -> bytes:
        at, number = self.start + offset, self.file.fileno()
        chunks = range(0, size, _CHUNK)
        return b"".join(os.pread(number, min(_CHUNK, size - done), at + done) for done in chunks)

    def write(self, offset: int, data: bytes | memoryview) -> None:
        done = 0
        while done < len(data):
            at = self.start + offset + done
            done += os.pwrite(self.file.fileno(), data[done : done + _CHUNK], at)


class Buffer:
    """`ranges` is where its host side was taken from, and at which start."""

    def __init__(
        self, host: HostSide, address: int, size: int, ranges: tuple[Ranges, int] | None
    ) -> None:
        self.host, self.address, self.size, self.ranges = host, address, size, ranges
        self.device = np.zeros(size, np.uint8)
        self.output_of = ""  # the launch and argument that wrote it, until another reads it
        self._synced = np.zeros(size, np.uint8)  # the host side, as the syncs have seen it

    def sync_to_device(self, offset: int, size: int) -> None:
        part = slice(offset, offset + size)
        self.device[part] = self._synced[part] = np.frombuffer(self.host.read(offset, size), "u1")

    def sync_from_device(self, offset: int, size: int) -> None:
        part = slice(offset, offset + size)
        self._synced[part] = self.device[part]
        self.host.write(offset, self.device[part].data)

    def has_unsynced_input(self, offset: int, size: int) -> bool:
        synced = self._synced[offset : offset + size]
        return self.host.read(offset, synced.size) != synced.tobytes()

    def has_unsynced_output(self, offset: int, size: int) -> bool:
        part = slice(offset, offset + size)
        return bool(self.output_of) and not np.array_equal(self.device[part], self._synced[part])


class Place(NamedTuple):
    """Where an address points. That of a sub-buffer lies inside its parent."""

    buffer: Buffer
    offset: int


def place_of(address: int, buffers: Iterable[Buffer]) -> Place | None:
    inside = (each for each in buffers if 0 <= address - each.address < each.size)
    return next((Place(buffer, address - buffer.address) for buffer in inside), None)
