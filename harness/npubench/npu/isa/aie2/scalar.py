"""AIE2's scalar arithmetic, moves, jumps, locks and streams."""

from npubench.npu.isa import common
from npubench.npu.isa.aie2.registers import (
    CONSTANT,
    CONTROL,
    LOAD_PORTS,
    MOVE_PORTS,
    PAIR,
    SCALAR,
    STORED,
)
from npubench.npu.isa.common import R
from npubench.npu.isa.forms import Flow
from npubench.npu.isa.notation import M, P, Slot, binary
from npubench.npu.isa.operands import read, signed, unsigned, update, write

SLOTS = alu, lng, mv, lda, st = [Slot(name) for name in ("alu", "lng", "mv", "lda", "st")]


def _arithmetic() -> None:
    common.arithmetic(alu, "srCarry", "111000", "r.wx@1")
    two = {"dst": write(R), "a": read(R), "b": read(R)}
    alu.add("mul dst, a, b", "a dst b 11111", two | {"dst": write(R, 2)}, "r.wx@2")
    alu.add("divs dst, state, a, b", "a dst b 10100", two | {"state": update("r31")}, "r.wx@1")
    for bit, test in enumerate(("eqz", "nez")):
        operands = two | {"test": read("r27")}
        alu.add(f"sel.{test} dst, a, b, test", f"a dst b {bit} 1100", operands, "r.wx@1")
    operands = {"dst": write(SCALAR, ports=MOVE_PORTS), "a": read(R), "b": signed(6)}
    mv.add("add.nc dst, a, #b", "dst a b:4 11 b:2 11", operands)


def _moves() -> None:
    dst = {"dst": write(SCALAR, ports=MOVE_PORTS)}
    mv.add("nopm", "0*16 111000")
    mv.add("mov dst, src", "dst src 10110010", dst | {"src": read(SCALAR)}, "p.rm@1")
    mv.add("mov dst, #src", "dst src:9 11 src:1 100", dst | {"src": signed(10)})
    lng.add("movxm dst, #src", "src:20 dst src:12 001", dst | {"src": signed(32)})
    operands = {"dst": write(CONSTANT, ports=LOAD_PORTS), "src": signed(11)}
    lda.add("mova dst, #src", "src 00 dst 1", operands)
    operands = {"dst": write(CONTROL), "src": read(R)}
    alu.add("movx dst, src", "src dst 00001000000", operands, "r.wx@1")
    mv.add("mov dst, cntr", "0000 dst 000000100110010", {"dst": write(PAIR)})
    for delay in range(1, 7):
        high, low = divmod(delay - 1, 2)
        bits = f"dst {binary(high, 2)} src {low} 1110010"
        operands = {"dst": write(R, delay + 1), "src": read(SCALAR)}
        mv.add(f"mov.d{delay} dst, src", bits, operands, f"p.rm@1 r.wm@{delay + 1}")


def _control() -> None:
    common.direct_jumps(lng, "")
    common.locks(alu, "00100", "lock@2-5", "lock@2-5")
    target = {"target": read(P)}
    link = target | {"link": write("lr", 4)}
    counted = target | {"dst": write(R), "test": read(R), "carry": write("srCarry")}
    alu.add("j target", "0*10 target 0001000", target, "p.rm@1", flow=Flow.JUMP)
    alu.add("jl target", "0*10 target 0101000", link, "p.rm@1", flow=Flow.CALL)
    alu.add(
        "jnzd dst, test, target", "test dst target 0011000", counted, "p.rm@1", flow=Flow.BRANCH
    )
    alu.add("ret target", "0*13 0110000", {"target": read("lr")}, flow=Flow.RETURN)
    alu.add("done", "0*13 0010000", uses="done@4-6")
    alu.add("event #id", "id 0*11 0100000", {"id": unsigned(2)})


def _streams() -> None:
    for bit, waiting in enumerate(("", ".nb")):
        operands = {"dst": write(R, 7), "status": write("srSS0", 8)}
        lda.add(f"mov{waiting} dst, SS", f"{bit} 0*9 110 dst 000", operands, "lock?@1-7 r.wa@7")
    for suffix, tail, bits, last in common.STREAM_ENDINGS:
        ending = {**last, "status": write("srMS0", 3)} if ".nb" in suffix else {**last}
        word = ending | {"src": read(STORED)}
        packet = ending | {"id": read(R), "type": unsigned(3)}
        control = ending | {"id": read(R), "address": read(M)}
        control |= {"words": unsigned(2), "action": unsigned(2)}
        st.add(
            f"mov{suffix} ms, src{tail}",
            f"{bits} 0001111000 src 0",
            word,
            "r.rv@1 p.rm@1 lock?@2-3",
        )
        st.add(
            f"mov.ph{suffix} ms, id, #type{tail}",
            f"{bits} 000 type 0100 id 100",
            packet,
            "r.rv@1 lock?@2-6",
        )
        st.add(
            f"mov.cph{suffix} ms, address, #words, #action, id{tail}",
            f"{bits} address action words 100 id 000",
            control,
            "r.rv@1 p.rm@1 lock?@2-6",
        )


_arithmetic()
_moves()
_control()
_streams()
