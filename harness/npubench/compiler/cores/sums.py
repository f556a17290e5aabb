"""How a block of C moves between memory and an accumulator."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from npubench.compiler.cores.operations import Cursor, Operation, op
from npubench.npu.dtypes import DType


class Sums(NamedTuple):
    """In all of these, `{}` stands for the accumulator's number."""

    load: str
    store: str
    parts: Sequence[str]  # the registers that a block fills, with any further operands
    widen: str = ""  # after the load, for a block too small for a converting one
    narrow: str = ""

    def loading(self, number: int, cursor: Cursor, size: int, step: int) -> Iterator[Operation]:
        parts = [part.format(number) for part in self.parts]
        yield from cursor.access([self.load], parts, size // len(parts), step)
        if self.widen:
            yield op(self.widen.format(number))

    def storing(self, number: int, cursor: Cursor, size: int, step: int) -> Iterator[Operation]:
        if self.narrow:
            yield op(self.narrow.format(number))
        parts = [part.format(number).replace("upssign", "srssign") for part in self.parts]
        yield from cursor.access([self.store], parts, size // len(parts), step)


_PLAIN = ("vlda", "vst")
_BF16 = ("vlda.conv.fp32.bf16", "vst.conv.bf16.fp32")
_SIXTEEN_BYTES = ("vldb.128", "vst.128", ["wl0"])
_AIE2_I16 = ("vlda.ups.s32.s16", "vst.srs.s16.s32")
_AIE2P_I16 = ("vlda.ups.2x", "vst.srs.2x")
_AIE2_QUARTERS = ("amll{}", "amlh{}", "amhl{}", "amhh{}")
_AIE2P_QUARTERS = ("bmll{}", "bmlh{}", "bmhl{}", "bmhh{}")

# By instruction set, the elements in a block, and their type. Integers are narrowed by a shift of
# 0, which s0 holds, and without saturation, so they wrap.
SUMS = {
    ("AIE2", 16, DType.F32): Sums(*_PLAIN, _AIE2_QUARTERS[:2]),
    ("AIE2", 16, DType.BF16): Sums(*_BF16, ["bml{}"]),
    ("AIE2", 16, DType.I32): Sums(*_PLAIN, _AIE2_QUARTERS[:2]),
    ("AIE2", 16, DType.I16): Sums(*_AIE2_I16, ["bml{}, s0"]),
    ("AIE2", 16, DType.I8): Sums(
        *_SIXTEEN_BYTES, "vups.s32.s8 cm{}, wl0, s0", "vsrs.s8.s32 wl0, cm{}, s0"
    ),
    ("AIE2", 32, DType.I32): Sums(*_PLAIN, _AIE2_QUARTERS),
    ("AIE2", 32, DType.I16): Sums(*_AIE2_I16, ["bml{}, s0", "bmh{}, s0"]),
    ("AIE2", 32, DType.I8): Sums("vlda.ups.s32.s8", "vst.srs.s8.s32", ["cm{}, s0"]),
    ("AIE2P", 16, DType.I32): Sums(*_PLAIN, _AIE2P_QUARTERS[:1]),
    ("AIE2P", 16, DType.I16): Sums(*_AIE2P_I16, ["bmll{}, s0, upssign1"]),
    ("AIE2P", 16, DType.I8): Sums(
        *_SIXTEEN_BYTES, "vups.4x cml{}, wl0, s0, upssign1", "vsrs.4x wl0, cml{}, s0, srssign1"
    ),
    ("AIE2P", 64, DType.F32): Sums(*_PLAIN, _AIE2P_QUARTERS),
    ("AIE2P", 64, DType.BF16): Sums(*_BF16, ["cml{}", "cmh{}"]),
    ("AIE2P", 64, DType.I32): Sums(*_PLAIN, _AIE2P_QUARTERS),
    ("AIE2P", 64, DType.I16): Sums(*_AIE2P_I16, ["cml{}, s0, upssign1", "cmh{}, s0, upssign1"]),
    ("AIE2P", 64, DType.I8): Sums("vlda.ups.4x", "vst.srs.4x", ["dm{}, s0, upssign1"]),
}
