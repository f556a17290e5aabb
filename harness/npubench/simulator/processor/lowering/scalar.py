"""Scalar arithmetic and moves."""

from npubench.simulator.processor.lowering.builder import ONE, ZERO, Lowering, Rule, Value
from npubench.simulator.processor.lowering.control import request
from npubench.simulator.processor.state import Notice, Op
from npubench.simulator.processor.units.scalar import Scalar, ScalarFloat

# `eqz` and `nez` have no operand `b`, which then reads as 0.
_FUNCTIONS = {
    "add": Scalar.ADD,
    "adc": Scalar.ADD,
    "sub": Scalar.SUBTRACT,
    "sbc": Scalar.SUBTRACT,
    "and": Scalar.AND,
    "or": Scalar.OR,
    "xor": Scalar.XOR,
    "eq": Scalar.EQUAL,
    "eqz": Scalar.EQUAL,
    "ne": Scalar.NOT_EQUAL,
    "nez": Scalar.NOT_EQUAL,
    "lt": Scalar.LESS,
    "ge": Scalar.NOT_LESS,
    "ltu": Scalar.BELOW,
    "geu": Scalar.NOT_BELOW,
    "lshl": Scalar.SHIFT_LOGICAL,
    "ashl": Scalar.SHIFT_ARITHMETIC,
    "mul": Scalar.MULTIPLY_ADD,
    "mac": Scalar.MULTIPLY_ADD,
    "msc": Scalar.MULTIPLY_SUBTRACT,
    "abs": Scalar.ABSOLUTE,
    "clz": Scalar.LEADING_ZEROS,
    "clb": Scalar.LEADING_SIGNS,
    "popcount": Scalar.ONES,
    "divs": Scalar.DIVIDE_STEP,
}
_THIRD_OPERANDS = {"adc": "carry", "sbc": "carry", "mac": "acc", "msc": "acc", "divs": "state"}
_FLOAT_FUNCTIONS = {
    "inv": ScalarFloat.RECIPROCAL,
    "sqrt": ScalarFloat.ROOT,
    "invsqrt": ScalarFloat.RECIPROCAL_ROOT,
}


def _arithmetic(this: Lowering) -> None:
    third = ONE if this.name == "sub" else ZERO
    if this.name in _THIRD_OPERANDS:
        third = this.read(_THIRD_OPERANDS[this.name])
    b, constant = this.number("b")
    result = this.scalar(_FUNCTIONS[this.name], this.read("a"), b, third, constant)
    this.write("dst", result)
    for second in ("carry", "state"):
        if this.has(second):
            this.write(second, result.part(4, 4))


def _select(this: Lowering) -> None:
    a, b = this.read("a"), this.read("b")
    if this.suffixes == ["eqz"]:
        a, b = b, a
    this.write("dst", this.scalar(Scalar.SELECT, a, b, this.read("test")))


def extended(this: Lowering, value: Value, kind: str) -> Value:
    """`kind` is `s8`, `u16` and so on."""
    bits = int(kind[1:])
    if kind.startswith("s"):
        return this.scalar(Scalar.SIGN_EXTEND, value, constant=bits)
    return this.scalar(Scalar.AND, value, constant=(1 << bits) - 1)


def _extend(this: Lowering) -> None:
    this.write("dst", extended(this, this.read("a"), this.suffixes[0]))


def _floating(this: Lowering) -> None:
    value = this.read("a")
    if this.has("in_shift"):
        point = this.read("in_shift")
        value = this.compute(Op.SCALAR_FLOAT, 4, value, point, mode=ScalarFloat.FROM_FIXED)
    if this.name in _FLOAT_FUNCTIONS:
        value = this.compute(Op.SCALAR_FLOAT, 4, value, mode=_FLOAT_FUNCTIONS[this.name])
    if this.has("out_shift"):
        point = this.read("out_shift")
        value = this.compute(Op.SCALAR_FLOAT, 4, value, point, mode=ScalarFloat.TO_FIXED)
    this.write("dst", value)


def _move(this: Lowering) -> None:
    if this.has("a"):
        _floating(this)
    elif this.has("src"):
        register, constant = this.number("src")
        value = this.constant(constant) if register is ZERO else this.held(register)
        this.write("dst", value)
        if this.register("dst") == "sp":
            request(this, Notice.STACK_SET, value)
    else:
        this.write("dst", this.scalar(Scalar.CYCLES, ZERO).part(0, 8))


RULES: dict[str, Rule] = {
    **dict.fromkeys(_FUNCTIONS, _arithmetic),
    **dict.fromkeys(_FLOAT_FUNCTIONS, _floating),
    **dict.fromkeys(("mov", "mova", "movs", "movx", "movxm"), _move),
    "sel": _select,
    "extend": _extend,
}
