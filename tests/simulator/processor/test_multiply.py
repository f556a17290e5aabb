import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.lib.stride_tricks import sliding_window_view

from npubench.simulator.processor.core import CoreFault
from tests.simulator.processor.rig import AIE2, AIE2P, run

A, B = np.random.default_rng(0).integers(0, 256, (2, 128), np.uint8)
FIRST, SECOND = np.random.default_rng(1).integers(0, 256, (2, 256), np.uint8)
I8 = 776


def matrices(m, k, n):
    return lambda a, b: a[: m * k].reshape(m, k) @ b[: k * n].reshape(k, n)


def lanes(count, terms):
    return lambda a, b: (a[: count * terms] * b[: count * terms]).reshape(terms, count).sum(axis=0)


def convolution(outputs, taps, channels):
    def convolve(a, b):
        windows = sliding_window_view(a.reshape(-1, channels), taps, axis=0)[:outputs]
        return np.einsum("oct,tc->oc", windows, b.reshape(-1, channels)[:taps])

    return convolve


def two_channels(a, b):
    return np.einsum("mkc,knc->mnc", a[:32].reshape(4, 4, 2), b[:32].reshape(4, 4, 2))


# The mode without its signs, the bits of A and of B, and the product.
INTEGER_MODES = [
    (AIE2, 0, 8, 4, matrices(4, 16, 8)),
    (AIE2, 8, 8, 8, matrices(4, 8, 8)),
    (AIE2, 40, 8, 8, lanes(32, 2)),
    (AIE2, 72, 8, 8, convolution(4, 4, 8)),
    (AIE2, 104, 8, 8, convolution(8, 8, 4)),
    (AIE2, 136, 8, 8, convolution(32, 8, 1)),
    (AIE2, 16, 16, 8, matrices(4, 4, 8)),
    (AIE2, 48, 16, 8, two_channels),
    (AIE2, 24, 16, 16, matrices(4, 2, 8)),
    (AIE2, 56, 16, 16, lanes(32, 1)),
    (AIE2, 2, 32, 16, matrices(4, 2, 4)),
    (AIE2, 18, 16, 8, matrices(2, 8, 8)),
    (AIE2, 50, 16, 8, matrices(4, 8, 4)),
    (AIE2, 26, 16, 16, matrices(2, 4, 8)),
    (AIE2, 58, 16, 16, matrices(4, 4, 4)),
    (AIE2, 90, 16, 16, lanes(16, 2)),
    (AIE2, 122, 16, 16, convolution(16, 4, 1)),
    (AIE2P, 8, 8, 8, matrices(8, 8, 8)),
    (AIE2P, 0, 8, 4, matrices(4, 16, 16)),
    (AIE2P, 40, 8, 8, lanes(64, 2)),
    (AIE2P, 24, 16, 16, matrices(8, 2, 8)),
    (AIE2P, 2, 32, 16, matrices(4, 2, 8)),
    (AIE2P, 26, 16, 16, matrices(4, 4, 8)),
    (AIE2P, 58, 16, 16, convolution(4, 4, 8)),
    (AIE2P, 72, 8, 8, convolution(8, 8, 8)),
    (AIE2P, 16, 16, 8, matrices(8, 4, 8)),
    (AIE2P, 56, 16, 16, lanes(64, 1)),
    (AIE2P, 90, 16, 16, lanes(32, 2)),
]


def numbers(data, bits, signed):
    kind = "i" if signed else "u"
    if bits == 4:
        return (np.column_stack([data << 4, data]).view(f"{kind}1").ravel() >> 4).astype("i8")
    return data.view(f"{kind}{bits // 8}").astype("i8")


@pytest.mark.parametrize(("isa", "mode", "a_bits", "b_bits", "product"), INTEGER_MODES)
def test_integer_modes(isa, mode, a_bits, b_bits, product):
    text, accumulator = "vmac cm0, cm0, x0, x2, r0", "cm0"
    if isa is AIE2P:
        text, accumulator = "vmac dm0, dm0, y0, y1, r0", "dm0"
    dtype = "i8" if mode & 2 else "i4"
    for a_signed, b_signed in ((1, 1), (1, 0), (0, 1)):
        signs = a_signed << 9 | b_signed << 8
        rig = run(isa, text, y0=A, y1=B, r0=mode | signs, **{accumulator: FIRST})
        expected = product(numbers(A, a_bits, a_signed), numbers(B, b_bits, b_signed)).ravel()
        expected = FIRST.view(dtype)[: len(expected)] + expected.astype(dtype)
        assert rig.lanes(accumulator, dtype).tolist() == expected.tolist()


