"""The instructions of the `vec` slot: multiplies, and sums of accumulators."""

from npubench.simulator.processor.lowering.builder import ZERO, Lowering, UnsupportedError, Value
from npubench.simulator.processor.state import Op
from npubench.simulator.processor.units.modes import (
    NEGATE_FIRST,
    NEGATE_PRODUCT,
    NEGATE_SECOND,
    Family,
)
from npubench.simulator.processor.units.multiply import PRODUCTS_BYTES

_NEGATIONS = {
    "vmul": 0,
    "vnegmul": NEGATE_PRODUCT,
    "vmac": 0,
    "vmsc": NEGATE_PRODUCT,
    "vnegmac": NEGATE_FIRST | NEGATE_PRODUCT,
    "vnegmsc": NEGATE_FIRST,
    "vaddmac": 0,
    "vaddmsc": NEGATE_PRODUCT,
    "vsubmac": NEGATE_SECOND,
    "vsubmsc": NEGATE_SECOND | NEGATE_PRODUCT,
    "vadd": 0,
    "vsub": NEGATE_SECOND,
    "vneg": NEGATE_FIRST,
    "vnegadd": NEGATE_FIRST | NEGATE_SECOND,
    "vnegsub": NEGATE_FIRST,
}


def lower(this: Lowering) -> None:
    if this.name == "vclr":
        this.write("dst", ZERO.part(0, this.size("dst")))
        return
    if this.name == "vmov":
        this.write("dst", this.read("src"))
        return
    if this.has("part"):  # an addend from the cascade
        raise UnsupportedError
    is_float, size = "f" in this.suffixes, this.size("dst")
    products, mode = ZERO, this.read("mode")
    if this.has("a"):
        products = _products(this, is_float)
        mode = products.part(PRODUCTS_BYTES, 4)
    sums = this.compute(
        Op.ACCUMULATE,
        size,
        this.read("acc", ZERO),
        this.read("acc2", ZERO),
        products,
        mode,
        constant=_NEGATIONS[this.name],
        size=size,
        mode=is_float,
    )
    this.write("dst", sums)


def _products(this: Lowering, is_float: bool) -> Value:
    if this.register("b").startswith(("q", "ey")):  # sparse, or sixteen columns of bfp16
        raise UnsupportedError
    (a, *a_exponents), (b, *b_exponents) = this.runs("a"), this.runs("b")
    if this.is_aie2:
        family = Family.AIE2_BF16 if is_float else Family.AIE2_INTEGER
    elif a_exponents:
        family = Family.AIE2P_BFP16
    else:
        family = Family.AIE2P_BF16 if is_float else Family.AIE2P_INTEGER
    operands = (a, b, this.read("mode"), *a_exponents, *b_exponents)
    return this.compute(
        Op.MULTIPLY, PRODUCTS_BYTES + 4, *operands, size=a.size, constant=b.size, mode=family
    )
