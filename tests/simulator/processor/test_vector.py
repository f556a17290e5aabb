import numpy as np
import pytest
from ml_dtypes import bfloat16

from tests.simulator.processor.rig import AIE2, AIE2P, both, run

A, B = np.random.default_rng(0).integers(0, 256, (2, 64), np.uint8)
B[8:16], A[16:24] = A[8:16], 0
JOINED = np.concatenate([A, B])

# The vector, and the lanes whose bit is set.
WITH_SIGN = {
    "vmax_lt": lambda a, b: (np.maximum(a, b), a < b),
    "vmin_ge": lambda a, b: (np.minimum(a, b), a >= b),
    "vsub_lt": lambda a, b: (a - b, a < b),
    "vsub_ge": lambda a, b: (a - b, a >= b),
    "vmaxdiff_lt": lambda a, b: (np.where(a < b, 0, a - b), a < b),
    "vabs_gtz": lambda a, b: (np.abs(a), a > 0),
    "vlt": lambda a, b: (None, a < b),
    "vge": lambda a, b: (None, a >= b),
}


def mask_register(bits):
    return "r17:r16" if bits == 8 else "r16"


def bits_of(rig, bits):
    return np.unpackbits(rig.lanes(mask_register(bits), "u1"), bitorder="little")[: 512 // bits]


@both
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4"])
def test_arithmetic_with_a_comparison(isa, dtype):
    bits, signed = 8 * int(dtype[1]), dtype[0] == "i"
    for name, reference in WITH_SIGN.items():
        vector, mask = reference(A.view(dtype), B.view(dtype))
        operands = ["x2"] * (vector is not None) + [mask_register(bits), "x0"]
        operands += ["x1"] * (name != "vabs_gtz") + [f"vaddsign{signed:d}"] * (isa is AIE2P)
        letter = "" if isa is AIE2P else "ds"[signed]
        rig = run(isa, f"{name}.{letter}{bits} {', '.join(operands)}", x0=A, x1=B)
        assert bits_of(rig, bits).tolist() == mask.tolist(), name
        assert vector is None or rig.core.vector("x2") == vector.tobytes(), name


@both
@pytest.mark.parametrize("bits", [8, 16, 32])
def test_sums_logic_and_selection(isa, bits):
    a, b, mask = A.view(f"i{bits // 8}"), B.view(f"i{bits // 8}"), mask_register(bits)
    chosen = np.unpackbits(B[:8], bitorder="little")[: len(a)]
    for text, expected, tested in [
        (f"vadd.{bits} x2, x0, x1", a + b, chosen),
        (f"vsub.{bits} x2, x0, x1", a - b, chosen),
        (f"vsel.{bits} x2, x0, x1, {mask}", np.where(chosen, b, a), chosen),
        (f"vaddsub.{bits} x2, x0, x1, {mask}", np.where(chosen, a - b, a + b), chosen),
        ("vband x2, x0, x1", a & b, chosen),
        ("vbor x2, x0, x1", a | b, chosen),
        (f"vbneg_ltz.s{bits} x2, {mask}, x0", ~a, a < 0),
        (f"vneg_gtz{'.' * (isa is AIE2P)}{bits} x2, {mask}, x0", -a, a > 0),
        (f"veqz.{bits} {mask}, x0", 0 * a, a == 0),
    ]:
        rig = run(isa, text, x0=A, x1=B, **{"r17:r16": B[:8]})
        assert rig.core.vector("x2") == expected.tobytes(), text
        assert bits_of(rig, bits).tolist() == tested.tolist(), text


@both
def test_bf16_is_compared_as_a_float(isa):
    a, b = np.random.default_rng(1).normal(size=(2, 32)).astype(bfloat16)
    rig = run(isa, "vmax_lt.bf16 x2, r16, x0, x1", x0=a, x1=b)
    assert rig.core.vector("x2") == np.maximum(a, b).tobytes()
    assert bits_of(rig, 16).tolist() == (a < b).tolist()


def transposed(dtype, rows, columns):
    return JOINED.view(dtype)[: rows * columns].reshape(rows, columns).T.tobytes()


# By the vendor's names: T16_8x4 is mode 28, and so on.
SHUFFLES = {
    0: JOINED[::2].tobytes(),
    3: JOINED.view("u2")[1::2].tobytes(),
    9: transposed("V16", 4, 2)[64:],
    10: A[:32].tobytes() + B[:32].tobytes(),
    12: transposed("V16", 2, 4)[:64],
    17: transposed("u4", 2, 16)[64:],
    20: np.column_stack([A, B]).tobytes()[:64],
    22: A.tobytes(),
    23: B.tobytes(),
    24: transposed("u2", 16, 4)[:64],
    27: transposed("u2", 4, 16)[64:],
    28: transposed("u2", 8, 4),
    29: transposed("u2", 4, 8),
    33: transposed("u4", 4, 8)[64:],
    34: transposed("u4", 4, 4),
    35: transposed("u1", 8, 8),
    38: A.view("u2").reshape(-1, 2)[:, ::-1].tobytes(),
    39: transposed("u2", 4, 4),
    45: transposed("u2", 2, 16),
    47: transposed("u1", 4, 8),
    48: transposed("u4", 8, 2),
    53: transposed("u2", 8, 8)[64:],
    54: A.view("u4")[::-1].tobytes(),
    55: A.view("u4").byteswap().tobytes(),
}


@both
def test_shuffles(isa):
    for mode, expected in SHUFFLES.items():
        if mode < 48 or isa is AIE2P:
            rig = run(isa, "vshuffle x2, x0, x1, r0", x0=A, x1=B, r0=mode)
            assert rig.core.vector("x2").startswith(expected), mode


@both
@pytest.mark.parametrize("size", [1, 2, 4, 8])
def test_single_lanes(isa, size):
    bits, scalar = 8 * size, "r17:r16" if size == 8 else "r16"
    a, lane = A.view(f"u{size}"), B[:size].tobytes()
    for text, expected in [
        (f"vbcst.{bits} x2, {scalar}", lane * len(a)),
        (f"vextbcst.{bits} x2, x0, #5", a[5].tobytes() * len(a)),
        (f"vextbcst.{bits} x2, x0, r29", a[3].tobytes() * len(a)),
        (f"vinsert.{bits} x2, x0, r29, {scalar}", a[:3].tobytes() + lane + a[4:].tobytes()),
        (f"vpush.hi.{bits} x2, x0, {scalar}", a[1:].tobytes() + lane),
        (f"vpush.lo.{bits} x2, {scalar}, x0", lane + a[:-1].tobytes()),
    ]:
        rig = run(isa, text, x0=A, r29=3, **{"r17:r16": B[:8]})
        assert rig.core.vector("x2") == expected, text


@pytest.mark.parametrize(
    ("isa", "text", "expected"),
    [
        (AIE2, "vextract.s16 r0, x0, r16", -30),
        (AIE2, "vextract.d16 r0, x0, r16", 2**16 - 30),
        (AIE2P, "vextract.16 r0, x0, #1, vaddsign1", -31),
        (AIE2P, "vextract.8 r0, x0, r16, vaddsign0", 256 - 31),
    ],
)
def test_an_extracted_lane_is_extended(isa, text, expected):
    assert run(isa, text, x0=np.arange(-32, 0, dtype="i2"), r16=2)["r0"] == expected


@both
def test_shifts(isa):
    for count in (0, 5, 64):
        rig = run(isa, "vshift x2, x0, x1, r0", x0=A, x1=B, r0=count)
        assert rig.core.vector("x2") == JOINED[count : count + 64].tobytes()
    rig = run(isa, "vshift.align x2, x0, s0, x1, r30", x0=A, x1=B, s0=2, r30=40)
    assert rig.core.vector("x2") == A[8:32].tobytes() + B[:40].tobytes()


def test_a_broadcast_that_is_shuffled():
    rig = run(AIE2P, "vextbcstshfl.64 x2, x0, r0, r29", x0=A, r0=2, r29=28)
    assert rig.lanes("x2", "u2").tolist() == np.repeat(A.view("u2")[8:12], 8).tolist()