def test_a_narrow_operand_is_filled_up_with_zeros():
    rig = run(AIE2P, "vmul dm0, x0, x2, r0", y0=A, y1=B, r0=768 + 90)
    expected = lanes(32, 1)(numbers(A, 16, True), numbers(B, 16, True))
    assert rig.lanes("dm0", "i8").tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("text", "flags", "factors"),
    [
        ("vmul cm0, x0, x2, r0", 0, (0, 0, 1)),
        ("vnegmul cm0, x0, x2, r0", 0, (0, 0, -1)),
        ("vmsc cm0, cm0, x0, x2, r0", 0, (1, 0, -1)),
        ("vnegmac cm0, cm0, x0, x2, r0", 0, (-1, 0, -1)),
        ("vnegmsc cm0, cm0, x0, x2, r0", 0, (-1, 0, 1)),
        ("vaddmac cm0, cm0, cm1, x0, x2, r0", 0, (1, 1, 1)),
        ("vaddmsc cm0, cm0, cm1, x0, x2, r0", 0, (1, 1, -1)),
        ("vsubmac cm0, cm0, cm1, x0, x2, r0", 0, (1, -1, 1)),
        ("vsubmsc cm0, cm0, cm1, x0, x2, r0", 0, (1, -1, -1)),
        ("vaddmac cm0, cm0, cm1, x0, x2, r0", 1, (0, 1, 1)),
        ("vaddmac cm0, cm0, cm1, x0, x2, r0", 1 << 10, (1 << 16, 1, 1)),
        ("vaddmsc cm0, cm0, cm1, x0, x2, r0", 1 << 11, (1, 1, 1)),
        ("vaddmac cm0, cm0, cm1, x0, x2, r0", 3 << 12, (-1, -1, 1)),
        ("vadd cm0, cm0, cm1, r0", 0, (1, 1, 0)),
        ("vsub cm0, cm0, cm1, r0", 0, (1, -1, 0)),
        ("vnegadd cm0, cm0, cm1, r0", 0, (-1, -1, 0)),
        ("vnegsub cm0, cm0, cm1, r0", 0, (-1, 1, 0)),
        ("vneg cm0, cm0, r0", 0, (-1, 0, 0)),
        ("vmov.d cm0, cm1", 0, (0, 1, 0)),
        ("vclr cm0", 0, (0, 0, 0)),
    ],
)
def test_the_signs_of_the_terms(text, flags, factors):
    for mode, bits, shape, dtype in ((I8, 8, (4, 8, 8), "i4"), (826, 16, (4, 4, 4), "i8")):
        rig = run(AIE2, text, y0=A, y1=B, r0=mode | flags, cm0=FIRST, cm1=SECOND)
        product = matrices(*shape)(numbers(A, bits, True), numbers(B, bits, True)).ravel()
        terms = np.array([FIRST[:128].view(dtype), SECOND[:128].view(dtype), product])
        assert rig.lanes("cm0", dtype).tolist() == (factors @ terms).astype(dtype).tolist()


@pytest.mark.parametrize(
    ("isa", "text", "mode", "product"),
    [
        (AIE2, "vmsc.f bml0, bml0, x0, x2, r0", 28, matrices(4, 8, 4)),
        (AIE2, "vmsc.f bml0, bml0, x0, x2, r0", 60, lanes(16, 2)),
        (AIE2P, "vmsc.f dm0, dm0, y0, y1, r0", 60, lanes(64, 1)),
    ],
)
def test_bf16_modes(isa, text, mode, product):
    a, b, c = np.random.default_rng(2).integers(-100, 100, (3, 64)) / 4
    accumulator = text.split()[1].rstrip(",")
    operands = {"y0": a.astype(bfloat16), "y1": b.astype(bfloat16), accumulator: c.astype("f4")}
    rig = run(isa, text, r0=mode, **operands)
    expected = product(a, b).ravel()
    assert rig.lanes(accumulator, "f4").tolist() == (c[: len(expected)] - expected).tolist()


def test_bfp16_multiplies_by_a_transposed_b():
    exponents = np.random.default_rng(3).integers(120, 140, (2, 8), np.uint8)
    a, b = (data[:64].view("i1").reshape(8, 8) for data in (A, B))
    operands = {"ex0": np.append(A[:64], exponents[0]), "ex1": np.append(B[:64], exponents[1])}
    rig = run(AIE2P, "vmul.f dm0, ex0, ex1, r0", r0=780, **operands)
    a_scale, b_scale = 2.0 ** (exponents[..., None].astype(int) - 133)
    assert rig.lanes("dm0", "f4").tolist() == ((a * a_scale) @ (b * b_scale).T).ravel().tolist()
    assert rig.core.multiplies == 512


def test_a_mode_that_is_not_known_is_refused():
    with pytest.raises(CoreFault, match=r"`vmul cm0, x0, x2, r0` has the mode 1000, which"):
        run(AIE2, "vmul cm0, x0, x2, r0", r0=1000)
