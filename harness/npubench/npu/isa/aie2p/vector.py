"""AIE2P's operations on vector registers, apart from the multiplier's."""

from npubench.npu.isa.aie2p import conversions
from npubench.npu.isa.aie2p.registers import (
    ADD_SIGN,
    BM,
    CM,
    DM,
    EX,
    FIFO_READS,
    FIFO_WRITES,
    MASK,
    MOVED_512,
    PAIR,
    QEX,
    SHUFFLED_BM,
    W,
    Y,
)
from npubench.npu.isa.common import LOW_HALVES, MOVE, QX, Q, R, S, X
from npubench.npu.isa.notation import Slot, binary
from npubench.npu.isa.operands import Operand, Registers, read, unsigned, write

SLOTS = mv, st, ldb = [Slot(name) for name in ("mv", "st", "ldb")]


def _scalar(kind: Registers | str = R) -> Operand:
    return read(kind, ports={"*": "r.rm"})


def _to_scalar(kind: Registers | str) -> Operand:
    return write(kind, 2, ports={"*": "r.wm"})


def _to_vector(kind: Registers) -> Operand:
    return write(kind, 2, LOW_HALVES, {"acc": "acc.wm"} | FIFO_WRITES)


def _vector(kind: Registers) -> Operand:
    return read(kind, 1, LOW_HALVES, {"acc": "acc.rm"} | FIFO_READS)


_DST = {"dst": write(X, 2, MOVE)}
_A = {"a": read(X, 1, MOVE)}
_B = {"b": read(X, 1, MOVE)}
_SIGN = {"sign": read(ADD_SIGN)}
_MASKING = ("vmaxdiff_lt", "vsub_lt", "vsub_ge", "vmin_ge", "vmax_lt")


def _lanewise(lane: int, rising: str, falling: str) -> None:
    """Some opcodes count lane widths from the narrowest, and others from the widest.

    The 64 lanes of bytes need a pair of registers as their mask.
    """
    masks, fixed_mask = (PAIR, "r17:r16") if lane == 8 else (MASK, "r16")
    two = _DST | _A | _B
    for bit, name in enumerate(("vadd", "vsub")):
        mv.add(f"{name}.{lane} dst, a, b", f"dst a b {bit} {rising} 1101011", two)
    for bit, name in enumerate(("vsel", "vaddsub")):
        bits = f"dst a b mask {falling} {bit} 001"
        mv.add(f"{name}.{lane} dst, a, b, mask", bits, two | {"mask": _scalar(masks)})
    one = _DST | _A | {"mask": _to_scalar(fixed_mask)}
    mv.add(f"vbneg_ltz.s{lane} dst, mask, a", f"dst a {falling} 000001010111", one)
    mv.add(f"vneg_gtz.{lane} dst, mask, a", f"dst a {falling} 100001010111", one)
    mv.add(f"vabs_gtz.{lane} dst, mask, a, sign", f"dst a {falling} sign 10110010111", one | _SIGN)
    for code, name in enumerate(_MASKING):
        bits = f"dst a b {falling} {binary(code, 3)} sign 0010"
        mv.add(f"{name}.{lane} dst, mask, a, b, sign", bits, one | _B | _SIGN)
    tested = _A | {"mask": _to_scalar(masks)}
    mv.add(f"veqz.{lane} mask, a", f"mask a {rising} 001001010111", tested)
    for bit, name in enumerate(("vlt", "vge")):
        bits = f"mask a b {bit} sign {rising} 010011"
        mv.add(f"{name}.{lane} mask, a, b, sign", bits, tested | _B | _SIGN)
    if lane == 16:
        for bit, (test, choice) in enumerate((("vlt", "vmin_ge"), ("vge", "vmax_lt"))):
            mv.add(f"{test}.bf16 mask, a, b", f"mask a b {bit} 001100111", tested | _B)
            mv.add(f"{choice}.bf16 dst, mask, a, b", f"dst a b {bit} 101100111", one | _B)


