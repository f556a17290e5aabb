"""Buffer descriptors (BDs)."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from npubench.npu.access import BlockWrite
from npubench.npu.device import L1_BYTES, L2_BYTES, RESOURCES, WORD, Device, Kind, Tile
from npubench.npu.errors import FieldError
from npubench.npu.fields import Field, Register, check_index

BASE = {Kind.SHIM: 0x1D000, Kind.MEM: 0xA0000, Kind.CORE: 0x1D000}
PITCH = 0x20
ADDRESS_WORD = 1  # the word of a shim BD that an address patch names
DIMENSIONS = {Kind.SHIM: 3, Kind.MEM: 4, Kind.CORE: 3}

# A memory tile's BDs see three windows: the west neighbour, the tile itself, the east neighbour.
MEM_WINDOWS = 3
OWN_WINDOW = {Kind.SHIM: 0, Kind.MEM: 1, Kind.CORE: 0}
NEIGHBOUR_CHANNELS = 4  # higher channels reach their own tile only

_ADDRESS_SPACE = {Kind.SHIM: 1 << 48, Kind.MEM: MEM_WINDOWS * L2_BYTES, Kind.CORE: L1_BYTES}


class Bd(NamedTuple):
    """True values, in words. Dimension 0 counts fastest, and a wrap of 0 never wraps."""

    length: int = 0
    address: int = 0
    address_high: int = 0  # bits 47 to 32 of a shim's byte address
    d0_step: int = 1
    d0_wrap: int = 0
    d1_step: int = 1
    d1_wrap: int = 0
    d2_step: int = 1
    d2_wrap: int = 0
    d3_step: int = 1
    iteration_step: int = 1
    iteration_wrap: int = 1
    iteration_current: int = 0
    valid: int = 0
    use_next: int = 0
    next_bd: int = 0
    acquire_enable: int = 0
    acquire_id: int = 0
    acquire_value: int = 0
    release_id: int = 0
    release_value: int = 0
    packet_enable: int = 0
    packet_id: int = 0
    packet_type: int = 0
    out_of_order_id: int = 0
    suppress_tlast: int = 0
    compression: int = 0
    d0_pad_before: int = 0
    d0_pad_after: int = 0
    d1_pad_before: int = 0
    d1_pad_after: int = 0
    d2_pad_before: int = 0
    d2_pad_after: int = 0
    burst: int = 0
    cache: int = 0
    qos: int = 0
    smid: int = 0
    secure: int = 0

    @property
    def byte_address(self) -> int:
        return (self.address_high << 32) + self.address * WORD

    @property
    def steps(self) -> tuple[int, int, int, int]:
        return self.d0_step, self.d1_step, self.d2_step, self.d3_step

    @property
    def wraps(self) -> tuple[int, int, int]:
        return self.d0_wrap, self.d1_wrap, self.d2_wrap

    @property
    def padding(self) -> tuple[tuple[int, int], ...]:
        return (
            (self.d0_pad_before, self.d0_pad_after),
            (self.d1_pad_before, self.d1_pad_after),
            (self.d2_pad_before, self.d2_pad_after),
        )

    def changed_fields(self) -> list[tuple[str, int]]:
        """The fields that differ from those of an all-zero BD."""
        fields = zip(self._fields, self, _BLANK, strict=True)
        return [(name, value) for name, value, blank in fields if value != blank]


_BLANK = Bd()


def _iteration(word: int, step_bits: int) -> dict[str, Field]:
    return {
        "iteration_step": Field(step_bits - 1, 0, word, bias=1),
        "iteration_wrap": Field(step_bits + 5, step_bits, word, bias=1),
        "iteration_current": Field(step_bits + 11, step_bits + 6, word),
    }


def _packet(word: int) -> dict[str, Field]:
    return {
        "packet_enable": Field(30, 30, word),
        "out_of_order_id": Field(29, 24, word),
        "packet_id": Field(23, 19, word),
        "packet_type": Field(18, 16, word),
    }


def _chain_and_locks(word: int) -> dict[str, Field]:
    return {
        "suppress_tlast": Field(31, 31, word),
        "next_bd": Field(30, 27, word),
        "use_next": Field(26, 26, word),
        "valid": Field(25, 25, word),
        "release_value": Field(24, 18, word, signed=True),
        "release_id": Field(16, 13, word),
        "acquire_enable": Field(12, 12, word),
        "acquire_value": Field(11, 5, word, signed=True),
        "acquire_id": Field(3, 0, word),
    }


LAYOUTS = {
    Kind.SHIM: Register(
        length=Field(31, 0, 0),
        address=Field(31, 2, ADDRESS_WORD),
        address_high=Field(15, 0, 2),
        **_packet(2),
        secure=Field(30, 30, 3),
        d0_wrap=Field(29, 20, 3),
        d0_step=Field(19, 0, 3, bias=1),
        burst=Field(31, 30, 4),
        d1_wrap=Field(29, 20, 4),
        d1_step=Field(19, 0, 4, bias=1),
        smid=Field(31, 28, 5),
        cache=Field(27, 24, 5),
        qos=Field(23, 20, 5),
        d2_step=Field(19, 0, 5, bias=1),
        **_iteration(6, step_bits=20),
        **_chain_and_locks(7),
    ),
    Kind.MEM: Register(
        packet_enable=Field(31, 31, 0),
        packet_type=Field(30, 28, 0),
        packet_id=Field(27, 23, 0),
        out_of_order_id=Field(22, 17, 0),
        length=Field(16, 0, 0),
        d0_pad_before=Field(31, 26, 1),
        next_bd=Field(25, 20, 1),
        use_next=Field(19, 19, 1),
        address=Field(18, 0, 1),
        suppress_tlast=Field(31, 31, 2),
        d0_wrap=Field(26, 17, 2),
        d0_step=Field(16, 0, 2, bias=1),
        d1_pad_before=Field(31, 27, 3),
        d1_wrap=Field(26, 17, 3),
        d1_step=Field(16, 0, 3, bias=1),
        compression=Field(31, 31, 4),
        d2_pad_before=Field(30, 27, 4),
        d2_wrap=Field(26, 17, 4),
        d2_step=Field(16, 0, 4, bias=1),
        d2_pad_after=Field(31, 28, 5),
        d1_pad_after=Field(27, 23, 5),
        d0_pad_after=Field(22, 17, 5),
        d3_step=Field(16, 0, 5, bias=1),
        **_iteration(6, step_bits=17),
        valid=Field(31, 31, 7),
        release_value=Field(30, 24, 7, signed=True),
        release_id=Field(23, 16, 7),
        acquire_enable=Field(15, 15, 7),
        acquire_value=Field(14, 8, 7, signed=True),
        acquire_id=Field(7, 0, 7),
    ),
    Kind.CORE: Register(
        address=Field(27, 14, 0),
        length=Field(13, 0, 0),
        compression=Field(31, 31, 1),
        **_packet(1),
        d1_step=Field(25, 13, 2, bias=1),
        d0_step=Field(12, 0, 2, bias=1),
        d1_wrap=Field(28, 21, 3),
        d0_wrap=Field(20, 13, 3),
        d2_step=Field(12, 0, 3, bias=1),
        **_iteration(4, step_bits=13),
        **_chain_and_locks(5),
    ),
}


def bd_address(tile: Tile, bd_id: int) -> int:
    check_index(f"{tile} BD", bd_id, RESOURCES[tile.kind].bds)
    return tile.address(BASE[tile.kind] + PITCH * bd_id)


def write_bd(device: Device, tile: Tile, bd_id: int, bd: Bd) -> BlockWrite:
    check_burst(device, bd)
    return BlockWrite(bd_address(tile, bd_id), encode(tile.kind, bd))


def check_burst(device: Device, bd: Bd) -> None:
    if bd.burst >= len(device.burst_bytes):
        raise FieldError(f"{device.name} has no burst longer than {device.burst_bytes[-1]} bytes")


@lru_cache(maxsize=4096)
def encode(kind: Kind, bd: Bd) -> tuple[int, ...]:
    """Refuses whatever the hardware cannot hold; nothing is truncated."""
    layout = LAYOUTS[kind]
    fields = bd.changed_fields()
    for name, _ in fields:
        if name not in layout.fields:
            raise FieldError(f"a {kind} BD has no {name} field")
    words = layout.encode_words(fields)
    check_index("next BD", bd.next_bd, RESOURCES[kind].bds)
    visible_locks = RESOURCES[kind].locks * (MEM_WINDOWS if kind is Kind.MEM else 1)
    check_index("lock", max(bd.acquire_id, bd.release_id), visible_locks)
    if bd.byte_address + bd.length * WORD > _ADDRESS_SPACE[kind]:
        raise FieldError(f"the transfer ends beyond address {_ADDRESS_SPACE[kind]:#x}")
    check_padding(bd)
    return words


def check_padding(bd: Bd) -> None:
    for d, wrap in enumerate(bd.wraps):
        if not wrap and (bd.padding[d][1] or any(map(any, bd.padding[d + 1 :]))):
            raise FieldError(f"dimension {d} never wraps, so no padding can follow it")


@lru_cache(maxsize=4096)
def decode(kind: Kind, words: Sequence[int]) -> Bd:
    return Bd(**LAYOUTS[kind].decode_words(words))
