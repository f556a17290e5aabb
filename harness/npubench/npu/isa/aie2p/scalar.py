"""AIE2P's scalar arithmetic, moves, jumps, locks and streams."""

from npubench.npu.isa import common
from npubench.npu.isa.aie2p.registers import (
    CONSTANT,
    CONTROL,
    CONTROL_WRITES,
    FROM_ADDRESS,
    FROM_SCALAR,
    LOAD_WRITES,
    MOVE_READS,
    MOVE_WRITES,
    PAIR,
    STORE_READS,
    STREAMED,
    TO_ADDRESS,
    TO_SCALAR,
    E,
)
from npubench.npu.isa.common import MOVE, R
from npubench.npu.isa.forms import Flow
from npubench.npu.isa.notation import M, P, Slot, binary
from npubench.npu.isa.operands import Operand, read, signed, tied, unsigned, update, write

SLOTS = alu, lng, mv, lda, st = [Slot(name) for name in ("alu", "lng", "mv", "lda", "st")]


def _arithmetic() -> None:
    common.arithmetic(alu, "srcarry", "100000", "")
    alu.add("popcount dst, a", "a dst 1001 100000", {"dst": write(R), "a": read(R)})
    two = {"dst": write(R), "a": read(R), "b": read(R)}
    product = two | {"dst": write(R, 2)}
    alu.add("mul dst, a, b", "a dst b 11111", product, "r.wa@2")
    operands = two | {"state": update("r31")}
    alu.add("divs dst, state, a, b", "a dst b 11000", operands, "r.rm@1 r.wm@1")
    for bit, name in enumerate(("mac", "msc")):
        operands = product | {"acc": tied("dst", read(R, 2))}
        alu.add(f"{name} dst, acc, a, b", f"a dst b {bit} 1100", operands, "r.wa@2")
    for bit, test in enumerate(("eqz", "nez")):
        operands = two | {"test": read("r27")}
        alu.add(f"sel.{test} dst, a, b, test", f"a dst b {bit} 0100", operands, "r.rm@1")
    operands, uses = two | {"dst": write(TO_SCALAR, ports=MOVE_WRITES)}, "r.rm@1 trace@1"
    mv.add("add.nc dst, a, #b", "dst a b 00", operands | {"b": signed(8)}, uses)
    mv.add("add.nc dst, a, b", "dst a b 01010", operands, f"{uses} r.rs@1")


def _from_fixed() -> dict[str, Operand]:
    return {
        "in_shift": read("s2"),
        "in_flags": write("srfpcnvfx2fl"),
        "in_flag_mask": read("crfpcnvfx2flmask"),
    }


def _to_fixed(stage: int) -> dict[str, Operand]:
    return {
        "out_shift": read("s3", stage),
        "out_flags": write("srfpcnvfl2fx", stage),
        "out_flag_mask": read("crfpcnvfl2fxmask", stage),
    }


def _floats() -> None:
    """Each function can convert its operand from fixed point, and its result to it."""
    moved = {"dst": write(R, 2), "a": read(R)}
    text = "mov dst, a.flt2fx, out_shift"
    alu.add(text, "a dst 0000101000", moved | _to_fixed(1), "to_fixed@1 r.wa@2")
    alu.add("mov dst, a.fx2flt, in_shift", "a dst 0001101000", moved | _from_fixed(), "r.wa@2")
    plain = {"dst": write(R, 4), "a": read(R)}
    plain |= {"flags": write("srfpnlf", 4), "flag_mask": read("crfpnlfmask", 4)}
    results = [("dst", {}, ""), ("dst.flt2fx, out_shift", _to_fixed(4), "to_fixed@4")]
    sources = [("a", {}), ("a.fx2flt, in_shift", _from_fixed())]
    for code, name in enumerate(("sqrt", "invsqrt", "inv")):
        for fixes, (dst, after, uses) in enumerate(results):
            for floats, (a, before) in enumerate(sources):
                bits = f"a dst {binary(code, 2)} {fixes} {floats} 001000"
                alu.add(f"{name} {dst}, {a}", bits, plain | before | after, f"r.wa@4 {uses}")


