"""AIE2P's loads, stores, pointer additions and cascades."""

from npubench.npu.isa.aie2p import conversions
from npubench.npu.isa.aie2p.registers import (
    BM,
    CM,
    DM,
    FIFO,
    FIFO_READS,
    FIFO_WRITES,
    LOAD_WRITES,
    STORE_READS,
    STORED,
    W,
    Y,
)
from npubench.npu.isa.common import ACCESS, LOAD, STORE, Q, R, X, loading, storing
from npubench.npu.isa.forms import Memory, Mode
from npubench.npu.isa.notation import M, Modes, Slot, binary
from npubench.npu.isa.operands import read, signed, update, write

SLOTS = lda, ldb, st, lng = [Slot(name) for name in ("lda", "ldb", "st", "lng")]

_STEPS = {
    Mode.POST_REG: "ptr step 010",
    Mode.POST_IMM: "ptr step:4 11",
    Mode.POST_2D: "ptr step 100",
    Mode.POST_3D: "ptr 0 step 110",
}
_MODES: Modes = {Mode.OFFSET_REG: "ptr offset 000", Mode.OFFSET_IMM: "ptr offset:4 01"} | _STEPS
_STACK: Modes = {Mode.STACK: "offset:9"}


def _plain() -> None:
    """Each has one opcode for the six modes, and another for the stack."""
    vector, accumulator = {"*": "w.wa"}, {"*": "acc.wm"}
    for name, kind, size, ports, bits, stack_bits in (
        ("lda*", STORED, 4, LOAD_WRITES, "1101", "0010"),
        ("lda*", Q, 16, vector, "001001111", "101001111"),
        ("vlda*.128", W, 16, vector, "000011", "100011"),
        ("vlda*", W, 32, vector, "110011", "001011"),
        ("vlda*", X, 64, vector, "0110111", "1110111"),
        ("vlda*", BM, 64, accumulator, "101011", "011011"),
        ("vlda*", FIFO, 64, FIFO_WRITES, "00001111", "10001111"),
    ):
        dst = {"dst": write(kind, 7, ports=ports)}
        lda.addressed(f"{name} dst, @", f"@ dst {bits}", _MODES, loading(size), dst, LOAD)
        lda.addressed(f"{name} dst, @", f"@ dst {stack_bits}", _STACK, loading(size), dst, LOAD)
    vector = {"*": "w.rs"}
    for name, kind, size, ports, bits, stack_bits in (
        ("st*", STORED, 4, STORE_READS, "0011", "1011"),
        ("st*", Q, 16, vector, "000110110", "100110110"),
        ("vst*.128", W, 16, vector, "011100", "111100"),
        ("vst*", W, 32, vector, "010101", "110101"),
        ("vst*", X, 64, vector, "0100110", "1100110"),
        ("vst*", BM, 64, {}, "001101", "101101"),
        ("vst*", FIFO, 64, FIFO_READS, "01010110", "11010110"),
    ):
        src = {"src": read(kind, ports=ports)}
        st.addressed(f"{name} src, @", f"@ src {bits}", _MODES, storing(size), src, STORE)
        st.addressed(f"{name} src, @", f"@ src {stack_bits}", _STACK, storing(size), src, STORE)


def _second_load_unit() -> None:
    uses = f"{ACCESS} w.wb@7"
    for name, kind, size, bits in (
        ("vldb*.128", W, 16, "000"),
        ("vldb*", W, 32, "001"),
        ("vldb*", X, 64, "1101"),
    ):
        dst = {"dst": write(kind, 7)}
        ldb.addressed(f"{name} dst, @", f"@ dst {bits}", _MODES, loading(size), dst, uses)
    for kind, size, bits in ((X, 32, "@ dst sign 010"), (Y, 64, "@ dst 0 sign 011")):
        operands = {"dst": write(kind, 7)} | conversions.UNPACKING
        ldb.addressed("vldb*.unpack dst, sign, @", bits, _MODES, loading(size), operands, uses)
    for code, lane in enumerate((16, 32, 64)):
        for high, half in enumerate(("lo", "hi")):
            text, bits = f"vldb.4x{lane}.{half} dst, src", f"src {high} {binary(code, 2)} 1 dst 100"
            operands = {"dst": write(W, 7), "src": read(W)}
            ldb.add(text, bits, operands, f"{uses} w.rs@1 load@2", memory=loading(32))


def _parts_of_words() -> None:
    for half, size in enumerate((1, 2)):
        for bit, sign in enumerate("su"):
            text, bits = f"lda*.{sign}{8 * size} dst, @", f"@ dst {half} {bit} 0101"
            lda.addressed(text, bits, _MODES, loading(size), {"dst": write(R, 7)}, f"{LOAD} r.wa@7")
        lda.addressed(
            f"st*.s{8 * size} src, @",
            f"@ src {half} 01110",
            _MODES,
            Memory(size, load=5, store=11),
            {"src": read(R, 7)},
            "part_word@1-7 load@2 r.rs@7 store@8",
        )


