"""Turns each circular end into a ring of BDs, and gives it a channel and BD numbers."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from npubench.compiler.descriptors import addressing_fields, descriptors_for
from npubench.compiler.errors import IllegalError, VerificationError
from npubench.compiler.memory import Allocation
from npubench.compiler.padding import padding_fields
from npubench.compiler.pattern import Pattern, separate
from npubench.compiler.program import ROLES, Buffer, End, EndRole, Program
from npubench.npu.bd import OWN_WINDOW, Bd
from npubench.npu.channels import Channel, Direction
from npubench.npu.device import RESOURCES, WORD, Kind, Tile

DIRECTIONS: dict[EndRole, Direction] = {"source": Direction.MM2S, "target": Direction.S2MM}


class Ring(NamedTuple):
    connection: str
    channel: Channel
    first_bd: int
    bds: tuple[Bd, ...]


class _Request(NamedTuple):
    connection: str
    direction: Direction
    channel: int | None
    bds: tuple[Bd, ...]


def build_rings(program: Program, allocations: Mapping[str, Allocation]) -> list[Ring]:
    requests: dict[Tile, list[_Request]] = {}
    for name, connection in program.connections.items():
        for role in ROLES:
            end = connection.end(role)
            if end.lap:
                buffer, allocation = program.buffers[end.buffer], allocations[end.buffer]
                bds = _ring_bds(end._replace(tiles=()), role, buffer, allocation)
                for tile in end.tiles:
                    request = _Request(name, DIRECTIONS[role], end.channel, bds)
                    requests.setdefault(tile, []).append(request)
    return [ring for tile, wanted in requests.items() for ring in _numbered(tile, wanted)]


@lru_cache(maxsize=256)
def _ring_bds(end: End, role: EndRole, buffer: Buffer, allocation: Allocation) -> tuple[Bd, ...]:
    """For each buffer and part, the first BD acquires a lock and the last releases the other."""
    kind, size = buffer.kind, buffer.element_bytes
    window = OWN_WINDOW[kind] * RESOURCES[kind].memory_bytes
    lock_window = OWN_WINDOW[kind] * RESOURCES[kind].locks
    bds: list[Bd] = []
    for address, (part, lap) in product(allocation.addresses, _laps_by_part(end, buffer)):
        descriptors = [d for pattern in lap for d in descriptors_for(pattern, size, kind)]
        fields = [addressing_fields(d.dims, d.iteration, kind) for d in descriptors]
        if end.zeros:
            fields = [padding_fields(end.zeros, size)]
        chain = [
            each._replace(address=(window + address) // WORD + d.base, use_next=1)
            for each, d in zip(fields, descriptors, strict=True)
        ]
        locks = lock_window + allocation.free(part), lock_window + allocation.full(part)
        acquire, release = locks if role == "target" else locks[::-1]
        chain[0] = chain[0]._replace(acquire_enable=1, acquire_id=acquire, acquire_value=-1)
        chain[-1] = chain[-1]._replace(release_id=release, release_value=1)
        bds += chain
    return tuple(bds)


def _laps_by_part(end: End, buffer: Buffer) -> list[tuple[int, tuple[Pattern, ...]]]:
    if end.part is not None or buffer.parts == 1:
        return [(end.part or 0, end.lap)]
    (lap,) = end.lap
    span = buffer.footprint // buffer.parts
    outer, inner = separate(lap.dims, lap.length // buffer.parts) or ((), ())
    if outer != ((buffer.parts, span),):
        raise VerificationError(f"{lap} does not take the parts of {end.buffer} in order")
    return [(part, (Pattern(lap.base + part * span, inner),)) for part in range(buffer.parts)]


def _numbered(tile: Tile, requests: Sequence[_Request]) -> Iterator[Ring]:
    if tile.kind is Kind.MEM:
        numbers = memory_tile_channels(tuple((r.direction, len(r.bds)) for r in requests))
    else:
        fitting = sum(len(r.bds) for r in requests) <= RESOURCES[tile.kind].bds
        numbers = tuple(r.channel or 0 for r in requests) if fitting else None
    if numbers is None:
        rule = (
            "half for even channels, half for odd" if tile.kind is Kind.MEM else "for all channels"
        )
        needs = ", ".join(f"{r.connection} {len(r.bds)}" for r in requests)
        raise IllegalError(
            f"{tile} has {RESOURCES[tile.kind].bds} BDs ({rule}), and its rings need: {needs}"
        )
    next_free: dict[range, int] = {}
    for request, number in zip(requests, numbers, strict=True):
        channel = Channel(tile, request.direction, number)
        first = next_free.get(channel.bds, channel.bds.start)
        next_free[channel.bds] = first + len(request.bds)
        yield Ring(request.connection, channel, first, _linked(request.bds, first))


@lru_cache(maxsize=256)
def _linked(bds: tuple[Bd, ...], first: int) -> tuple[Bd, ...]:
    return tuple(bd._replace(next_bd=first + (i + 1) % len(bds)) for i, bd in enumerate(bds))


@lru_cache(maxsize=256)
def memory_tile_channels(rings: tuple[tuple[Direction, int], ...]) -> tuple[int, ...] | None:
    """Even and odd channels draw on separate halves of the BDs, so the parities are searched."""
    channels, bds, *_ = RESOURCES[Kind.MEM]
    for parities in product((0, 1), repeat=len(rings)):
        used = [0, 0]
        next_number = [[0, 1], [0, 1]]
        numbers = []
        for (direction, count), parity in zip(rings, parities, strict=True):
            used[parity] += count
            numbers.append(next_number[direction][parity])
            next_number[direction][parity] += 2
        if max(used) <= bds // 2 and max(numbers) < channels:
            return tuple(numbers)
    return None
