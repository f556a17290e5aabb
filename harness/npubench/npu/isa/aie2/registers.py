"""AIE2's registers, their codes in each kind of operand, and the ports that they take."""

from npubench.npu.isa.common import DIMENSION_PARTS, PAIRS, Q, R, S, X, shared_registers
from npubench.npu.isa.notation import P
from npubench.npu.isa.operands import Registers, in_order, interleaved, numbered, series

_CONTROL = [
    *("crVaddSign", "crF2FMask", "crF2IMask", "crFPMask", "crMCDEn", "crPackSign"),
    *("crRnd", "crSCDEn", "crSRSSign", "crSat", "crUPSSign", "crUnpackSign"),
]
_STATUS = [
    *("srCarry", "srCompr_uf", "srF2FFlags", "srF2IFlags", "srFPFlags"),
    *("srMS0", "srSRS_of", "srSS0", "srSparse_of", "srUPS_of"),
]
_SPECIAL = ["ls", "DP", "lr", "CORE_ID", "le", "lc", "sp"]

CONTROL = in_order(_CONTROL)
PAIR = in_order(PAIRS[8:])
MASK = in_order(numbered("r", 8, start=16))
INDEX = in_order(numbered("r", 4, start=16))
W = in_order(interleaved("wl wh", 12))
Y = in_order(numbered("y", 4, start=2))
QW = in_order(interleaved("qwh qwl", 4))
AM = in_order(interleaved("amll amlh amhl amhh", 9))
BM = in_order(interleaved("bml bmh", 9))
CM = in_order(numbered("cm", 9))

_DIMENSIONS = [name for part in DIMENSION_PARTS for name in numbered(part, 8)]
_GENERAL = series(R.codes, 0, 4) | series(_DIMENSIONS, 2, 4)
STORED = Registers(7, _GENERAL | series(P.codes, 13, 16) | {"lr": 5})
CONSTANT = Registers(7, _GENERAL | series(P.codes, 13, 16) | {"lc": 21})
SCALAR = Registers(
    7,
    _GENERAL
    | series(P.codes, 3, 16)
    | series(S.codes, 11, 32)
    | series(_SPECIAL, 7, 16)
    | series(_CONTROL, 1, 8)
    | series(_STATUS, 5, 8),
)

# The `mv` slot numbers `w` registers by half, then by even or odd.
MOVED_W = Registers(
    5,
    {
        f"{half}{n}": 16 * high + 8 * (n % 2) + n // 2
        for high, half in enumerate(("wl", "wh"))
        for n in range(12)
    },
)
TO_256 = Registers(
    7,
    series(AM.codes, 1, 2)
    | {name: code << 2 for name, code in MOVED_W.codes.items()}
    | series(Q.codes, 2, 32),
)
FROM_256 = Registers(
    9,
    series(AM.codes, 1, 8)
    | {name: 0b110 << 6 | code for name, code in MOVED_W.codes.items()}
    | series(Q.codes, 0b111 << 6, 16),
)
TO_512 = Registers(6, series(BM.codes, 1, 2) | series(X.codes, 0, 4))
FROM_512 = Registers(9, series(BM.codes, 0, 16) | series(X.codes, 0b11 << 7))
SHUFFLED = Registers(
    5, series(X.codes, 0, 2) | series(numbered("bml", 8) + numbered("bmh", 8), 1, 2)
)

# A port is named by its register file, `r` or `w`, and a letter that tells the ports apart.
_ADDRESS_WRITES = {name: f"{name}.wm" for name in ("p", *DIMENSION_PARTS)}
_ANY_WRITE = " ".join(_ADDRESS_WRITES.values())
LOAD_PORTS = _ADDRESS_WRITES | {"r": "r.wa", "*": f"r.wa {_ANY_WRITE}"}
MOVE_PORTS = {name: f"r.wm {port}" for name, port in _ADDRESS_WRITES.items()} | {
    "r": "r.wm",
    "s": "r.wm",
    "*": f"r.wm {_ANY_WRITE}",
}

REGISTERS = shared_registers()
REGISTERS.add([*_CONTROL, *_STATUS, "DP", "CORE_ID"], 32)
REGISTERS.add(AM.codes, 256)
REGISTERS.add(interleaved("ql qh", 4), 64)
for n in range(9):
    REGISTERS.join(f"bml{n}", f"amll{n}", f"amlh{n}")
    REGISTERS.join(f"bmh{n}", f"amhl{n}", f"amhh{n}")
    REGISTERS.join(f"cm{n}", f"bml{n}", f"bmh{n}")
for n in range(4):
    REGISTERS.join(f"q{n}", f"ql{n}", f"qh{n}")
    REGISTERS.join(f"qwl{n}", f"wl{n}", f"ql{n}")
    REGISTERS.join(f"qwh{n}", f"wh{n}", f"qh{n}")
    REGISTERS.join(f"qx{n}", f"x{n}", f"q{n}")
