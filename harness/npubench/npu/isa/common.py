"""The registers, memory timing and scalar forms that AIE2 and AIE2P share."""

from npubench.npu.isa.forms import Flow, Memory
from npubench.npu.isa.notation import Operands, Slot, binary
from npubench.npu.isa.operands import (
    RegisterFile,
    Registers,
    in_order,
    interleaved,
    numbered,
    read,
    series,
    signed,
    unsigned,
    update,
    write,
)

R = in_order(numbered("r", 32))
S = in_order(numbered("s", 4))
X = in_order(numbered("x", 12))
Q = in_order(numbered("q", 4))
QX = in_order(numbered("qx", 4))
PAIRS = [f"r{low + 1}:r{low}" for low in range(0, 32, 2)]
DIMENSION_PARTS = ("m", "dn", "dj", "dc")  # step, size, stride and count

# A result that comes by a bypass reaches a reader on the same one a cycle early.
MOVE = {"*": "move"}
VECTOR = {"*": "vector"}
LOW_HALVES = dict.fromkeys(("wl", "x", "ex", "el", "eh"), "move")  # a `wh` alone has none

_BINARY = "add sub adc sbc and or xor eq ne ge lt geu ltu lshl ashl"
_UNARY = "clb clz extend.s8 extend.s16 extend.u8 extend.u16 eqz nez abs"


# A store of a byte or a half word reads the word first, and keeps other accesses away meanwhile.
ACCESS = "part_word?@1"
LOAD = f"{ACCESS} load@2"
STORE = f"{ACCESS} store@2"


def loading(size: int) -> Memory:
    return Memory(size, load=5)


def storing(size: int) -> Memory:
    return Memory(size, store=5)


def shared_registers() -> RegisterFile:
    registers = RegisterFile()
    registers.add([*R.codes, *S.codes, "lc"], 32)
    registers.add([*interleaved("p m dn dj dc", 8), "sp", "lr", "ls", "le"], 20)
    registers.add(interleaved("wl wh", 12), 256)
    for pair in PAIRS:
        registers.join(pair, *reversed(pair.split(":")))
    for n in range(8):
        registers.join(f"d{n}", *(f"{part}{n}" for part in DIMENSION_PARTS))
    for n in range(12):
        registers.join(f"x{n}", f"wl{n}", f"wh{n}")
    for n in range(6):
        registers.join(f"y{n}", f"x{2 * n}", f"x{2 * n + 1}")
    return registers


def arithmetic(alu: Slot, carry: str, unary_bits: str, uses: str) -> None:
    two = {"dst": write(R), "a": read(R), "b": read(R)}
    sets, chains = {"carry": write(carry)}, {"carry": update(carry)}
    carries = {"add": sets, "sub": sets, "abs": sets, "adc": chains, "sbc": chains}
    for code, name in enumerate(_BINARY.split()):
        operands = two | carries.get(name, {})
        alu.add(f"{name} dst, a, b", f"a dst b {binary(code, 4)} 1", operands, uses)
    alu.add("add dst, a, #b", "a dst b 110", two | {"b": signed(7)} | sets, uses)
    for code, name in enumerate(_UNARY.split()):
        operands = {"dst": write(R), "a": read(R)} | carries.get(name, {})
        alu.add(f"{name} dst, a", f"a dst {binary(code, 4)} {unary_bits}", operands, uses)
    counter = Registers(6, series(R.codes, step=2) | {"lc": 1})
    alu.add(
        "movx dst, #src", "src:5 dst src:6 010", {"dst": write(counter), "src": signed(11)}, uses
    )
    alu.add("nopx", "0*20")


def locks(alu: Slot, bits: str, uses: str, conditional_uses: str) -> None:
    conditions: list[tuple[str, str, Operands, str]] = [
        ("", "", {}, uses),
        (".cond", ", test", {"test": read("r26")}, conditional_uses),
    ]
    for acquires, verb in enumerate(("rel", "acq")):
        for conditional, (suffix, tail, test, taken) in enumerate(conditions):
            rest = f"0 {conditional} {acquires} value {bits}"
            operands = {"id": unsigned(6), "value": read(R), **test}
            alu.add(f"{verb}{suffix} #id, value{tail}", f"id 0 {rest}", operands, taken)
            operands = operands | {"id": read(R)}
            alu.add(f"{verb}{suffix} id, value{tail}", f"id 01 {rest}", operands, taken)


def direct_jumps(lng: Slot, branch_uses: str) -> None:
    target = {"target": unsigned(20)}
    link = target | {"link": write("lr", 4)}
    test = target | {"test": read(R)}
    lng.add("nopxm", "0*42")
    lng.add("j #target", "0*5 target 0*14 010", target, flow=Flow.JUMP)
    lng.add("jl #target", "0*5 target 0*14 100", link, flow=Flow.CALL)
    for bit, name in enumerate(("jz", "jnz")):
        bits = f"test target {bit} 0*13 110"
        lng.add(f"{name} test, #target", bits, test, branch_uses, flow=Flow.BRANCH)


# How a word that goes out on a stream ends: its suffix, last operand, bits and further operands.
STREAM_ENDINGS: list[tuple[str, str, str, Operands]] = [
    (f"{waiting}{suffix}", tail, f"{bit} {bits}", operands)
    for bit, waiting in enumerate(("", ".nb"))
    for suffix, tail, bits, operands in (
        ("", "", "00", {}),
        (".tlast", "", "01", {}),
        ("", ", last", "10", {"last": read("r28")}),
    )
]
