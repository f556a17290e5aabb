"""AIE2P's registers, their codes in each kind of operand, and the ports that they take."""

from npubench.npu.isa.common import DIMENSION_PARTS, PAIRS, R, S, X, shared_registers
from npubench.npu.isa.notation import P
from npubench.npu.isa.operands import Registers, in_order, interleaved, numbered, series

PAIR = in_order(PAIRS)
MASK = in_order(numbered("r", 16, start=16))
W = in_order(interleaved("wh wl", 12))
Y = in_order(numbered("y", 6))
E = in_order(interleaved("el eh", 12))
EX = in_order(numbered("ex", 12))
EY = in_order(numbered("ey", 6))
QY = in_order(numbered("qy", 2))
QEX = in_order(numbered("qex", 4))
QEY = in_order(numbered("qey", 2))
BM = in_order(interleaved("bmll bmlh bmhl bmhh", 5))
SHUFFLED_BM = in_order(interleaved("bmll bmlh bmhl bmhh", 4))
CM = in_order(interleaved("cml cmh", 5))
DM = in_order(numbered("dm", 5))
FIFO = in_order(["lfh0", "lfl0", "lfe", "sfl", "lfh1", "lfl1", "sfh"])
MOVED_512 = Registers(6, series(BM.codes, 0, 2) | series(X.codes, 1, 4) | series(FIFO.codes, 3, 8))

# An operation chooses one of two registers that hold its sign.
_SIGNS = ["packsign", "srssign", "upssign", "unpacksign", "vaddsign"]
PACK_SIGN, SRS_SIGN, UPS_SIGN, UNPACK_SIGN, ADD_SIGN = (in_order(numbered(s, 2)) for s in _SIGNS)
_STATUS = [
    *("srcarry", "srf2bflags", "srf2fflags", "srf2iflags", "srfpcnvfl2fx", "srfpcnvfx2fl"),
    *("srfpflags", "srfpnlf", "srfifo_of", "srfifo_uf", "srms0", "srsrs_of", "srss0"),
    *("srsparse_of", "srups_of"),
]
_MODES = [
    *("crf2bmask", "crf2fmask", "crf2imask", "crfpmask", "crpacksize", "crrnd"),
    *("crsrsmode", "crsat", "crupsmode", "crunpacksize"),
]
CONTROL = Registers(
    5,
    series(_MODES, 0, 2)
    | series([f"{sign}0" for sign in _SIGNS], 1, 2)
    | series([f"{sign}1" for sign in _SIGNS], 17, 2)
    | {"crmcden": 11, "crscden": 27},
)


def _addressing(stems: str, first: int, apart: int, step: int) -> dict[str, int]:
    """Eight registers of each stem. Their numbers lie above the bits that choose the stem."""
    return {
        f"{stem}{n}": first + apart * index + step * n
        for index, stem in enumerate(stems.split())
        for n in range(8)
    }


def _counted_backwards(names: list[str], low_bits: int) -> dict[str, int]:
    """Five bits count the names, with the lowest of them in the highest place."""
    return {name: int(f"{n:05b}"[::-1], 2) << 2 | low_bits for n, name in enumerate(names)}