def _tile_registers() -> None:
    memory, uses = Memory(4, load=4), "load@2 bus@2 r.wa@7"
    lda.addressed("lda.tm* dst, @", "@ dst 100111", _MODES, memory, {"dst": write(R, 7)}, uses)
    memory, uses = Memory(4, store=4), "r.rs@1 store@2 bus@2"
    st.addressed("st.tm* src, @", "@ src 111101", _MODES, memory, {"src": read(R)}, uses)


def _pointers() -> None:
    lda.addressed("padda* @", "@ 00011001111", _STEPS, None, unit=64)
    ldb.addressed("paddb* @", "@ 11100100", _STEPS, None, unit=64)
    st.addressed("padds* @", "@ 00010110110", _STEPS, None, unit=64)
    operands = {"ptr": update("sp"), "step": signed(13, 64)}
    lng.add("paddxm [ptr], #step", "step 0*26 111", operands, mode=Mode.POST_IMM)
    operands = operands | {"step": read(M)}
    lng.add("paddxm [ptr], step", "step 0*10 1 0*25 111", operands, mode=Mode.POST_REG)


def _converting() -> None:
    for ratio, kind, size, load_bits, store_bits in (
        ("2x", BM, 32, "shift sign 001", "shift sign 001"),
        ("2x", CM, 64, "shift sign 0110", "1 shift sign 000"),
        ("4x", CM, 32, "shift sign 1010", "0 shift sign 000"),
        ("4x", DM, 64, "shift sign 11110", "00 shift sign 010"),
    ):
        text = f"vlda*.ups.{ratio} dst, shift, sign, @"
        operands, uses = {"dst": write(kind, 9)} | conversions.widening(7), f"{LOAD} acc.wm@9"
        lda.addressed(text, f"@ dst {load_bits}", _MODES, loading(size), operands, uses)
        text = f"vst*.srs.{ratio} src, shift, sign, @"
        operands, uses = {"src": read(kind)} | conversions.NARROWING, "part_word?@3 store@4"
        st.addressed(text, f"@ src {store_bits}", _MODES, Memory(size, store=7), operands, uses)
    for kind, size, load_bits, store_bits in (
        (BM, 32, "010011", "100101"),
        (CM, 64, "1010111", "1000110"),
    ):
        text, operands = "vlda*.conv.fp32.bf16 dst, @", {"dst": write(kind, 7)}
        lda.addressed(
            text, f"@ dst {load_bits}", _MODES, loading(size), operands, f"{LOAD} acc.wm@7"
        )
        text, operands = "vst*.conv.bf16.fp32 src, @", {"src": read(kind)} | conversions.TO_BF16
        st.addressed(text, f"@ src {store_bits}", _MODES, storing(size), operands, STORE)
    for kind, size, bits in ((X, 32, "@ src sign 000101"), (Y, 64, "@ src 0 sign 011101")):
        text, operands = "vst*.pack src, sign, @", {"src": read(kind)} | conversions.PACKING
        st.addressed(text, bits, _MODES, storing(size), operands, f"{STORE} w.rs@1")


def _cascades() -> None:
    """A word of the cascade has 512 bits. A number in the mnemonic, or `part`, places it."""
    enable, uses = {"enable": read("crscden", 5)}, "cascade@7"
    lda.add("vmov dst, scd", "0*6 100 dst 0111011", enable | {"dst": write(X, 7)}, f"{uses} w.wa@7")
    uses += " acc.wm@7"
    lda.add("vmov dst, scd", "0*9 dst 111011", enable | {"dst": write(BM, 7)}, uses)
    half, whole = (enable | {"dst": write(kind, 7)} for kind in (CM, DM))
    for part in range(2):
        lda.add(f"vmov.{part} dst, scd", f"0*6 010 dst {part} 111011", half, uses)
    for part in range(4):
        lda.add(f"vmov.{part} dst, scd", f"0*6 110 dst {binary(part, 2)} 111011", whole, uses)
    operands = whole | {"part": read("r31", 5)}
    lda.add("vmov dst, scd, part", "0*6 001 dst 00111011", operands, f"{uses} r.rm@5")
    operands = whole | {"part": update("r31", 5)}
    lda.add("vmov dst, scd, part++", "0*6 101 dst 00111011", operands, f"{uses} r.wm@5")
    enable = {"enable": read("crmcden")}
    st.add("vmov mcd, src", "000110 000 src 000100", enable | {"src": read(BM)})
    st.add("vmov mcd, src", "000111 000 src 0000100", enable | {"src": read(X)}, "w.rs@1")


lda.add("nopa", "0*9 01011001111")
ldb.add("nopb", "0*14 100")
st.add("nops", "0*9 01010110110")
_plain()
_second_load_unit()
_parts_of_words()
_tile_registers()
_pointers()
_converting()
_cascades()
