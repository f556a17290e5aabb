"""A core's control register and program memory."""

from typing import NamedTuple

from npubench.npu.access import MaskWrite
from npubench.npu.device import Tile
from npubench.npu.fields import Field, Register

PROGRAM_OFFSET = 0x20000
PROGRAM_BYTES = 16 << 10

CONTROL_OFFSET = 0x32000
CONTROL = Register(reset=Field(1, 1), enable=Field(0, 0))
CONTROL_AT_POWER_UP = CONTROL.encode(reset=1)  # enabling does not clear the reset

# A core's cascade comes from the north and goes to the south, unless these bits are set.
CASCADE_OFFSET = 0x36060
CASCADE = Register(to_east=Field(1, 1), from_west=Field(0, 0))


class CoreProgram(NamedTuple):
    """Machine code for program memory. It keeps all its data on the stack."""

    code: tuple[int, ...]
    stack_bytes: int


def set_control(tile: Tile, name: str, asserted: bool) -> MaskWrite:
    """Sets or clears `reset` or `enable`."""
    mask = CONTROL[name].mask
    return MaskWrite(tile.address(CONTROL_OFFSET), mask * asserted, mask)
