"""AIE2's operations on vector registers, apart from the multiplier's."""

from npubench.npu.isa.aie2 import conversions
from npubench.npu.isa.aie2.registers import (
    AM,
    BM,
    CM,
    FROM_256,
    FROM_512,
    INDEX,
    MASK,
    MOVE_PORTS,
    MOVED_W,
    PAIR,
    SCALAR,
    SHUFFLED,
    TO_256,
    TO_512,
    W,
)
from npubench.npu.isa.common import LOW_HALVES, MOVE, R, S, X
from npubench.npu.isa.notation import Slot, binary
from npubench.npu.isa.operands import read, unsigned, write

SLOTS = mv, st, ldb = [Slot(name) for name in ("mv", "st", "ldb")]

_DST = {"dst": write(X, 2, MOVE, {"*": "w.wm"})}
_A = {"a": read(X, 1, MOVE)}
_B = {"b": read(X, 1, MOVE)}
_SHUFFLED = {"dst": write(SHUFFLED, 2, MOVE, {"*": "w.wm acc.wm"})}

# Each gives a vector, and a mask with a bit for each lane.
_MASKING = {
    "vmaxdiff_lt": "0100",
    "vsub_lt": "0101",
    "vsub_ge": "0110",
    "vmin_ge": "1000",
    "vmax_lt": "1010",
}
_COMPARING = {"vlt": "1100", "vge": "1110"}


def _lanewise(lane: int, size: str) -> None:
    """Arithmetic and comparisons. The 64 lanes of bytes need a pair of registers as their mask."""
    masks = PAIR if lane == 8 else MASK
    mask = {"mask": write(masks, 2, ports={"*": "r.wm"})}
    two = _DST | _A | _B
    mv.add(f"vadd.{lane} dst, a, b", f"dst 00000000 a b {size}", two)
    mv.add(f"vsub.{lane} dst, a, b", f"dst 00000010 a b {size}", two)
    for bit, name in enumerate(("vsel", "vaddsub")):
        bits = f"dst mask 0010 {bit} a b {size}"
        mv.add(f"{name}.{lane} dst, a, b, mask", bits, two | {"mask": read(masks)})
    one = _DST | mask | _A
    mv.add(f"vbneg_ltz.s{lane} dst, mask, a", f"dst mask 01110 0000 a {size}", one)
    mv.add(f"vneg_gtz{lane} dst, mask, a", f"dst mask 11011 0000 a {size}", one)
    mv.add(f"veqz.{lane} mask, a", f"0000 mask 01111 0000 a {size}", mask | _A)
    for bit, sign, implicit in conversions.signs("crVaddSign"):
        bits = f"dst mask 0011 {bit} 0000 a {size}"
        mv.add(f"vabs_gtz.{sign}{lane} dst, mask, a", bits, one | implicit)
        for name, code in _MASKING.items():
            bits = f"dst mask {code} {bit} a b {size}"
            mv.add(f"{name}.{sign}{lane} dst, mask, a, b", bits, two | mask | implicit)
        for name, code in _COMPARING.items():
            bits = f"0000 mask {code} {bit} a b {size}"
            mv.add(f"{name}.{sign}{lane} mask, a, b", bits, mask | _A | _B | implicit)
    if lane == 16:
        mv.add("vmin_ge.bf16 dst, mask, a, b", "dst mask 10010 a b 01", two | mask)
        mv.add("vmax_lt.bf16 dst, mask, a, b", "dst mask 10110 a b 01", two | mask)
        mv.add("vlt.bf16 mask, a, b", "0000 mask 11010 a b 01", mask | _A | _B)
        mv.add("vge.bf16 mask, a, b", "0000 mask 11110 a b 01", mask | _A | _B)


def _single_lanes(lane: int, size: str) -> None:
    """Between a scalar and a lane, or all lanes."""
    src, scalar = ({"src": read(PAIR)}, "src 00") if lane == 64 else ({"src": read(R)}, "src")
    into = _DST | _A | src
    mv.add(f"vbcst.{lane} dst, src", f"dst {size} 0 {scalar} 0000 111101", _DST | src)
    mv.add(f"vpush.hi.{lane} dst, a, src", f"dst {size} 1 {scalar} a 111101", into)
    mv.add(f"vpush.lo.{lane} dst, src, a", f"dst {size} 0 {scalar} 1100 a 11", into)
    bits = f"dst {size} 0 {scalar} a 110001"
    mv.add(f"vinsert.{lane} dst, a, index, src", bits, into | {"index": read("r29")})
    bits = f"dst:4 {size} 0 {scalar} dst:1 100 111101"
    mv.add(f"vbcstshfl.{lane} dst, src, mode", bits, _SHUFFLED | src | {"mode": read("r29")})
    for bit, (mark, index) in enumerate((("", read(R)), ("#", unsigned(5)))):
        bits = f"dst {size} {bit} index a 111001"
        mv.add(f"vextbcst.{lane} dst, a, {mark}index", bits, _DST | _A | {"index": index})
    kind, dst = (PAIR, "dst 0000") if lane == 64 else (SCALAR, "dst")
    operands = _A | {"dst": write(kind, 2, ports=MOVE_PORTS), "index": read(INDEX)}
    for bit, sign, implicit in conversions.signs("crVaddSign"):
        bits = f"{dst} {size} {bit} index a 110101"
        mv.add(f"vextract.{sign}{lane} dst, a, index", bits, operands | implicit)