_SPECIAL = [
    *("upssign0", "upssign1", "unpacksign0", "unpacksign1", "vaddsign0", "vaddsign1"),
    *("crf2bmask", "crf2fmask", "crf2imask", "crfpcnvfl2fxmask", "crfpcnvfx2flmask", "crfpmask"),
    *("crfpnlfmask", "crmcden", "crpacksize", "crrnd", "crscden", "crsrsmode", "crsat"),
    *("crupsmode", "crunpacksize"),
]
_TAIL = ["lc", "le", "lr", "ls", "sp"]
_MOVED = (
    series(R.codes, 1, 4)
    | series(P.codes, 6, 16)
    | _addressing("m dn dj dc", 0, 4, 16)
    | series(S.codes, 14, 32)
    | series(_STATUS, 2, 8)
    | series(PACK_SIGN.codes, 30, 64)
    | series(SRS_SIGN.codes, 62, 64)
)
TO_SCALAR = Registers(7, _MOVED | _counted_backwards([*_SPECIAL, *_TAIL], 0b11))
FROM_SCALAR = Registers(7, _MOVED | _counted_backwards([*_SPECIAL, "core_id", *_TAIL], 0b11))
TO_ADDRESS = Registers(6, _addressing("dc dj dn m p", 0, 1, 8))
FROM_ADDRESS = Registers(
    7, series(R.codes, 0, 4) | series(P.codes, 2, 16) | _addressing("dc dj dn m", 1, 4, 16)
)
STORED = Registers(
    7,
    series(R.codes, 2, 4)
    | series(P.codes, 3, 16)
    | _addressing("m dn dj dc", 0, 4, 16)
    | series(interleaved("eh el", 12), 1, 4)
    | {"lr": 7},
)
STREAMED = Registers(
    7, series(R.codes, 0, 4) | series(P.codes, 13, 16) | _addressing("m dn dj dc", 2, 4, 16)
)
CONSTANT = Registers(7, {**STREAMED.codes, "lc": 21})

# A port is named by its register file, `r` or `w`, and a letter that tells the ports apart.
_ADDRESS_FILES = ("p", *DIMENSION_PARTS)
_ADDRESS_WRITES = {name: f"{name}.wm" for name in _ADDRESS_FILES}
_ADDRESS_READS = {name: f"address.rm {name}.rm" for name in _ADDRESS_FILES}
CONTROL_WRITES = {name: f"{name}.wm" for name in (*_MODES[:4], *_SIGNS)}
MOVE_WRITES = _ADDRESS_WRITES | CONTROL_WRITES | {"r": "r.wm"}
MOVE_READS = _ADDRESS_READS | {"r": "r.rm", "sp": "address.rm"}
LOAD_WRITES = _ADDRESS_WRITES | {"r": "r.wa", "el": "w.wa", "eh": "w.wa"}
STORE_READS = _ADDRESS_READS | {"r": "r.rs", "el": "w.rs", "eh": "w.rs"}
_FIFOS = {"lfl": "load_fifo", "lfh": "load_fifo", "lfe": "extra_fifo"}
_FIFOS |= {"sfl": "store_fifo", "sfh": "store_fifo"}
FIFO_WRITES = {name: f"fifo.w {port}.w" for name, port in _FIFOS.items()}
FIFO_READS = {name: f"fifo.r {port}.r" for name, port in _FIFOS.items()}

REGISTERS = shared_registers()
REGISTERS.add([*_SPECIAL, *_STATUS, *PACK_SIGN.codes, *SRS_SIGN.codes, "core_id", *E.codes], 32)
REGISTERS.add([*BM.codes, *FIFO.codes], 512)
REGISTERS.add(interleaved("ql qh", 4), 64)
REGISTERS.join("sf", "sfl", "sfh")
for n in range(5):
    REGISTERS.join(f"cml{n}", f"bmll{n}", f"bmlh{n}")
    REGISTERS.join(f"cmh{n}", f"bmhl{n}", f"bmhh{n}")
    REGISTERS.join(f"dm{n}", f"cml{n}", f"cmh{n}")
for n in range(12):
    REGISTERS.join(f"ex{n}", f"x{n}", f"el{n}", f"eh{n}")
for n in range(6):
    REGISTERS.join(f"ey{n}", f"ex{2 * n}", f"ex{2 * n + 1}")
for n in range(4):
    REGISTERS.join(f"q{n}", f"ql{n}", f"qh{n}")
    REGISTERS.join(f"qx{n}", f"x{n}", f"q{n}")
    REGISTERS.join(f"qex{n}", f"ex{n}", f"q{n}")
for n in range(2):
    REGISTERS.join(f"lf{n}", f"lfl{n}", f"lfh{n}")
    REGISTERS.join(f"qy{n}", f"qx{2 * n}", f"qx{2 * n + 1}")
    REGISTERS.join(f"qey{n}", f"qex{2 * n}", f"qex{2 * n + 1}")
