import numpy as np
import pytest
from ml_dtypes import bfloat16

from tests.simulator.processor.rig import AIE2, AIE2P, OWN, Rig, both, nops, run

RANDOM = np.random.default_rng(0)
BYTES = RANDOM.integers(0, 256, 128, np.uint8)


def to_odd(x):
    return np.where(x % 1 == 0.5, 2 * np.floor(x / 2) + 1, np.rint(x))


ROUNDINGS = {
    0: np.floor,
    1: np.ceil,
    2: np.trunc,
    3: lambda x: np.sign(x) * np.ceil(abs(x)),
    8: lambda x: np.ceil(x - 0.5),
    9: lambda x: np.floor(x + 0.5),
    10: lambda x: np.sign(x) * np.ceil(abs(x) - 0.5),
    11: lambda x: np.sign(x) * np.floor(abs(x) + 0.5),
    12: np.rint,
    13: to_odd,
}
TO_I8 = {AIE2: ("vsrs.d8.s32 wl0, cm0, s0", "cm0", "crsrssign")}
TO_I8[AIE2P] = ("vsrs.4x wl0, cml0, s0, srssign0", "cml0", "srssign0")


def narrowed(isa, values, signed, **registers):
    text, accumulator, sign = TO_I8[isa]
    rig = run(
        isa, text, **{accumulator: np.resize(values, 32).astype("i4"), sign: signed}, **registers
    )
    return rig.lanes("wl0", "i1" if signed else "u1")[: len(values)].tolist()


@both
def test_every_rounding_mode(isa):
    values = np.arange(-16, 16)
    for mode, rounded in ROUNDINGS.items():
        assert narrowed(isa, values, 1, s0=2, crrnd=mode) == rounded(values / 4).tolist(), mode


@both
@pytest.mark.parametrize(
    ("signed", "saturation", "expected"),
    [
        (1, 0, [-44, -128, -1, 127, -56, 44]),
        (1, 1, [-128, -128, -1, 127, 127, 127]),
        (1, 3, [-127, -127, -1, 127, 127, 127]),
        (0, 1, [0, 0, 0, 127, 200, 255]),
    ],
)
def test_every_saturation_mode(isa, signed, saturation, expected):
    assert narrowed(isa, [-300, -128, -1, 127, 200, 300], signed, crsat=saturation) == expected


@both
def test_a_negative_shift_goes_left(isa):
    assert narrowed(isa, [3, -5, 100], 1, s0=-2, crsat=1) == [12, -20, 127]


@pytest.mark.parametrize(
    ("isa", "up", "down", "accumulator", "narrow", "wide"),
    [
        (AIE2, "s32.s8 cm0, s0", "s8.s32 cm0, s0", "cm0", "i1", "i4"),
        (AIE2, "s32.d16 bml0, s0", "d16.s32 bml0, s0", "bml0", "u2", "i4"),
        (AIE2, "s64.s16 cm0, s0", "s16.s64 cm0, s0", "cm0", "i2", "i8"),
        (AIE2, "s64.s32 bml0, s0", "s32.s64 bml0, s0", "bml0", "i4", "i8"),
        (AIE2P, "4x dm0, s0, upssign0", "4x dm0, s0, srssign0", "dm0", "u1", "i4"),
        (AIE2P, "2x cml0, s0, upssign1", "2x cml0, s0, srssign1", "cml0", "i2", "i4"),
        (AIE2P, "4x cml0, s0, upssign1", "4x cml0, s0, srssign1", "cml0", "i2", "i8"),
        (AIE2P, "2x bmll0, s0, upssign1", "2x bmll0, s0, srssign1", "bmll0", "i4", "i8"),
    ],
)
def test_widening_loads_and_narrowing_stores(isa, up, down, accumulator, narrow, wide):
    source = f"vlda.ups.{up}, [p0, #0]{nops(8)} vst.srs.{down}, [p1, #0]"
    rig = Rig(isa, source).set(p0=OWN, p1=OWN + 256, s0=5)
    if isa is AIE2P:
        rig.set(crupsmode=int(wide == "i8"), crsrsmode=int(wide == "i8"))
    rig.put(OWN, BYTES)
    lanes = rig.finish().lanes(accumulator, wide)
    expected = BYTES.view(narrow)[: len(lanes)]
    assert lanes.tolist() == (expected.astype(wide) << 5).tolist()
    assert rig.get(OWN + 256, narrow, len(lanes) + 1).tolist() == [*expected, 0]


