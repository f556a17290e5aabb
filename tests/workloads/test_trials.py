from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from npubench.npu.dtypes import DType
from npubench.workloads.operations import Matmul, Pack
from npubench.workloads.trials import make_trials
from npubench.workloads.workload import from_operation
from tests.workloads import models
from tests.workloads.models import exact_inputs

BF16, F32, I8, I16, I32 = DType


@pytest.mark.parametrize(
    "matmul",
    [Matmul(13, 19, 17, I32, I32), Matmul(13, 19, 40, I16, I8, batch=2, a_transposed=True)],
)
def test_integers_use_their_whole_range_and_wrap(matmul):
    first, second = make_trials(from_operation(matmul), seed=0)
    limits = np.iinfo(matmul.dtype.numpy)
    for trial in (first, second):
        assert all(x.min() < 0.9 * limits.min and x.max() > 0.9 * limits.max for x in trial.inputs)
        np.testing.assert_array_equal(trial.expected, models.product(matmul, trial.inputs))
    assert (first.expected != second.expected).mean() > 0.9


@pytest.mark.parametrize(
    "matmul", [Matmul(9, 5, 2048, BF16, BF16, b_transposed=True), Matmul(9, 5, 70, F32, F32)]
)
def test_floats_are_summed_in_f32_and_rounded_once(matmul):
    exact, ordinary = make_trials(from_operation(matmul), seed=0)
    assert exact.exact and not ordinary.exact
    np.testing.assert_array_equal(exact.expected, models.product(matmul, exact.inputs))
    a, b = models.oriented(matmul, ordinary.inputs, np.float64)
    rtol = 2**-8 if matmul.out_dtype == BF16 else 0
    np.testing.assert_allclose(ordinary.expected.astype(float), a @ b, rtol=rtol, atol=1e-4)


@pytest.mark.parametrize(
    "pack",
    [
        Pack("pack", (250, 256), BF16, (8, 4), (1, 0), (1, 0)),
        Pack("unpack", (64, 3, 32, 8), BF16, (4, 2), (2, 0), (3, 0, 2, 1)),
        Pack("pack", (4096,), F32, (16,), (0,)),
        Pack("copy", (3, 5), I8),
    ],
)
def test_packs_keep_every_bit_even_of_nans(pack):
    for trial in make_trials(from_operation(pack), seed=0):
        source, result = (x.view(f"u{x.itemsize}") for x in (*trial.inputs, trial.expected))
        plain, tiled = (result, source) if pack.op == "unpack" else (source, result)
        np.testing.assert_array_equal(models.packed(pack, plain), tiled)


def test_trials_depend_on_the_seed_alone_from_any_thread():
    workload = from_operation(Matmul(64, 64, 64, BF16, F32))

    def outputs(seed):
        return b"".join(trial.expected.tobytes() for trial in make_trials(workload, seed))

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(outputs, [0, 1, 2] * 8))
    assert results == [outputs(seed) for seed in range(3)] * 8
    assert len(set(results)) == 3


@pytest.mark.parametrize("out_dtype", [F32, BF16])
@pytest.mark.parametrize(("k", "k_tile"), [(5, 8), (100, 8), (1040, 32), (4096, 256)])
@pytest.mark.parametrize("bfp", [None, np.rint, np.floor])
def test_no_kernel_rounds_the_exact_inputs(out_dtype, k, k_tile, bfp):
    matmul = Matmul(6, 7, k, BF16, out_dtype, batch=2, a_transposed=True, b_transposed=True)
    inputs = exact_inputs(matmul, np.random.default_rng(k))
    a, b = models.oriented(matmul, inputs, np.float64)
    actual = models.core(matmul, inputs, k_tile, bfp=bfp, truncate=True)
    np.testing.assert_array_equal(actual.astype(float), a @ b)


@pytest.mark.parametrize(("out_dtype", "largest"), [(BF16, 128), (F32, 2**24)])
def test_at_the_longest_k_sums_are_exact_and_every_k_tile_shows(out_dtype, largest):
    matmul = Matmul(8, 4, 2**18, BF16, out_dtype)
    a, b = models.oriented(matmul, exact_inputs(matmul, np.random.default_rng(0)), np.float32)
    terms = a.T[:, :, None] * b[:, None, :]
    assert np.abs(terms.cumsum(axis=0)).max() <= largest

    shares = terms.reshape(-1, 8, 2, 4, 4).sum(axis=1)  # of each K tile in each 4x4 output tile
    assert shares.any(axis=(2, 3)).all()
    upper, lower = shares.sum(axis=0)
    assert (upper != lower).mean() > 0.7


def test_a_b_tile_from_the_wrong_place_shows_in_a_bf16_output():
    matmul = Matmul(8, 8, 256, BF16, BF16)
    a, b = models.oriented(matmul, exact_inputs(matmul, np.random.default_rng(0)), np.float32)
    repeated = np.concatenate([b[:32], b[:32], b[64:]])
    assert (a @ repeated != a @ b).mean() > 0.7
