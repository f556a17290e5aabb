"""AIE2's loads, stores, pointer additions and cascades."""

from npubench.npu.isa.aie2 import conversions
from npubench.npu.isa.aie2.registers import AM, BM, CM, LOAD_PORTS, QW, STORED, TO_512, W
from npubench.npu.isa.common import ACCESS, LOAD, STORE, Q, R, X, loading, storing
from npubench.npu.isa.forms import Memory, Mode
from npubench.npu.isa.notation import Modes, P, Slot, binary
from npubench.npu.isa.operands import read, signed, update, write

SLOTS = lda, ldb, st = [Slot(name) for name in ("lda", "ldb", "st")]


def _register_modes(offset: str, step: str, two: str, three: str) -> dict[Mode, str]:
    modes = {
        Mode.OFFSET_REG: f"ptr offset {offset}",
        Mode.POST_REG: f"ptr step {step}",
        Mode.POST_2D: f"ptr step {two}",
        Mode.POST_3D: f"ptr 0 step {three}",
    }
    return {mode: bits for mode, bits in modes.items() if offset or mode is not Mode.OFFSET_REG}


_PLAIN: Modes = {Mode.PLAIN: "ptr"}
_SHORT: Modes = _register_modes("100", "010", "110", "000") | {
    Mode.OFFSET_IMM: "ptr offset:3 011",
    Mode.POST_IMM: "ptr step:4 01",
}
_LONG: Modes = _register_modes("1000010", "0100010", "1100010", "0000010") | {
    Mode.OFFSET_IMM: "ptr offset:6 1010",
    Mode.POST_IMM: "ptr step:7 110",
    Mode.STACK: "offset:12 1",
}


def _scalars() -> None:
    loaded = {"dst": write(STORED, 7, ports=LOAD_PORTS)}
    lda.addressed("lda* dst, @", "@ dst 1", _LONG, loading(4), loaded, LOAD)
    lda.addressed("lda* dst, @", "@ dst 000011", _LONG, loading(16), {"dst": write(Q, 7)}, LOAD)
    stored, uses = {"src": read(STORED)}, "r.rv@1 p.rm@1 store@2"
    st.addressed("st* src, @", "@ src 0", _LONG, storing(4), stored, f"{ACCESS} {uses}")
    st.addressed("st* src, @", "@ src 101010", _LONG, storing(16), {"src": read(Q)}, STORE)
    st.addressed("st.tm src, @", "@ 1001111000 src 0", _PLAIN, storing(4), stored, f"bus@1 {uses}")
    loaded, uses = {"dst": write(R, 7)}, "load@2 r.wa@7"
    lda.addressed(
        "lda.tm dst, @", "@ 0000001110 dst 000", _PLAIN, loading(4), loaded, f"bus@1 {uses}"
    )
    for half, size in enumerate((1, 2)):  # unlike AIE2P's, both count their immediates in bytes
        for bit, sign in enumerate("su"):
            text, bits = f"lda*.{sign}{8 * size} dst, @", f"@ {half} {bit} 00 dst 111"
            lda.addressed(text, bits, _SHORT, loading(size), loaded, f"{ACCESS} {uses}", unit=1)
        lda.addressed(
            f"st*.s{8 * size} src, @",
            f"@ {half} 100 src 000",
            _SHORT,
            Memory(size, load=5, store=11),
            {"src": read(R, 7)},
            f"part_word@1-7 {uses} r.rv@7 store@8",
            unit=1,
        )


def _pointers() -> None:
    steps = _register_modes("", "010", "110", "000")
    by_words = {Mode.POST_IMM: "ptr step:10"}
    lda.addressed("padda* @", "@ 0000 1100 0110", steps, None, unit=4)
    lda.addressed("padda @", "@ 1100 1110", by_words, None, unit=4)
    st.addressed("padds* @", "@ 0000 1100 0101", steps, None, unit=4)
    st.addressed("padds @", "@ 1100 1101", by_words, None, unit=4)
    ldb.addressed("paddb* @", "@ 11 000 01", _register_modes("", "010", "100", "110"), None, unit=4)
    ldb.addressed("paddb @", "@ 10", {Mode.POST_IMM: "ptr step:6 11 step:3"}, None, unit=4)
    stack = {"ptr": update("sp"), "step": signed(13, 32)}
    lda.add("padda [ptr], #step", "step 1100 1010", stack, mode=Mode.POST_IMM)
    stack = stack | {"step": signed(12, 32)}
    ldb.add("paddb [ptr], #step", "step:9 11 step:3 00", stack, mode=Mode.POST_IMM)


def _vectors() -> None:
    w, am = {"dst": write(W, 7)}, {"dst": write(AM, 7)}
    lda.addressed("vlda* dst, @", "@ dst 111", _LONG, loading(32), w, f"{LOAD} w.wa@7")
    lda.addressed("vlda* dst, @", "@ dst 10", _LONG, loading(32), am, f"{LOAD} acc.wm@7")
    lda.addressed("vlda.128 dst, @", "@ 1 0*9 dst 111", _PLAIN, loading(16), w, f"{LOAD} w.wa@7")
    ldb.addressed("vldb* dst, @", "@ dst 01", _SHORT, loading(32), w, ACCESS)
    modes = _register_modes("000", "010", "100", "110")
    ldb.addressed("vldb*.128 dst, @", "@ dst 11", modes, loading(16), w, ACCESS)
    for code, lane in enumerate((16, 32, 64)):
        for high, half in enumerate(("lo", "hi")):
            text, bits = f"vldb.4x{lane}.{half} dst, src", f"src {high} {binary(code, 2)} 1 dst 11"
            ldb.add(text, bits, w | {"src": read(W)}, f"{LOAD} w.rs@1", memory=loading(32))
    w, am = {"src": read(W)}, {"src": read(AM)}
    st.addressed("vst* src, @", "@ src 111", _LONG, storing(32), w, f"{STORE} w.rs@1")
    st.addressed("vst*.128 src, @", "@ src 011", _LONG, storing(16), w, f"{STORE} w.rs@1", unit=32)
    st.addressed("vst* src, @", "@ src 01", _LONG, storing(32), am, f"{STORE} acc.rm@1")


