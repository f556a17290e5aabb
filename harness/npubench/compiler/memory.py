"""Gives each on-chip buffer its addresses and locks."""

from collections.abc import Mapping
from typing import NamedTuple

from npubench.compiler.errors import IllegalError
from npubench.compiler.program import ROLES, Buffer, Program
from npubench.npu.device import L1_BANK_BYTES, Device, Kind, Tile
from npubench.npu.parameters import RESERVED_BYTES

_ALIGNMENT = 64  # bytes: the widest vector load


class Allocation(NamedTuple):
    """Each part has two locks: `free` counts empty buffers, and `full` counts filled ones."""

    addresses: tuple[int, ...]  # in bytes, one for each of `depth` buffers
    first_lock: int

    def free(self, part: int = 0) -> int:
        return self.first_lock + 2 * part

    def full(self, part: int = 0) -> int:
        return self.free(part) + 1


def buffers_by_tile(program: Program) -> dict[Tile, dict[str, Buffer]]:
    found: dict[Tile, dict[str, Buffer]] = {}
    for connection in program.connections.values():
        for end in map(connection.end, ROLES):
            if (buffer := program.buffers[end.buffer]).kind is not Kind.SHIM:
                for tile in end.tiles:
                    found.setdefault(tile, {})[end.buffer] = buffer
    return found


def allocate(program: Program, device: Device, in_banks: bool = True) -> dict[str, Allocation]:
    """An L1 buffer lies at the same place in every core."""
    allocations: dict[str, Allocation] = {}
    for tile, buffers in buffers_by_tile(program).items():
        if not buffers.keys() <= allocations.keys():
            size = device.l1_bytes if tile.kind is Kind.CORE else device.l2_bytes
            _check_room(tile, buffers, size)
            addresses = _in_banks(buffers, size) if in_banks and tile.kind is Kind.CORE else None
            addresses = addresses or _in_a_row(buffers, top=size)
            lock = 0
            for name, buffer in buffers.items():
                allocations[name] = Allocation(tuple(addresses[name]), lock)
                lock += 2 * buffer.parts
    return allocations


def _bytes(buffer: Buffer) -> int:
    size = buffer.footprint * buffer.element_bytes
    return size + -size % _ALIGNMENT


def _check_room(tile: Tile, buffers: Mapping[str, Buffer], size: int) -> None:
    needed = sum(buffer.depth * _bytes(buffer) for buffer in buffers.values())
    room = size - (RESERVED_BYTES if tile.kind is Kind.CORE else 0)
    if needed > room:
        level = "L1 (beside the stack)" if tile.kind is Kind.CORE else "L2"
        parts = ", ".join(f"{name} {b.depth} x {_bytes(b)}" for name, b in buffers.items())
        raise IllegalError(f"{level} memory holds {room} bytes, and {needed} are needed: {parts}")


def _in_a_row(buffers: Mapping[str, Buffer], top: int) -> dict[str, list[int]]:
    """From the top down, which leaves a core's stack all the room that is left."""
    addresses = {}
    for name, buffer in buffers.items():
        top -= buffer.depth * _bytes(buffer)
        addresses[name] = [top + index * _bytes(buffer) for index in range(buffer.depth)]
    return addresses


def _in_banks(buffers: Mapping[str, Buffer], l1_bytes: int) -> dict[str, list[int]] | None:
    """Keeps operands in banks of their own where that fits: a bank serves one access a cycle."""
    lowest_bank = L1_BANK_BYTES - RESERVED_BYTES  # what cannot go there is placed first
    large = {name: buffer for name, buffer in buffers.items() if _bytes(buffer) > lowest_bank}
    addresses = _in_a_row(large, top=l1_bytes)
    below_large = min((starts[0] for starts in addresses.values()), default=l1_bytes)
    floors = range(0, below_large, L1_BANK_BYTES)
    tops = {floor: min(floor + L1_BANK_BYTES, below_large) for floor in floors}
    tenants: dict[int, set[str]] = {floor: set() for floor in floors}
    small = [(name, buffer) for name, buffer in buffers.items() if name not in large]
    small.sort(key=lambda entry: -_bytes(entry[1]))
    # Every operand gets a bank before any gets a second.
    for index in range(max((buffer.depth for _, buffer in small), default=0)):
        for name, size in ((name, _bytes(b)) for name, b in small if index < b.depth):
            roomy = [floor for floor in floors if tops[floor] - size >= max(floor, RESERVED_BYTES)]
            if not roomy:
                return None
            bank = min(roomy, key=lambda f: (len(tenants[f] - {name}), len(tenants[f]), -f))
            tops[bank] -= size
            tenants[bank].add(name)
            addresses.setdefault(name, []).append(tops[bank])
    return addresses
