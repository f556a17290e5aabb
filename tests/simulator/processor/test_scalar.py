import numpy as np
import pytest

from tests.simulator.processor.rig import AIE2P, both, nops, run

PAIRS = [(0, 0), (5, -7), (-7, 5), (-(2**31), 2**31 - 1), (-1, -1), (0x1234_5678, 0x7FFF_00FF)]
BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "ge": np.greater_equal,
    "ltu": lambda a, b: a.view("u4") < b.view("u4"),
    "geu": lambda a, b: a.view("u4") >= b.view("u4"),
}
UNARY = {
    "abs": np.abs,
    "eqz": lambda a: a == 0,
    "nez": lambda a: a != 0,
    "extend.s8": lambda a: a.astype("i1"),
    "extend.u8": lambda a: a.astype("u1"),
    "extend.s16": lambda a: a.astype("i2"),
    "extend.u16": lambda a: a.astype("u2"),
}


@both
@pytest.mark.parametrize(("a", "b"), PAIRS)
def test_arithmetic_is_numpys_on_int32(isa, a, b):
    x, y = np.int32([a]), np.int32([b])
    expected = {f"{name} R, r0, r1": function(x, y) for name, function in BINARY.items()}
    expected |= {f"{name} R, r1": function(y) for name, function in UNARY.items()}
    source = "\n".join(text.replace("R", f"r{2 + i}") for i, text in enumerate(expected))
    rig = run(isa, source, r0=a, r1=b)
    got = {text: rig[f"r{2 + i}"] for i, text in enumerate(expected)}
    assert got == {text: int(value[0]) for text, value in expected.items()}


@both
@pytest.mark.parametrize(
    ("text", "a", "b", "expected"),
    [
        ("lshl r2, r0, r1", -3, 4, -48),
        ("lshl r2, r0, r1", -1, -28, 15),
        ("ashl r2, r0, r1", -64, -3, -8),
        ("ashl r2, r0, r1", 1, 31, -(2**31)),
        ("clz r2, r0", 0, 0, 32),
        ("clz r2, r0", 0x1_0000, 0, 15),
        ("clb r2, r0", -256, 0, 24),
        ("sel.eqz r2, r0, r1, r27", 3, 4, 3),
        ("sel.nez r2, r0, r1, r27", 3, 4, 4),
        ("add.nc r2, r0, #-5", 3, 0, -2),
        ("mov p3, r0\n mov r2, p3", -1, 0, 2**20 - 1),
    ],
)
def test_shifts_counts_and_moves(isa, text, a, b, expected):
    assert run(isa, text, r0=a, r1=b)["r2"] == expected


@both
@pytest.mark.parametrize(("a", "b"), [(2**32 - 1, 1), (2**40, 2**33 + 5), (7, 7), (0, 2**63 - 1)])
def test_the_carry_makes_64_bit_sums(isa, a, b):
    source = "add r4, r0, r2\n adc r5, r1, r3\n sub r6, r0, r2\n sbc r7, r1, r3"
    rig = run(isa, source, **{"r1:r0": np.int64(a), "r3:r2": np.int64(b)})
    assert [*rig.lanes("r5:r4", "i8"), *rig.lanes("r7:r6", "i8")] == [a + b, a - b]


@both
@pytest.mark.parametrize(("a", "b"), [(100, 7), (2**32 - 1, 3), (5, 9), (2**31, 2**31 - 1)])
def test_32_steps_divide(isa, a, b):
    core = run(isa, "divs r0, r31, r0, r1\n" * 32, r31=a, r1=b).core
    assert (core.register("r31"), core.register("r0")) == divmod(a, b)


def test_what_only_aie2p_has():
    source = f"mac r2, r2, r0, r1\n msc r3, r3, r0, r1{nops(1)} popcount r4, r1"
    rig = run(AIE2P, source, r0=6, r1=-7, r2=100, r3=100)
    assert (rig["r2"], rig["r3"], rig["r4"]) == (58, 142, 30)


@pytest.mark.parametrize(
    ("text", "a", "expected"),
    [
        ("mov r1, r0.fx2flt, s2", np.int32(-10), np.float32(-2.5)),
        ("mov r1, r0.flt2fx, s3", np.float32(2.25), np.int32(18)),
        ("mov r1, r0.flt2fx, s3", np.float32(1e30), np.int32(2**31 - 1)),
        ("inv r1, r0", np.float32(8), np.float32(0.125)),
        ("invsqrt r1, r0", np.float32(16), np.float32(0.25)),
        ("sqrt r1.flt2fx, s3, r0.fx2flt, s2", np.int32(36), np.int32(24)),
    ],
)
def test_scalar_floats(text, a, expected):
    assert run(AIE2P, text, r0=a, s2=2, s3=3).lanes("r1", expected.dtype) == expected
