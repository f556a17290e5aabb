"""What AIE2's conversions have in common, whether or not they go through memory.

In a type, `s` is signed and `d` takes its sign from a control register.
"""

from collections.abc import Iterator

from npubench.npu.isa.aie2.registers import BM, CM
from npubench.npu.isa.common import S
from npubench.npu.isa.notation import Operands
from npubench.npu.isa.operands import Operand, Registers, read, write

# The bits of an accumulator's lane and of a vector's, and the accumulator that fills 256 bits.
_WIDTHS = [(32, 16, BM), (32, 8, CM), (64, 32, BM), (64, 16, CM)]

TO_BF16: Operands = {
    "rounding": read("crRnd"),
    "flags": write("srF2FFlags"),
    "flag_mask": read("crF2FMask"),
}


def signs(register: str, stage: int = 1) -> Iterator[tuple[int, str, dict[str, Operand]]]:
    """The bit, the letter and the implicit operand."""
    yield 0, "d", {"sign": read(register, stage)}
    yield 1, "s", {}


def widths() -> Iterator[tuple[int, int, int, Registers]]:
    """The bit for 64-bit lanes, then the entry of `_WIDTHS`."""
    for wide, narrow, accumulator in _WIDTHS:
        yield wide // 64, wide, narrow, accumulator


def narrowing() -> dict[str, Operand]:
    return {
        "shift": read(S),
        "rounding": read("crRnd"),
        "saturation": read("crSat"),
        "flags": write("srSRS_of", 3),
    }


def widening(shift_stage: int, stage: int) -> dict[str, Operand]:
    return {
        "shift": read(S, shift_stage),
        "saturation": read("crSat", stage),
        "flags": write("srUPS_of", stage),
    }