def test_widening_saturates():
    values = np.resize(np.int16([1, 30000, -30000]), 16)
    rig = run(AIE2, "vups.s32.s16 bml0, wl0, s0", wl0=values, s0=20, crsat=1)
    assert rig.lanes("bml0", "i4")[:3].tolist() == [2**20, 2**31 - 1, -(2**31)]


@pytest.mark.parametrize(
    ("isa", "unpack", "pack"),
    [
        (AIE2, "vunpack.s8.s4 x1, wl0", "vpack.s4.s8 wl2, x1"),
        (AIE2P, "vunpack x1, wl0, unpacksign1", "vpack wl2, x1, packsign1"),
    ],
)
def test_nibbles(isa, unpack, pack):
    rig = run(isa, f"{unpack}{nops(6)}{pack}", wl0=BYTES[:32])
    expected = np.column_stack([BYTES[:32] << 4, BYTES[:32]]).view("i1").ravel() >> 4
    assert rig.lanes("x1", "i1").tolist() == expected.tolist()
    assert rig.core.vector("wl2") == BYTES[:32].tobytes()


def test_packing_saturates():
    values = BYTES[:64].view("i2") >> 6
    rig = run(AIE2P, "vpack wl2, x1, packsign1", x1=values, crpacksize=1, crsat=1)
    assert rig.lanes("wl2", "i1").tolist() == values.clip(-128, 127).tolist()


@pytest.mark.parametrize(("isa", "accumulator"), [(AIE2, "bml0"), (AIE2P, "bmll0")])
def test_bf16(isa, accumulator):
    steps = np.outer([1, -1], 128 + np.arange(8) / 4).ravel()  # here bf16 holds whole numbers
    source = f"vconv.bf16.fp32 wl0, {accumulator}{nops(1)} vconv.fp32.bf16 {accumulator}, wl0"
    for mode, rounded in ROUNDINGS.items():
        rig = run(isa, source, **{accumulator: steps.astype("f4")}, crrnd=mode)
        assert rig.lanes(accumulator, "f4").tolist() == rounded(steps).tolist(), mode
    special = np.resize(np.uint32([0x7F80_0001, 0x7FFF_FFFF, 0xFF80_0000, 0x7F7F_FFFF]), 16)
    rig = run(isa, source, **{accumulator: special}, crrnd=12)
    assert rig.lanes("wl0", "u2")[:4].tolist() == [0x7F81, 0x7FFF, 0xFF80, 0x7F80]


@both
def test_floor_to_int32(isa):
    values = np.resize([1.3, -1.3, 1e30, -1e30], 16).astype(bfloat16)
    rig = run(isa, "vfloor.s32.bf16 x1, wl0, s0", wl0=values, s0=2)
    assert rig.lanes("x1", "i4")[:4].tolist() == [5, -6, 2**31 - 1, -(2**31)]


@pytest.mark.parametrize("mode", [0, 12])
def test_bfp16_shares_the_largest_exponent(mode):
    values = (RANDOM.uniform(-1.9, 1.9, (8, 8)) * 4.0 ** np.arange(8)[:, None]).astype("f4")
    values[0] = [1.999, 0, 0, 0, 0, 0, 0, 1]  # rounding up carries into the exponent
    rig = run(AIE2P, "vconv.bfp16ebs8.fp32 ex0, dm0", dm0=values, crrnd=mode)
    exponents = np.floor(np.log2(abs(values).max(axis=1)))
    exponents[0] += mode == 12
    mantissas = ROUNDINGS[mode](values / 2 ** (exponents[:, None] - 6))
    expected = mantissas.astype("i1").tobytes() + (exponents + 127).astype("u1").tobytes()
    assert rig.core.vector("ex0") == expected


@pytest.mark.parametrize(("name", "function"), [("vexp2", np.exp2), ("vtanh", np.tanh)])
def test_functions(name, function):
    values = np.linspace(-3, 3, 16, dtype="f4")
    rig = run(AIE2P, f"{name} wl0, bmll0", bmll0=values)
    assert rig.core.vector("wl0") == function(values).astype(bfloat16).tobytes()