def _moves() -> None:
    dst = {"dst": write(TO_SCALAR, ports=MOVE_WRITES)}
    src = {"src": read(FROM_SCALAR, ports=MOVE_READS)}
    mv.add("nopm", "0*9 1101001010111")
    mv.add("mov dst, src", "dst src 00000111", dst | src, "column@1 trace@1")
    mv.add("mov dst, #src", "dst src 0101", dst | {"src": signed(11)})
    lng.add("movxm dst, #src", "src:20 dst src:12 001", dst | {"src": signed(32)})
    operands = {"dst": write(CONSTANT, ports=LOAD_WRITES), "src": signed(11)}
    lda.add("mova dst, #src", "src dst 00", operands)
    operands = {
        "dst": write(TO_ADDRESS, ports={name: LOAD_WRITES[name] for name in ("m", "dn", "dj")}),
        "src": read(FROM_ADDRESS, ports={"r": "r.rs"}),
    }
    st.add("movs dst, src", "dst src 0010110", operands)
    dst = {"dst": write(CONTROL, ports=CONTROL_WRITES)}
    alu.add("movx dst, #src", "src 011 dst 0*7", dst | {"src": unsigned(5)})
    alu.add("movx dst, src", "src 111 dst 0*7", dst | {"src": read(R)})
    mv.add("mov dst, cntr", "dst 0*6 101001010111", {"dst": write(PAIR)}, "r.wm@1")
    delayed = {"src": read(FROM_SCALAR, ports=MOVE_READS | {"p": "address.rm"})}
    for delay in range(1, 7):
        high, low = divmod(delay - 1, 2)
        bits = f"dst {binary(high, 2)} src {low} 0101011"
        operands = delayed | {"dst": write(R, delay + 1)}
        mv.add(f"mov.d{delay} dst, src", bits, operands, f"column@1 r.wm@{delay + 1}")
    to, origin = write(E, 2, MOVE), read(E, 1, MOVE)
    mv.add("mov dst, src", "dst 0 src 000 11100111", {"dst": to, "src": origin})
    mv.add("mov dst, src", "dst 1 src 000 11100111", {"dst": write(R, 2), "src": origin}, "r.wm@2")
    mv.add("mov dst, src", "dst 0 src 100 11100111", {"dst": to, "src": read(R)}, "r.rm@1")


def _control() -> None:
    common.direct_jumps(lng, "trace@1")
    common.locks(alu, "10000", "lock@1-4", "lock@1-4 r.rm@1")
    target, uses = {"target": read(P, ports=MOVE_READS)}, "trace@1"
    link = target | {"link": write("lr", 4)}
    counted = target | {"dst": write(R), "test": read(R), "carry": write("srcarry")}
    alu.add("j target", "0*5 10000 target 0*7", target, uses, flow=Flow.JUMP)
    alu.add("jl target", "0*5 11000 target 0*7", link, uses, flow=Flow.CALL)
    alu.add("jnzd dst, test, target", "test dst target 1000000", counted, uses, flow=Flow.BRANCH)
    alu.add("ret target", "0*5 101 0*12", {"target": read("lr")}, uses, flow=Flow.RETURN)
    alu.add("done", "0*5 001 0*12", uses="done@4-6")
    alu.add("event #id", "0 id 000 010 0*12", {"id": unsigned(1)})
    alu.add("event.warning", "10 000 010 0*12")
    alu.add("event.error", "11 000 010 0*12")


def _streams() -> None:
    for bit, waiting in enumerate(("", ".nb")):
        operands = {"dst": write(R, 7), "status": write("srss0", 8)}
        lda.add(f"mov{waiting} dst, ss", f"{bit} 0*8 dst 000111", operands, "r.wa@7")
    for suffix, tail, bits, last in common.STREAM_ENDINGS:
        ending, uses = {**last, "status": write("srms0", 3)}, "r.rm@1" if last else ""
        word = ending | {"src": read(STREAMED, ports=STORE_READS)}
        packet = ending | {"id": read(R), "type": unsigned(3)}
        control = ending | {"id": read(R), "address": read(M)}
        control |= {"words": unsigned(2), "action": unsigned(2)}
        st.add(f"mov{suffix} ms, src{tail}", f"{bits} 101 000 src 0100", word, uses)
        st.add(
            f"mov.ph{suffix} ms, id, #type{tail}",
            f"{bits} 100 type id 000100",
            packet,
            f"column@1 r.rs@1 {uses}",
        )
        st.add(
            f"mov.cph{suffix} ms, address, #words, #action, id{tail}",
            f"{bits} 0 action address id words 0100",
            control,
            f"r.rs@1 {uses}",
        )


_arithmetic()
_floats()
_moves()
_control()
_streams()