def _single_lanes(lane: int, size: str) -> None:
    """Between a scalar and a lane, or all lanes."""
    kind, pad = (PAIR, "0") if lane == 64 else (R, "")
    src = {"src": _scalar(kind)}
    into = _DST | _A | src
    mv.add(f"vbcst.{lane} dst, src", f"dst src {pad} {size} 01110010111", _DST | src)
    mv.add(f"vpush.hi.{lane} dst, a, src", f"dst a src {pad} {size} 0111011", into)
    mv.add(f"vpush.lo.{lane} dst, src, a", f"dst src {pad} a {size} 1111011", into)
    mv.add(f"vinsert.{lane} dst, a, #0, src", f"dst a 0 src {pad} {size} 001011", into)
    operands = into | {"index": read("r29")}
    mv.add(f"vinsert.{lane} dst, a, index, src", f"dst a 1 src {pad} {size} 001011", operands)
    for bit, to in enumerate((SHUFFLED_BM, X)):
        operands = src | {"dst": _to_vector(to), "mode": read("r29")}
        bits = f"dst src {pad} {size} {bit} 1010010111"
        mv.add(f"vbcstshfl.{lane} dst, src, mode", bits, operands)
    operands = _A | _SIGN | {"dst": _to_scalar(kind)}
    for mark, index, tail in (("", _scalar(), "00110"), ("#", unsigned(6), "1101")):
        bits = f"dst {pad} a {size} sign index {tail}"
        mv.add(f"vextract.{lane} dst, a, {mark}index, sign", bits, operands | {"index": index})


def _broadcast_lanes() -> None:
    for code, lane in enumerate((8, 16, 32, 64, 128)):
        for mark, index, tail in (("", _scalar(), "110011"), ("#", unsigned(6), "11010")):
            bits = f"dst a {binary(code, 3)} index {tail}"
            mv.add(f"vextbcst.{lane} dst, a, {mark}index", bits, _DST | _A | {"index": index})
    operands = _DST | {"a": read(X), "index": _scalar(), "mode": read("r29")}
    for code, lane in enumerate((128, 16, 32, 64)):
        bits = f"dst a index {binary(code, 2)} 0011011"
        mv.add(f"vextbcstshfl.{lane} dst, a, index, mode", bits, operands)


def _whole_vectors() -> None:
    two = _DST | _A | _B
    mv.add("vband dst, a, b", "dst a b 0101011011", two)
    mv.add("vbor dst, a, b", "dst a b 1101011011", two)
    mv.add("vshift dst, a, b, shift", "dst a b shift 10110", two | {"shift": _scalar()})
    operands = two | {"pre": read(S), "shift": _scalar("r30")}
    mv.add("vshift.align dst, a, pre, b, shift", "dst a b pre 10100111", operands)
    for to, origin, tail in ((X, X, "00011"), (SHUFFLED_BM, X, "01110"), (EX, EX, "11110")):
        operands = {"dst": _to_vector(to), "a": _vector(origin), "b": _vector(origin)}
        mv.add("vshuffle dst, a, b, mode", f"dst a b mode {tail}", operands | {"mode": _scalar()})


def _moves() -> None:
    for name, to, origin, bits in (
        ("vmov", W, W, "dst 0 src 00100010111"),
        ("vmov", MOVED_512, MOVED_512, "dst src 0010010111"),
        ("vmov", CM, CM, "dst 00 src 010001010111"),
        ("vmov", EX, EX, "dst 00 src 001011100111"),
        ("vmov", Q, Q, "00 dst 0100 src 010111100111"),
        ("vmov", W, Q, "dst 000 src 011111100111"),
        ("vmov", Q, W, "00 dst 01 src 01100010111"),
        ("vmov", QX, QX, "00 dst 0000 src 001000010111"),
        ("vmov", QEX, QEX, "00 dst 0000 src 000000010111"),
        ("vconv.fp32.bf16", BM, W, "dst 0 src 00110010111"),
        ("vconv.fp32.bf16", CM, X, "dst 00 src 110001010111"),
        ("vexp2", W, BM, "dst src 011110010111"),
        ("vtanh", W, BM, "dst src 111110010111"),
    ):
        mv.add(f"{name} dst, src", bits, {"dst": _to_vector(to), "src": _vector(origin)})


