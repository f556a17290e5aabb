"""Checks a BD as a channel would run it, and restates it for the engine."""

from functools import lru_cache
from typing import NamedTuple

from npubench.npu import bd, switch
from npubench.npu.bd import Bd
from npubench.npu.channels import Channel, Direction
from npubench.npu.device import RESOURCES, WORD, Device, Kind, Tile
from npubench.npu.errors import FieldError
from npubench.npu.extents import NEVER, spans
from npubench.simulator.engine.state import (
    NONE,
    PORT_WORDS,
    channel_id,
    lock_id,
    memory_start,
    port_locks,
    port_start,
)
from npubench.simulator.errors import SimulationError, UnmodelledError


class DescriptorRow(NamedTuple):
    """The leading fields of the engine's record."""

    channel: int
    bd: int
    in_host: bool
    address: int
    length: int
    wrap0: int
    wrap1: int
    wrap2: int
    step0: int
    step1: int
    step2: int
    step3: int
    iteration_step: int
    iteration_wrap: int
    iteration: int
    following: int
    acquire: int
    acquire_value: int
    release: int
    release_value: int
    run: int
    pitch: int
    padded: bool
    before0: int
    before1: int
    before2: int
    span0: int
    span1: int
    span2: int
    header: int
    ends_packet: bool
    pad_value: int = 0


@lru_cache(maxsize=4096)
def restate(device: Device, channel: Channel, bd_id: int, fields: Bd) -> DescriptorRow:
    """Its address is still the BD's own, and it is chained to nothing yet."""
    where = f"{channel}, BD {bd_id}"
    if not fields.valid:
        raise SimulationError(f"{where}: the BD is not valid")
    try:
        bd.check_burst(device, fields)
        bd.check_padding(fields)
    except FieldError as error:
        raise SimulationError(f"{where}: {error}") from None
    if fields.iteration_current >= fields.iteration_wrap:
        raise SimulationError(f"{where}: the current iteration is beyond the iteration count")
    padded = any(map(any, fields.padding))
    if padded and channel.direction is Direction.S2MM:
        raise SimulationError(f"{where}: it asks for padding, which only MM2S can add")
    if fields.compression:
        raise UnmodelledError(f"{where}: compression is not modelled")
    wraps = tuple(wrap or NEVER for wrap in fields.wraps)
    acquire = _lock(device, channel, fields.acquire_id, where) if fields.acquire_enable else NONE
    release = _lock(device, channel, fields.release_id, where) if fields.release_value else NONE
    run, pitch = _run_and_pitch(fields)
    return DescriptorRow(
        channel_id(channel),
        bd_id,
        channel.tile.kind is Kind.SHIM,
        fields.address,
        fields.length,
        *(wraps[0], wraps[1], wraps[2]),
        *fields.steps,
        fields.iteration_step,
        fields.iteration_wrap,
        fields.iteration_current,
        NONE,
        acquire,
        fields.acquire_value,
        release,
        fields.release_value,
        run,
        pitch,
        padded,
        *(fields.d0_pad_before, fields.d1_pad_before, fields.d2_pad_before),
        *spans(fields),
        _header(device, channel, fields, where),
        not fields.suppress_tlast,
    )


def port_ring(device: Device, port: Channel, index: int) -> DescriptorRow:
    """A core's end of a stream, as a ring that moves one word at a time through the FIFO."""
    word = Bd(length=1, valid=1, iteration_wrap=PORT_WORDS, suppress_tlast=1)
    taken, given = port_locks(port)[:: 1 if port.direction is Direction.S2MM else -1]
    return restate(device, port, NONE, word)._replace(
        address=port_start(port),
        following=index,
        acquire=taken,
        acquire_value=-1,
        release=given,
        release_value=1,
    )


def _header(device: Device, channel: Channel, fields: Bd, where: str) -> int:
    if not fields.packet_enable or channel.direction is Direction.S2MM:
        return NONE
    if not fields.length:
        raise SimulationError(f"{where}: what a packet of length 0 sends is undefined")
    return switch.packet_header(device.absolute(channel.tile), fields.packet_id, fields.packet_type)


def on_chip_address(device: Device, channel: Channel, bd_id: int, fields: Bd, words: int) -> int:
    """Where in the engine's memory a BD that spans so many words starts."""
    where = f"{channel}, BD {bd_id}"
    size = RESOURCES[channel.tile.kind].memory_bytes // WORD
    window, offset = divmod(fields.address, size)
    tile = _through_window(device, channel, window, f"{where}: address {fields.address * WORD:#x}")
    last = (fields.address + words) * WORD - 1
    _through_window(device, channel, last // WORD // size, f"{where}: address {last:#x}")
    # A memory that is smaller than its window leaves a gap before the next tile's.
    if memory_words(device, tile) < min(size, offset + words):
        raise SimulationError(f"{where}: address {last:#x} is out of range")
    return memory_start(tile) + offset


def memory_words(device: Device, tile: Tile) -> int:
    return (device.l2_bytes if tile.kind is Kind.MEM else device.l1_bytes) // WORD


def _lock(device: Device, channel: Channel, lock: int, where: str) -> int:
    window, number = divmod(lock, RESOURCES[channel.tile.kind].locks)
    return lock_id(_through_window(device, channel, window, f"{where}: lock {lock}"), number)


def _through_window(device: Device, channel: Channel, window: int, what: str) -> Tile:
    tile = channel.tile
    shift = window - bd.OWN_WINDOW[tile.kind]
    sees_neighbours = tile.kind is Kind.MEM and channel.number < bd.NEIGHBOUR_CHANNELS
    if abs(shift) > sees_neighbours or not 0 <= tile.col + shift < device.columns:
        raise SimulationError(f"{what} is out of range")
    return Tile(tile.col + shift, tile.row)


def _run_and_pitch(fields: Bd) -> tuple[int, int]:
    """The words that it visits side by side, and the step that ends such a run."""
    run = 1
    for wrap, step in zip((*fields.wraps, 0), fields.steps, strict=True):
        if wrap != 1 and step != run:
            return run, step
        run *= wrap or NEVER
        if run >= fields.length:
            break
    return max(fields.length, 1), 0
