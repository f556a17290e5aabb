"""Changes of type, between registers or on the way to and from memory.

AIE2 spells the widths in the mnemonic. AIE2P spells their ratio, and a control register says
whether both are doubled.
"""

from npubench.simulator.processor.lowering.builder import (
    ONE,
    ZERO,
    Lowering,
    Rule,
    UnsupportedError,
    Value,
)
from npubench.simulator.processor.state import VECTOR, Op
from npubench.simulator.processor.units.convert import Conversion

BFP16_BYTES = VECTOR + 8
_UNDOUBLED_BITS = {"2x": (16, 32), "4x": (8, 32), "": (4, 8)}
_WIDENS = {"ups": True, "unpack": True, "srs": False, "srsm": False, "pack": False}
_FUNCTIONS = {"exp2": Conversion.EXP2, "tanh": Conversion.TANH}


def converted(this: Lowering, value: Value, kind: str, *types: str) -> Value:
    """`kind` and `types` are words of the mnemonic, such as `ups`, `s32` and `s8`."""
    if kind in _WIDENS:
        return _resized(this, value, _WIDENS[kind], types)
    if kind == "floor":
        if this.has("half"):
            value = value.part(this.number("half")[1] * VECTOR // 2, VECTOR // 2)
        return _convert(this, Conversion.BF16_TO_INT32, VECTOR, value, 2, this.read("shift"))
    if kind in _FUNCTIONS:
        return _convert(this, _FUNCTIONS[kind], value.size // 2, value, 4, ZERO)
    if types == ("fp32", "bf16"):
        return _convert(this, Conversion.BF16_TO_FLOAT32, 2 * value.size, value, 2, ZERO)
    if types == ("bf16", "fp32"):
        rounding = this.read("rounding")
        return _convert(this, Conversion.FLOAT32_TO_BF16, value.size // 2, value, 4, rounding)
    if types == ("bfp16ebs8", "fp32"):
        rounding = this.read("rounding")
        return _convert(this, Conversion.FLOAT32_TO_BFP16, BFP16_BYTES, value, 4, rounding)
    raise UnsupportedError


def _convert(
    this: Lowering, kind: Conversion, size: int, value: Value, lane_bytes: int, control: Value
) -> Value:
    return this.compute(Op.CONVERT, size, value, control, size=value.size // lane_bytes, mode=kind)


def _resized(this: Lowering, value: Value, widens: bool, types: tuple[str, ...]) -> Value:
    if this.has("size"):
        narrow, wide = _UNDOUBLED_BITS["".join(types)]
    else:
        narrow, wide = sorted(int(kind[1:]) for kind in types)
    return this.compute(
        Op.WIDEN if widens else Op.NARROW,
        value.size * wide // narrow if widens else value.size * narrow // wide,
        value,
        this.read("shift", ZERO),
        this.read("saturation", ZERO),
        this.read("sign", ONE),
        this.read("size", ZERO),
        this.read("rounding", ZERO),
        constant=wide,
        size=value.size,
        mode=narrow,
    )


def _between_registers(this: Lowering) -> None:
    this.write("dst", converted(this, this.read("src"), this.name[1:], *this.suffixes))


_NAMES = "vups vunpack vsrs vsrsm vpack vconv vfloor vexp2 vtanh"
RULES: dict[str, Rule] = dict.fromkeys(_NAMES.split(), _between_registers)