def _whole_vectors() -> None:
    two = _DST | _A | _B
    shifted = two | {"shift": read(R)}
    mv.add("vband dst, a, b", "dst 00010011 a b 10", two)
    mv.add("vbor dst, a, b", "dst 00010111 a b 10", two)
    mv.add("vshuffle dst, a, b, mode", "dst 00 mode a b 11", two | _SHUFFLED | {"mode": read(R)})
    mv.add("vshift dst, a, b, shift", "dst 010 shift a b 11", shifted)
    mv.add(
        "vshift.align dst, a, pre, b, shift", "dst pre 1 shift a b 11", shifted | {"pre": read(S)}
    )
    for to, origin, bits in (
        (TO_256, FROM_256, "dst src 111010"),
        (TO_512, FROM_512, "dst 0 src 110110"),
        (CM, CM, "dst 001 src 00000 110110"),
    ):
        dst = write(to, 2, LOW_HALVES, {"acc": "acc.wm", "*": "w.wm"})
        src = read(origin, 1, LOW_HALVES, {"acc": "acc.rm"})
        mv.add("vmov dst, src", bits, {"dst": dst, "src": src})


def _shifting_conversions() -> None:
    for long, wide, narrow, accumulator in conversions.widths():
        for bit, sign, implicit in conversions.signs("crUPSSign"):
            text = f"vups.s{wide}.{sign}{narrow} dst, src, shift"
            shapes = [(CM, MOVED_W, f"dst 0 shift {long} {bit} 11 src")]
            if accumulator is BM:
                shapes = [
                    (BM, MOVED_W, f"dst shift {long} {bit} 01 src"),
                    (CM, X, f"dst 0 shift {long} {bit} 100 src"),
                ]
            for dst, src, bits in shapes:
                operands = {"dst": write(dst, 3), "src": read(src)} | conversions.widening(1, 1)
                mv.add(text, f"{bits} 111110", operands | implicit, "ups@1 acc.wm@3")
        for bit, sign, implicit in conversions.signs("crSRSSign"):
            types, middle = f"{sign}{narrow}.s{wide} dst, src, shift", f"shift {long} {bit} src"
            shapes = [(W, CM, f"dst 0111 {middle} 0010")]
            if accumulator is BM:
                shapes = [(W, BM, f"dst 0111 {middle} 110"), (X, CM, f"dst 01111 {middle} 0010")]
            for dst, src, bits in shapes:
                operands = {"dst": write(dst, 4), "src": read(src)} | conversions.narrowing()
                st.add(f"vsrs.{types}", bits, operands | implicit, "acc.rm@1 srs@1 w.wa@4")
                if src is BM:
                    bits = f"dst shift src {long} {bit} 00 111010"
                    mv.add(f"vsrsm.{types}", bits, operands | implicit, "acc.rm@1 srs@1 w.wm@4")


def _other_conversions() -> None:
    operands = {"dst": write(BM, 2), "src": read(MOVED_W, 1, LOW_HALVES)}
    mv.add("vconv.fp32.bf16 dst, src", "dst 000000 src 111110", operands, "acc.wm@2")
    operands = {"dst": write(W, 2), "src": read(BM), **conversions.TO_BF16}
    st.add("vconv.bf16.fp32 dst, src", "dst 0*8 src 111", operands, "acc.rm@1 w.wa@2")
    floor = {"dst": write(X, 2), "shift": read(S)}
    floor |= {"flags": write("srF2IFlags", 2), "flag_mask": read("crF2IMask")}
    text = "vfloor.s32.bf16 dst, src, shift"
    st.add(text, "dst 00000 shift 00 src 001", floor | {"src": read(W)}, "w.rs@1 w.wa@2")
    st.add(text, "dst 10000 shift 00 src 01", floor | {"src": read(AM)}, "acc.rm@1 w.wa@2")
    for long, narrow in enumerate((4, 8)):
        for bit, sign, implicit in conversions.signs("crPackSign"):
            text = f"vpack.{sign}{narrow}.{sign}{2 * narrow} dst, src"
            operands = {"dst": write(W, 2), "src": read(X), "saturation": read("crSat")} | implicit
            st.add(text, f"dst 1111 {bit} {long} 00 src 1010", operands, "w.rs@1 w.wa@2")
        for bit, sign, implicit in conversions.signs("crUnpackSign", 7):
            text = f"vunpack.{sign}{2 * narrow}.{sign}{narrow} dst, src"
            operands = {"dst": write(X, 7), "src": read(W, 7)} | implicit
            ldb.add(text, f"src 0100 dst {bit} {long} 0", operands, "w.rs@7")


for code, lane in enumerate((8, 16, 32)):
    _lanewise(lane, binary(code, 2))
for code, lane in enumerate((8, 16, 32, 64)):
    _single_lanes(lane, binary(code, 2))
_whole_vectors()
_shifting_conversions()
_other_conversions()
