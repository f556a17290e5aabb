"""AIE2P's multiplier and accumulator arithmetic. The register `mode` gives shapes and types."""

from collections.abc import Mapping

from npubench.npu.isa.aie2p.registers import DM, EX, EY, QEX, QEY, QY, Y
from npubench.npu.isa.common import QX, VECTOR, R, X
from npubench.npu.isa.notation import Slot
from npubench.npu.isa.operands import Operand, Registers, read, tied, update, write

SLOTS = [vec := Slot("vec")]

_INTEGER_FACTORS = {
    "a b 000": (X, X),
    "a b 0 010": (X, Y),
    "a 0 b 110": (Y, X),
    "a 0 b 0 101": (Y, Y),
    "a b 00 100": (X, QX),
    "a b 001 010": (X, QY),
    "a 1 b 00 110": (Y, QX),
    "a 0 b 001 101": (Y, QY),
}
_FLOAT_FACTORS = {
    "a b 000": (X, X),
    "a 0 b 0 100": (Y, Y),
    "a b 010": (EX, EX),
    "a b 0 001": (EX, EY),
    "a b 000 101": (EX, QEY),
    "a 0 b 00 110": (EY, QEX),
}
_SPARSE = (QX, QY, QEX, QEY)

# A second addend is an accumulator or comes by the cascade: its text, bits, operands and uses.
_ENABLE = {"enable": read("crscden", 2)}
_ADDENDS = [
    ("acc2", "acc2", {"acc2": read(DM, 4, VECTOR)}, "acc.rm@4"),
    ("scd[part]", "110", _ENABLE | {"part": read("r31", 2)}, "r.rm@2 cascade@4"),
    ("scd[part++]", "111", _ENABLE | {"part": update("r31", 2)}, "r.rm@2 r.wm@2 cascade@4"),
]
_ACC = {"acc": read(DM, 4, VECTOR)}


def _multiplies(
    suffix: str, result: dict[str, Operand], shapes: Mapping[str, tuple[Registers, Registers]]
) -> None:
    is_float = int(bool(suffix))
    for shape, (a, b) in shapes.items():
        fresh = result | {"a": read(a), "b": read(b)}
        if b in _SPARSE:
            fresh |= {"overflow": write("srsparse_of", 2)}
        in_place = fresh | {"acc": tied("dst", _ACC["acc"])}
        for negates, (product, onto) in enumerate((("vmul", "mac"), ("vnegmul", "msc"))):
            tail = f"{shape} {negates} 10 {is_float}"
            vec.add(f"{product}{suffix} dst, a, b, mode", f"mode dst 111 {tail}", fresh)
            vec.add(f"v{onto}{suffix} dst, acc, a, b, mode", f"mode dst acc {tail}", fresh | _ACC)
            for addend, bits, operands, uses in _ADDENDS:
                both = f"{bits} dst" if is_float else f"dst {bits}"
                vec.add(
                    f"vadd{onto}{suffix} dst, acc, {addend}, a, b, mode",
                    f"mode {both} {shape} {negates} 00 {is_float}",
                    in_place | operands,
                    uses,
                )


def _additions(suffix: str, result: dict[str, Operand]) -> None:
    is_float = int(bool(suffix))
    vec.add(f"vneg{suffix} dst, acc, mode", f"mode dst acc 0*8 111 1 10 {is_float}", result | _ACC)
    for negates, name in enumerate(("vadd", "vsub")):
        for addend, bits, operands, uses in _ADDENDS:
            vec.add(
                f"{name}{suffix} dst, acc, {addend}, mode",
                f"mode dst acc {bits} 0000 1111 {negates} 10 {is_float}",
                result | _ACC | operands,
                uses,
            )


_DST = {"dst": write(DM, 6, VECTOR)}
_INTEGER = _DST | {"mode": read(R)}
_FLOAT = _INTEGER | {
    "dst": write(DM, 6),
    "flags": write("srfpflags", 7),
    "flag_mask": read("crfpmask", 7),
}

vec.add("nopv", "0*19 1110000")
vec.add("vclr dst", "00000 dst 111 0*8 1110100", _DST)
vec.add("vmov.d dst, src", "00000 dst src 0*8 1110100", _DST | {"src": _ACC["acc"]})
_multiplies("", _INTEGER, _INTEGER_FACTORS)
_multiplies(".f", _FLOAT, _FLOAT_FACTORS)
_additions("", _INTEGER)
_additions(".f", _FLOAT)
