"""AIE2P's loads and stores through a FIFO register, which need no alignment.

The number in a mnemonic is the bits that move: 512, with exponents 544 or 576, and with a sparsity
mask 128 more. `level` holds how full the FIFO is.
"""

from npubench.npu.isa.aie2p import conversions
from npubench.npu.isa.aie2p.registers import DM, EX, QEX
from npubench.npu.isa.common import QX, X
from npubench.npu.isa.forms import Memory, Mode
from npubench.npu.isa.notation import DIMENSIONS, STEPS, Slot
from npubench.npu.isa.operands import in_order, numbered, read, tied, update, write

SLOTS = lda, ldb, st = [Slot(name) for name in ("lda", "ldb", "st")]

_STEP_BITS = {
    Mode.PLAIN: "000",
    Mode.POST_REG: "step",
    Mode.POST_2D: "step",
    Mode.POST_3D: "0 step",
}
_LOADING = {
    "ptr": update(in_order(numbered("p", 2))),
    "fifo": tied("ptr", update(in_order(numbered("lf", 2)), 7)),
    "level": tied("ptr", update(in_order(numbered("r", 2, start=24)))),
}
_LOAD = Memory(64, load=5)
_POPPED = {512: (X, "dst"), 544: (EX, "dst"), 576: (EX, "dst")}
_POPPED |= {640: (QX, "dst 00"), 704: (QEX, "dst 00")}

# A pop's opcode is split around the pointer and the step. One for each mode of `_STEP_BITS`.
_FIRST_UNIT = {
    512: ("00 000", "10 010", "01 100", "11 000"),
    544: ("01 000", "11 010", "00 010", "10 100"),
    576: ("10 000", "01 010", "11 100", "00 100"),
    640: ("00 110", "01 001", "00 001", "01 110"),
    704: ("10 110", "11 001", "10 001", "11 110"),
}
_SECOND_UNIT = {
    512: ("00 000", "01 010", "11 100", "00 100"),
    544: ("11 000", "00 110", "10 010", "01 100"),
    576: ("01 000", "11 010", "00 010", "10 100"),
    640: ("10 110", "11 001", "10 001", "11 110"),
    704: ("01 110", "00 101", "01 001", "00 001"),
}


def _state(mode: Mode) -> str:
    return "[ptr, fifo, level]" if mode is Mode.PLAIN else "[ptr, fifo, level, step]"


def _loads() -> None:
    first, second = "part_word?@1 load@2 load_fifo.r@7 load_fifo.w@7", "part_word?@1"
    flags = {"flags": write("srfifo_uf", 3)}
    for slot, opcodes, tail, uses in (
        (lda, _FIRST_UNIT, "0010111", f"{first} w.wa@8"),
        (ldb, _SECOND_UNIT, "0101", f"{second} w.wb@8"),
    ):
        for width, (kind, dst) in _POPPED.items():
            for (mode, step), opcode in zip(_STEP_BITS.items(), opcodes[width], strict=True):
                high, low = opcode.split()
                text = f"v{slot.name}.pop.{width}{DIMENSIONS.get(mode, '')} dst, {_state(mode)}"
                operands = {"dst": write(kind, 8), **_LOADING, **STEPS[mode], **flags}
                bits = f"{high} ptr {step} {low} {dst} {tail}"
                slot.add(text, bits, operands, uses, mode=mode, memory=_LOAD)
    state = _state(Mode.PLAIN)
    extra = _LOADING | {"extra": update("lfe", 7), "early": read("r30"), "late": read("r30", 7)}
    popped = extra | flags | {"dst": write(X, 8)}
    for slot, text, bits, operands, uses in (
        (lda, "vlda.fill.512", "00 ptr 000 101 0000 0010111", _LOADING, first),
        (ldb, "vldb.fill.512", "10 ptr 000 101 0000 0101", _LOADING, second),
        (ldb, "vldb.fillx.512", "01 ptr 000 101 0000 0101", extra, second),
        (ldb, "vldb.popx.512 dst,", "10 ptr 000 000 dst 0101", popped, f"{second} w.wb@8"),
    ):
        slot.add(f"{text} {state}", bits, operands, uses, mode=Mode.PLAIN, memory=_LOAD)


def _stores(converts: bool) -> None:
    """A conversion holds the store back by two stages."""
    stage = 4 if converts else 2
    state = {"ptr": update("p2"), "fifo": update("sf", stage), "level": update("r26")}
    state |= {"overflow": write("srfifo_of", 2)}
    memory = Memory(64, store=stage + 4)
    waiting = "4" if converts else "1-2"
    uses = f"r.rm@1 r.wm@1 part_word?@{waiting} store@{stage + 1}"
    for (mode, step), code in zip(_STEP_BITS.items(), ("00", "11", "01", "10"), strict=True):
        text = f"vst.flush.512{'.conv' * converts}{DIMENSIONS.get(mode, '')} {_state(mode)}"
        bits = f"{code} {converts:d} {step} 0*11 110"
        st.add(text, bits, {**state, **STEPS[mode]}, uses, mode=mode, memory=memory)
    pushed = {"512": X, "544": EX, "576": EX}
    if converts:
        state |= conversions.TO_BFP16
        pushed = {
            "576.conv.bfp16ebs8.fp32": DM,
            "544.conv.bfp16ebs16.ebs8": EX,
            "544.conv.bfp16ebs16.fp32": DM,
        }
    for code, (name, kind) in zip(("00", "01", "10"), pushed.items(), strict=True):
        text = f"vst.push.{name} src, {_state(Mode.PLAIN)}"
        bits = f"10 {converts:d} 1 {code} 000 src {'0' * (kind is DM)} 0000110"
        operands = state | {"src": read(kind, ports={"x": "w.rs", "ex": "w.rs"})}
        st.add(text, bits, operands, uses, mode=Mode.PLAIN, memory=memory)


_loads()
_stores(converts=False)
_stores(converts=True)