def _shifting_conversions() -> None:
    for ratio, wide, narrow, up, down in (
        ("2x", BM, W, "dst 0 src shift sign 10000111", "dst 0 shift sign src 001100"),
        ("2x", CM, X, "dst 00 src 0 shift sign 11000111", "dst 01 shift sign src 1001100"),
        ("4x", CM, W, "dst 00 src shift sign 01000111", "dst 1 shift sign src 0001100"),
        ("4x", DM, X, "dst 000 src 0 shift sign 00100111", "dst 11 shift sign src 01001100"),
    ):
        operands = {"dst": write(wide, 3), "src": read(narrow)} | conversions.widening(1)
        mv.add(f"vups.{ratio} dst, src, shift, sign", up, operands, "acc.wm@3")
        operands = {"dst": write(narrow, 4), "src": read(wide)} | conversions.NARROWING
        st.add(f"vsrs.{ratio} dst, src, shift, sign", down, operands, "w.wa@4")


def _float_conversions() -> None:
    for name, to, origin, stage, implicit, bits in (
        ("bf16.fp32", W, BM, 2, conversions.TO_BF16, "dst 0000 src 101100"),
        ("bf16.fp32", X, CM, 2, conversions.TO_BF16, "dst 00100 src 0101100"),
        ("bfp16ebs8.fp32", EX, DM, 4, conversions.TO_BFP16, "dst 00010 src 01101100"),
        ("bfp16ebs16.fp32", EX, DM, 4, conversions.TO_BFP16, "dst 00010 src 11101100"),
        ("bfp16ebs16.ebs8", EX, EX, 4, conversions.TO_BFP16, "dst 00010 src 0101100"),
    ):
        operands = {"dst": write(to, stage), "src": read(origin, ports={"ex": "w.rs"})} | implicit
        st.add(f"vconv.{name} dst, src", bits, operands, f"w.wa@{stage}")
    floor = {"dst": write(X, 2), "shift": read(S)}
    floor |= {"flags": write("srf2iflags", 3), "flag_mask": read("crf2imask", 2)}
    text, operands = "vfloor.s32.bf16 dst, src, shift", floor | {"src": read(W)}
    st.add(text, "dst 01 shift 0 src 101100", operands, "w.rs@1 w.wa@2")
    text = "vfloor.s32.bf16 dst, src[half], shift"
    operands = floor | {"src": read(BM), "half": unsigned(1)}
    st.add(text, "dst 11 shift half src 101100", operands, "w.wa@2")


def _packing() -> None:
    for narrow, wide, pack, unpack in (
        (W, X, "dst 0110 src sign 101100", "src 0010 dst sign 100"),
        (X, Y, "dst 00001 src 0 sign 101100", "src 0 0110 dst 0 sign 100"),
    ):
        operands = {"dst": write(narrow, 2), "src": read(wide)} | conversions.PACKING
        st.add("vpack dst, src, sign", pack, operands, "w.rs@1 w.wa@2")
        operands = {"dst": write(wide, 7), "src": read(narrow, 7)} | conversions.UNPACKING
        ldb.add("vunpack dst, src, sign", unpack, operands, "w.rs@7 w.wb@7")


for code, lane in enumerate((8, 16, 32)):
    _lanewise(lane, binary(code, 2), binary(2 - code, 2))
for code, lane in enumerate((8, 16, 32, 64)):
    _single_lanes(lane, binary(code, 2))
_broadcast_lanes()
_whole_vectors()
_moves()
_shifting_conversions()
_float_conversions()
_packing()
