"""Operations on vector registers: lane by lane, and moving lanes about."""

from string import ascii_lowercase

from npubench.simulator.processor.lowering.builder import (
    ONE,
    ZERO,
    Lowering,
    Rule,
    UnsupportedError,
    Value,
)
from npubench.simulator.processor.state import VECTOR, Op
from npubench.simulator.processor.units.lanewise import BF16, Function, Test

_LANEWISE = {
    "vadd": (Function.ADD, Test.NONE),
    "vsub": (Function.SUBTRACT, Test.NONE),
    "vaddsub": (Function.ADD_OR_SUBTRACT, Test.NONE),
    "vsel": (Function.SELECT, Test.NONE),
    "vband": (Function.AND, Test.NONE),
    "vbor": (Function.OR, Test.NONE),
    "vbneg_ltz": (Function.NOT, Test.LESS),
    "vneg_gtz": (Function.NEGATE, Test.GREATER),
    "vabs_gtz": (Function.ABSOLUTE, Test.GREATER),
    "vsub_lt": (Function.SUBTRACT, Test.LESS),
    "vsub_ge": (Function.SUBTRACT, Test.NOT_LESS),
    "vmaxdiff_lt": (Function.EXCESS, Test.LESS),
    "vmin_ge": (Function.MINIMUM, Test.NOT_LESS),
    "vmax_lt": (Function.MAXIMUM, Test.LESS),
    "vlt": (Function.ADD, Test.LESS),
    "vge": (Function.ADD, Test.NOT_LESS),
    "veqz": (Function.ADD, Test.EQUAL),
}
_AIE2_SHUFFLES, _AIE2P_SHUFFLES = 48, 56


def _lane_bytes(this: Lowering) -> int:
    """From a last word such as `16` or `s16`. Without one, the lanes do not matter."""
    return int(this.suffixes[-1].lstrip(ascii_lowercase)) // 8 if this.suffixes else 4


def _lanewise(this: Lowering) -> None:
    function, test = _LANEWISE[this.name]
    is_float = this.suffixes == ["bf16"]
    result = this.compute(
        Op.LANEWISE,
        VECTOR + 8,
        this.read("a"),
        this.read("b", ZERO),
        ZERO if test else this.read("mask", ZERO),
        ZERO if is_float else this.read("sign", ONE),
        constant=test,
        size=BF16 if is_float else 8 * _lane_bytes(this),
        mode=function,
    )
    if this.has("dst"):
        this.write("dst", result.part(0, VECTOR))
    if test:
        this.write("mask", result.part(VECTOR, 8))


def _shuffled(this: Lowering, a: Value, b: Value = ZERO) -> Value:
    size = VECTOR if b is ZERO else 2 * VECTOR
    modes = _AIE2_SHUFFLES if this.is_aie2 else _AIE2P_SHUFFLES
    return this.compute(Op.SHUFFLE, VECTOR, a, b, this.read("mode"), size=size, mode=modes)


def _shuffle(this: Lowering) -> None:
    if this.size("a") != VECTOR:  # with exponents
        raise UnsupportedError
    this.write("dst", _shuffled(this, this.read("a"), this.read("b")))


def _shift(this: Lowering) -> None:
    operands = this.read("a"), this.read("b"), this.read("shift"), this.read("pre", ZERO)
    this.write("dst", this.compute(Op.SHIFT, VECTOR, *operands))


def _broadcast(this: Lowering) -> None:
    source = this.read("a" if this.has("a") else "src")
    index, constant = this.number("index")
    size = _lane_bytes(this)
    value = this.compute(Op.BROADCAST, VECTOR, source, index, constant=constant, size=size)
    this.write("dst", _shuffled(this, value) if this.has("mode") else value)


def _extract(this: Lowering) -> None:
    index, constant = this.number("index")
    operands = (this.read("a"), index, ZERO, this.read("sign", ONE))
    size = _lane_bytes(this)
    this.write("dst", this.compute(Op.EXTRACT, 8, *operands, constant=constant, size=size))


def _insert(this: Lowering) -> None:
    operands = (this.read("a"), this.read("index", ZERO), this.read("src"))
    this.write("dst", this.compute(Op.INSERT, VECTOR, *operands, size=_lane_bytes(this)))


def _push(this: Lowering) -> None:
    size = _lane_bytes(this)
    vector, lane = this.read("a"), this.read("src").part(0, size)
    if "hi" in this.suffixes:
        this.write("dst", this.join(vector, lane).part(size, VECTOR))
    else:
        this.write("dst", this.join(lane, vector))


RULES: dict[str, Rule] = {
    **dict.fromkeys(_LANEWISE, _lanewise),
    **dict.fromkeys(("vbcst", "vbcstshfl", "vextbcst", "vextbcstshfl"), _broadcast),
    "vshuffle": _shuffle,
    "vshift": _shift,
    "vextract": _extract,
    "vinsert": _insert,
    "vpush": _push,
    "vmov": lambda this: this.write("dst", this.read("src")),
}
