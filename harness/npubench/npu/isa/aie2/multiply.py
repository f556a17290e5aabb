"""AIE2's multiplier and accumulator arithmetic. The register `mode` gives shapes and types."""

from npubench.npu.isa.aie2.registers import BM, CM, Y
from npubench.npu.isa.common import QX, VECTOR, R, X
from npubench.npu.isa.notation import Slot
from npubench.npu.isa.operands import read, tied, write

SLOTS = [vec := Slot("vec")]

_MODE = {"mode": read(R, ports={"*": "r.rv"})}
_FACTORS = {
    "a b": {"a": read(X), "b": read(X)},
    "a 11 b": {"a": read(X), "b": read(QX)},
    "11 a 11 b": {"a": read(Y), "b": read(QX)},
}


def _integers() -> None:
    dst = {"dst": write(CM, 5, VECTOR, {"*": "acc.wa"})}
    one = dst | _MODE | {"acc": read(CM, 3, VECTOR)}
    two = one | {"acc2": read(CM, 3, VECTOR, {"*": "acc.rm"})}
    in_place = two | {"acc": tied("dst", two["acc"])}
    for code, fresh, onto, onto_two, adding in (
        ("0000", "vmul", "vmac", "vaddmac", "vadd"),
        ("1000", "vnegmul", "vmsc", "vsubmac", "vsub"),
        ("0100", None, "vnegmsc", "vaddmsc", "vnegsub"),
        ("1100", None, "vnegmac", "vsubmsc", "vnegadd"),
    ):
        vec.add(f"{adding} dst, acc, acc2, mode", f"mode acc 01110 acc2 dst {code}", two)
        for bits, factors in _FACTORS.items():
            if fresh:
                operands = dst | _MODE | factors
                vec.add(f"{fresh} dst, a, b, mode", f"mode 11110 {bits} dst {code}", operands)
            vec.add(f"{onto} dst, acc, a, b, mode", f"mode acc 0 {bits} dst {code}", one | factors)
            text = f"{onto_two} dst, acc, acc2, a, b, mode"
            vec.add(text, f"mode dst 1 {bits} acc2 {code}", in_place | factors)
    vec.add("vneg dst, acc, mode", "mode acc 11111 0000 dst 0100", one)
    vec.add("vmov.d dst, src", "00000 src 01111 0000 dst 0000", dst | {"src": read(CM, 3)})
    vec.add("vclr dst", "0*10 1111 0000 dst 1000", dst)


def _floats() -> None:
    dst = {"dst": write(BM, 6, ports={"*": "acc.wa"})}
    dst |= {"flags": write("srFPFlags", 7), "flag_mask": read("crFPMask", 7)}
    one = dst | _MODE | {"acc": read(BM, 3)}
    two = one | {"acc2": read(BM, 3, ports={"*": "acc.rm"})}
    in_place = two | {"acc": tied("dst", two["acc"])}
    for bit, fresh, onto, onto_two, adding, negated in (
        (0, "vmul", "vmac", "vaddmac", "vadd", "vnegsub"),
        (1, "vnegmul", "vmsc", "vaddmsc", "vsub", "vnegadd"),
    ):
        vec.add(f"{adding}.f dst, acc, acc2, mode", f"mode acc 000 acc2 dst {bit} 10", two)
        vec.add(f"{negated}.f dst, acc, acc2, mode", f"mode acc 100 acc2 dst {bit} 10", two)
        for bits, factors in _FACTORS.items():
            operands = dst | _MODE | factors
            vec.add(f"{fresh}.f dst, a, b, mode", f"mode 11111 {bits} dst {bit} 01", operands)
            vec.add(
                f"{onto}.f dst, acc, a, b, mode", f"mode acc {bits} dst {bit} 01", one | factors
            )
            text = f"{onto_two}.f dst, acc, acc2, a, b, mode"
            vec.add(text, f"mode dst {bits} acc2 {bit} 11", in_place | factors)
    vec.add("vneg.f dst, acc, mode", "mode acc 1111 0000 dst 001", one)
    vec.add("vclr dst", "00000 11111 1111 0000 dst 001", dst)


vec.add("nopv", "0*17 1111 00000")
_integers()
_floats()