def _converting() -> None:
    late = Memory(32, store=7)
    for long, wide, narrow, accumulator in conversions.widths():
        for bit, sign, implicit in conversions.signs("crUPSSign", 7):
            bits = f"{bit} dst 100" if accumulator is BM else f"1 dst {bit} 000"
            lda.addressed(
                f"vlda*.ups.s{wide}.{sign}{narrow} dst, shift, @",
                f"@ shift {long} {bits}",
                _SHORT,
                loading(32),
                {"dst": write(accumulator, 9)} | conversions.widening(7, 8) | implicit,
                f"{LOAD} ups@7 acc.wm@9",
            )
        for bit, sign, implicit in conversions.signs("crSRSSign"):
            st.addressed(
                f"vst*.srs.{sign}{narrow}.s{wide} src, shift, @",
                f"@ shift {long} {bit} src {'110' if accumulator is BM else '0010'}",
                _SHORT,
                late,
                {"src": read(accumulator)} | conversions.narrowing() | implicit,
                "acc.rm@1 srs@1 part_word?@3 store@4",
            )
    text, operands = "vlda*.conv.fp32.bf16 dst, @", {"dst": write(BM, 7)}
    lda.addressed(text, "@ 0010 dst 000", _SHORT, loading(32), operands, f"{LOAD} acc.wm@7")
    text, operands = "vst*.conv.bf16.fp32 src, @", {"src": read(BM), **conversions.TO_BF16}
    st.addressed(text, "@ 0100 src 111", _SHORT, late, operands, "acc.rm@1 store@2 part_word?@3")


def _packing() -> None:
    modes = _register_modes("001", "011", "101", "111")
    for long, narrow in enumerate((4, 8)):
        for bit, sign, implicit in conversions.signs("crUnpackSign", 7):
            text = f"vldb*.unpack.{sign}{2 * narrow}.{sign}{narrow} dst, @"
            operands = {"dst": write(X, 7)} | implicit
            ldb.addressed(text, f"@ dst {bit} {long} 0", modes, loading(32), operands, ACCESS)
        for bit, sign, implicit in conversions.signs("crPackSign"):
            text = f"vst*.pack.{sign}{narrow}.{sign}{2 * narrow} src, @"
            operands = {"src": read(X), "saturation": read("crSat")} | implicit
            bits = f"@ {bit} {long} 00 src 1010"
            st.addressed(text, bits, _SHORT, storing(32), operands, f"{STORE} w.rs@1")


def _compressed() -> None:
    """Loads that expand compressed or sparse data. `DP` is their position in it."""
    kinds = {"compr": "", "sparse.4": ".4", "sparse.8": ".8", "sparse.16": ".16"}
    for code, (kind, lane) in enumerate(kinds.items()):
        name, number = kind.removesuffix(lane), binary(code, 2)
        state = {"ptr": update(P)} | ({"flags": write("srSparse_of", 6)} if lane else {})
        looks, moves = state | {"position": read("DP", 6)}, state | {"position": update("DP", 6)}
        dst = {"dst": write(QW if lane else W, 7), "underflow": write("srCompr_uf", 5)}
        into = f"1 {number} 1000 dst 00" if lane else "10010 dst 00"
        for verb, syntax, bits, operands in (
            ("fill", "[ptr]", f"ptr 0 0 {number} 1 0*8", looks),
            ("reset", "[ptr]", f"ptr 1 0 {number} 1 0*8", moves),
            ("pop", "dst, [ptr]", f"ptr 0 {into}", moves | dst),
            ("peek", "dst, [ptr]", f"ptr 1 {into}", looks | dst),
        ):
            text = f"vldb.{name}.{verb}{lane} {syntax}"
            ldb.add(text, bits, operands, ACCESS, mode=Mode.PLAIN, memory=loading(32))


def _cascades() -> None:
    enable, uses = {"enable": read("crSCDEn", 5)}, "lock?@2-7 w.wa@7 acc.wm@7"
    lda.add("vmov dst, SCD", "0*13 dst 10", enable | {"dst": write(TO_512, 7)}, uses)
    for bit, half in enumerate(("lo", "hi")):
        operands = enable | {"dst": write(CM, 7)}
        lda.add(f"vmov.{half} dst, SCD", f"0000001110000 dst {bit} 100", operands, uses)
    operands = {"src": read(TO_512), "enable": read("crMCDEn")}
    st.add("vmov MCD, src", "0000111110000 src 10", operands, "w.rs@1 lock?@2-7")


lda.add("nopa", "0*21")
ldb.add("nopb", "0*16")
st.add("nops", "0*21")
_scalars()
_pointers()
_vectors()
_converting()
_packing()
_compressed()
_cascades()
