import numpy as np
import pytest

from npubench.npu.dtypes import DType
from npubench.workloads.check import Arithmetic, check, poison
from npubench.workloads.operations import Matmul, Pack
from npubench.workloads.trials import Trial
from tests.workloads import models
from tests.workloads.models import exact_inputs, ordinary_floats

BF16, F32, I8, I16, I32 = DType


def trial(operation, generate=exact_inputs, seed=0):
    inputs = generate(operation, np.random.default_rng(seed))
    return models.trial_of(operation, inputs, exact=generate is not ordinary_floats)


@pytest.mark.parametrize(
    ("operation", "generate"),
    [
        (Matmul(9, 7, 5, I8, I8), exact_inputs),
        (Matmul(9, 7, 5, BF16, F32), exact_inputs),
        (Matmul(9, 7, 5, BF16, F32), ordinary_floats),
        (Matmul(2, 2, 2**17, BF16, BF16), ordinary_floats),  # its bound overflows
        (Pack("pack", (64, 64), BF16, (8,), (0,)), exact_inputs),
        (Pack("copy", (4096,), F32), exact_inputs),
    ],
)
def test_poison_fails_everywhere_and_the_expected_output_nowhere(operation, generate):
    launch = trial(operation, generate)
    right = check(launch, launch.expected.copy(), Arithmetic())
    assert (right.ok, right.max_abs_error, right.message) == (True, 0, "")
    verdict = check(launch, poison(launch), Arithmetic())
    assert (verdict.ok, verdict.wrong) == (False, launch.expected.size)
    assert "never written" in verdict.message


def test_the_message_tells_the_kinds_of_wrong_tile_apart():
    matmul = Matmul(20, 16, 8, I16, I32)
    before, launch = trial(matmul, seed=1), trial(matmul, seed=2)
    actual = launch.expected.copy()
    actual[0, 3] += 1
    actual[:8, 8:] = poison(launch)[:8, 8:]
    actual[8:10, :8] = poison(launch)[8:10, :8]
    actual[16:, 8:] = before.expected[16:, 8:]
    verdict = check(launch, actual, Arithmetic(output_tile=(8, 8)), previous=before)
    assert verdict == check(launch, actual, Arithmetic(output_tile=(8, 8)), before.expected)
    assert verdict.message == (
        "113 of 320 elements are wrong, in 4 of 6 tiles. "
        "1 never written: tile (0, 1) at rows 0-7, columns 8-15. "
        "1 partly written: tile (1, 0) at rows 8-15, columns 0-7. "
        "1 stale (from the launch before): tile (2, 1) at rows 16-19, columns 8-15. "
        "1 with wrong values: tile (0, 0) at rows 0-7, columns 0-7. "
        f"Element [0, 3] is {actual[0, 3]}, expected {launch.expected[0, 3]}"
    )


@pytest.mark.parametrize(
    ("pack", "element", "name"),
    [
        (Pack("pack", (8, 8), I32, (4, 2), (0, 1)), (1, 3, 2, 0), "(1, 3) at [1, 3, 0-3, 0-1]"),
        (Pack("unpack", (8, 8), I32, (4, 2), (1, 0)), (5, 3), "(2, 0) at [4-5, 0-3]"),
        (Pack("copy", (2, 1500), I32), (1, 1400), "(1, 1) at [1, 1024-1499]"),
    ],
)
def test_one_wrong_element_of_a_pack_is_located(pack, element, name):
    launch = Trial(pack, (), np.full(pack.output_shape, 2**31 - 2, np.int32), exact=True)
    actual = launch.expected.copy()
    actual[element] += 1
    verdict = check(launch, actual, Arithmetic())
    assert (verdict.wrong, verdict.max_abs_error) == (1, 1)
    assert f"1 with wrong values: tile {name}" in verdict.message


def test_negative_zero_is_a_right_sum_but_a_wrong_copy():
    zeros = np.zeros((2, 2), np.float32)
    assert check(Trial(Matmul(2, 2, 2, F32, F32), (), zeros, True), -zeros, Arithmetic()).ok
    assert not check(Trial(Pack("copy", (2, 2), F32), (), zeros, True), -zeros, Arithmetic()).ok


@pytest.mark.parametrize("generate", [exact_inputs, ordinary_floats])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_and_infinity_fail(generate, value):
    launch = trial(Matmul(4, 4, 8, BF16, BF16), generate)
    actual = launch.expected.copy()
    actual[1, 2] = value
    verdict = check(launch, actual, Arithmetic())
    assert (verdict.wrong, verdict.max_abs_error) == (1, np.inf)


@pytest.mark.parametrize(("dtype", "out"), [(BF16, F32), (BF16, BF16), (F32, F32), (F32, BF16)])
@pytest.mark.parametrize(("k", "k_tile"), [(1, 8), (17, 8), (64, 64), (1000, 32)])
@pytest.mark.parametrize("bfp", [None, np.rint, np.trunc, np.floor])
def test_correct_arithmetic_stays_within_the_bound(dtype, out, k, k_tile, bfp):
    matmul = Matmul(24, 40, k, dtype, out, 2, a_transposed=k == 17, b_transposed=k == 64)
    signed = ordinary_floats(matmul, np.random.default_rng(k))
    # With one sign, truncation errors all add up.
    for inputs in (signed, tuple(map(np.abs, signed))):
        launch = models.trial_of(matmul, inputs, exact=False)
        for truncate in (False, True):
            actual = models.core(matmul, inputs, k_tile, bfp=bfp, truncate=truncate)
            assert check(launch, actual, Arithmetic(bool(bfp), k_tile)).message == ""
            assert check(launch, actual, Arithmetic(bool(bfp), None)).message == ""


@pytest.mark.parametrize(("out", "bfp"), [(F32, np.trunc), (BF16, None)])
def test_truncation_comes_near_the_bound(out, bfp):
    matmul = Matmul(32, 32, 256, BF16, out)
    inputs = tuple(map(np.abs, ordinary_floats(matmul, np.random.default_rng(0))))
    launch = models.trial_of(matmul, inputs, exact=False)
    actual = models.core(matmul, inputs, 32, bfp=bfp, truncate=True)
    error = np.abs(actual.astype(float) - launch.expected.astype(float))
    assert (error / matmul.tolerance(launch, block_float=bool(bfp), k_tile=32)).max() > 0.4


@pytest.mark.parametrize(
    ("out", "bfp", "k"),
    [(F32, None, 8192), (F32, np.rint, 1024), (BF16, None, 1024), (BF16, np.rint, 512)],
)
def test_a_dropped_k_tile_fails_the_bound(out, bfp, k):
    launch = trial(Matmul(32, 32, k, BF16, out), ordinary_floats)
    actual = models.core(launch.operation, launch.inputs, 32, bfp=bfp, dropped=3)
    assert not check(launch, actual, Arithmetic(bool(bfp), 32)).ok


@pytest.mark.parametrize(("dtype", "bfp"), [(BF16, np.rint), (F32, None)])
def test_less_precision_than_promised_fails(dtype, bfp):
    launch = trial(Matmul(32, 32, 256, dtype, F32), ordinary_floats)
    inputs = tuple(operand.astype(BF16.numpy) for operand in launch.inputs)
    actual = models.core(launch.operation, inputs, 32, bfp=bfp)
    assert not check(launch, actual, Arithmetic(block_float=False, k_tile=32)).ok
