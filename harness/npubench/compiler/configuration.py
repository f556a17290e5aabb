"""The static configuration: programs, locks, rings and routes, in the order that mlir-aie uses."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from npubench.compiler.errors import IllegalError
from npubench.compiler.memory import Allocation, allocate, buffers_by_tile
from npubench.compiler.program import ROLES, Compute, Program
from npubench.compiler.rings import DIRECTIONS, Ring, build_rings
from npubench.compiler.routing import Router
from npubench.npu import bd, cdo, channels, core, locks, parameters
from npubench.npu.access import BlockWrite
from npubench.npu.channels import Channel, Direction
from npubench.npu.core import CoreProgram
from npubench.npu.device import RESOURCES, Device, Kind
from npubench.npu.parameters import CoreOperand, CoreParameters

# Gives the machine code for cores with these parameters, or None to leave them without any.
CoreSource = Callable[[CoreParameters], CoreProgram | None]


class Placement(NamedTuple):
    allocations: Mapping[str, Allocation]
    rings: Sequence[Ring]
    code: CoreProgram | None


def place(program: Program, source: CoreSource | None, device: Device) -> Placement:
    """Gives out memory, locks, channels and BDs, and refuses a program that needs too many."""
    for in_banks in (True, False):  # buffers in a row leave the stack more room
        allocations = allocate(program, device, in_banks)
        rings, compute = build_rings(program, allocations), program.compute
        code = source(_placed(compute, allocations)) if compute and source else None
        if not (compute and code):
            return Placement(allocations, rings, None)
        lowest = min(min(allocations[name].addresses) for name in compute.buffers)
        needed, room = code.stack_bytes, lowest - parameters.BLOCK_BYTES
        if needed <= room:
            return Placement(allocations, rings, code)
    raise IllegalError(
        f"the core program needs {needed} bytes of stack, and the buffers leave {room} of L1"
    )


def configure(program: Program, placement: Placement, device: Device) -> list[cdo.Command]:
    allocations, rings, code = placement
    commands: list[cdo.Command] = []
    if program.compute:
        commands += _load_cores(program.compute, allocations, code)
    for tile, buffers in buffers_by_tile(program).items():
        for name, buffer in buffers.items():
            for part in range(buffer.parts):
                commands.append(locks.set_lock(tile, allocations[name].free(part), buffer.depth))
                commands.append(locks.set_lock(tile, allocations[name].full(part), 0))
    for ring in rings:
        for bd_id, fields in enumerate(ring.bds, start=ring.first_bd):
            commands.append(bd.write_bd(device, ring.channel.tile, bd_id, fields))
        commands.append(channels.push(ring.channel, ring.first_bd))
    commands += _routes(program, rings).writes()
    if program.compute:
        commands += (core.set_control(tile, "enable", True) for tile in program.compute.tiles)
    return commands


def _placed(compute: Compute, allocations: Mapping[str, Allocation]) -> CoreParameters:
    """A core does the mirror image of its DMA."""
    a, b, c = (allocations[name] for name in compute.buffers)
    return replace(
        compute.parameters,
        a=CoreOperand(a.full(), a.free(), a.addresses),
        b=CoreOperand(b.full(), b.free(), b.addresses),
        c=CoreOperand(c.free(), c.full(), c.addresses),
    )


def _load_cores(
    compute: Compute, allocations: Mapping[str, Allocation], code: CoreProgram | None
) -> Iterator[cdo.Command]:
    block = parameters.encode(_placed(compute, allocations))
    for tile in compute.tiles:
        dma = [Channel(tile, d, n) for d in Direction for n in range(RESOURCES[Kind.CORE].channels)]
        yield core.set_control(tile, "enable", False)
        yield from (channels.set_reset(channel, True) for channel in dma)
        if code:
            yield BlockWrite(tile.address(core.PROGRAM_OFFSET), code.code)
        yield BlockWrite(tile.address(0), block)
        yield from (channels.set_reset(channel, False) for channel in dma)
    for tile in compute.tiles:
        yield core.set_control(tile, "reset", True)
        yield core.set_control(tile, "reset", False)


def _routes(program: Program, rings: Sequence[Ring]) -> Router:
    ends: dict[tuple[str, Direction], list[Channel]] = {}
    for ring in rings:
        ends.setdefault((ring.connection, ring.channel.direction), []).append(ring.channel)
    router = Router()
    for name, connection in program.connections.items():
        for role in ROLES:
            end, direction = connection.end(role), DIRECTIONS[role]
            if not end.lap:
                ends[name, direction] = [Channel(end.tiles[0], direction, end.channel or 0)]
                router.route_tokens(end.tiles[0])
        router.route(ends[name, Direction.MM2S][0], ends[name, Direction.S2MM])
    return router
