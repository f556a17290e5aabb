"""The operands of AIE2P's conversions, whether or not they go through memory.

A control register, `size`, chooses between the two widths of lane that each form can work on.
"""

from npubench.npu.isa.aie2p.registers import PACK_SIGN, SRS_SIGN, UNPACK_SIGN, UPS_SIGN
from npubench.npu.isa.common import S
from npubench.npu.isa.operands import Operand, read, write

_ROUNDING_PORT = {"*": "rounding"}

NARROWING = {
    "shift": read(S),
    "sign": read(SRS_SIGN),
    "size": read("crsrsmode"),
    "rounding": read("crrnd", ports=_ROUNDING_PORT),
    "saturation": read("crsat"),
    "flags": write("srsrs_of", 4),
}
PACKING = {"sign": read(PACK_SIGN), "size": read("crpacksize"), "saturation": read("crsat")}
UNPACKING = {"sign": read(UNPACK_SIGN, 7), "size": read("crunpacksize", 7)}
TO_BF16 = {
    "rounding": read("crrnd", ports=_ROUNDING_PORT),
    "flags": write("srf2fflags", 2),
    "flag_mask": read("crf2fmask"),
}
TO_BFP16 = {
    "rounding": read("crrnd", 2, ports=_ROUNDING_PORT),
    "flags": write("srf2bflags", 3),
    "flag_mask": read("crf2bmask", 3),
}


def widening(stage: int) -> dict[str, Operand]:
    """From the stage in which the vector arrives."""
    return {
        "shift": read(S, stage),
        "sign": read(UPS_SIGN, stage),
        "size": read("crupsmode", stage + 1),
        "saturation": read("crsat", stage, ports={"*": "ups"}),
        "flags": write("srups_of", stage + 2),
    }
