"""The designs that open keys get, judged by the simulator."""

from dataclasses import replace
from functools import partial
from math import prod
from random import Random
from statistics import median

import pytest

from npubench.compiler.cores.program import native_program
from npubench.compiler.matmul.defaults import may_fit
from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.npu.device import DEVICES
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel
from npubench.simulator.machine import Machine
from npubench.simulator.profile import default_profile
from npubench.toolchains.defaults.candidates import outlines
from npubench.toolchains.defaults.choice import compile_with_defaults
from npubench.toolchains.defaults.estimate import estimate_us
from npubench.workloads.operations import Matmul
from tests.end_to_end.draws import draw_matmul
from tests.end_to_end.oracle import assert_right

NPU4 = Options(device="npu4")
ATTENTION = Matmul(1, 64, 2048, DType.BF16, DType.F32, batch=32)


def latency_us(design):
    machine = Machine(design.xclbin, design.insts, default_profile(design.options.device))
    return machine.time([storage.nbytes for storage in design.buffers]).latency_us


def native_code(device):
    return partial(native_program, DEVICES[device])


def vector(n, dtype=DType.I8):
    return Matmul(1, n, 2048, dtype, dtype.accumulator)


@pytest.mark.slow
def test_half_the_bytes_take_about_half_the_time():
    i8, bf16 = (compile_with_defaults(vector(128256, d), NPU4) for d in (DType.I8, DType.BF16))
    assert latency_us(i8) < 0.6 * latency_us(bf16)


def test_a_slightly_wider_tiled_operand_meets_no_cliff():
    tiled = replace(NPU4, b_layout="tiled")
    narrow, wide = (compile_with_defaults(vector(n), tiled) for n in (32768, 33280))
    assert len(wide.insts) < 2 * len(narrow.insts)
    assert latency_us(wide) < 1.1 * latency_us(narrow)


def test_a_batch_is_spread_over_the_columns():
    design = compile_with_defaults(ATTENTION, NPU4)
    assert design.options.batch_groups == prod(design.options.grid) == 8
    assert latency_us(design) < 0.5 * latency_us(compile_design(ATTENTION, NPU4))


def test_a_batch_that_no_number_of_columns_divides_meets_no_cliff():
    prime, even = (compile_with_defaults(replace(ATTENTION, batch=n), NPU4) for n in (31, 32))
    assert latency_us(prime) < 1.15 * latency_us(even)


def test_strategies_share_a_plan_and_given_keys_stay():
    chosen = compile_with_defaults(vector(8192), NPU4).options
    for keys in ({"chain_bds": True}, {"kernel_repeats": 0}, {"depth_ab": 1}):
        other = compile_with_defaults(vector(8192), replace(NPU4, **keys)).options
        assert other == replace(chosen, **keys)
    assert compile_with_defaults(vector(8192), replace(NPU4, grid=(1, 3))).options.grid == (1, 3)


@pytest.mark.slow
def test_chosen_designs_are_right_and_never_much_slower_than_the_plain_ones():
    differing = 0
    for seed in range(18):
        matmul, drawn = draw_matmul(Random(seed), sizes=(1, 7, 64, 100, 197, 256, 520))
        kept = ("device", "a_layout", "b_layout", "c_layout")
        options = Options(**{key: getattr(drawn, key) for key in kept})
        design, plain = compile_with_defaults(matmul, options), compile_design(matmul, options)
        if design.options != plain.options:
            differing += 1
            assert_right(matmul, design)
            assert latency_us(design) < 1.05 * latency_us(plain), (matmul, design.options)
    assert differing > 4


@pytest.mark.slow
@pytest.mark.parametrize("device", ["npu1", "npu4"])
def test_the_estimate_follows_the_simulator(device):
    matmul, options = Matmul(200, 1024, 512, DType.I8, DType.I32, batch=2), Options(device=device)
    plans, profile = outlines(matmul, options), default_profile(device)
    estimates = estimate_us(plans, matmul, (None,) * 3, Kernel.NATIVE, profile)
    errors = []
    for index in estimates.argsort()[:1000:100]:
        if may_fit(plan := plans.plan(index, matmul, options)):
            simulated = latency_us(compile_design(matmul, plan.options, native_code(device)))
            errors.append(abs(estimates[index] / simulated - 1))
    assert median(errors) < 0.05 and max(errors) < 0.2, errors


def test_a_given_tile_gets_an_l2_block_that_reads_less():
    tall = Matmul(4096, 512, 512, DType.BF16, DType.F32)
    asked = Options(grid=(4, 4), tile=(32, 32, 32))
    code = native_code(asked.device)
    design, plain = compile_with_defaults(tall, asked, code), compile_design(tall, asked, code)
    assert (design.options.grid, design.options.tile) == (asked.grid, asked.tile)
    assert len(design.insts) == 4 * 368
    assert latency_us(design) < 0.7 * latency_us(plain)


def test_a_large_tile_of_c_is_not_chosen_at_the_price_of_bank_conflicts():
    matmul, code = Matmul(512, 768, 3072, DType.BF16, DType.F32), native_code("npu1")
    cramped = Options(grid=(4, 4), tile=(128, 96, 16), l2_k=128, depth_c=1)
    chosen = compile_with_defaults(matmul, Options(), code)
    assert latency_us(chosen) < 0.75 * latency_us(compile_design(matmul, cramped, code))


def test_a_given_tile_leaves_the_depths_to_the_compiler():
    matmul = Matmul(512, 512, 512, DType.BF16, DType.F32)
    options = compile_with_defaults(matmul, Options(tile=(64, 64, 64), depth_ab=1)).options
    assert (options.depth_ab, options.depth_c) == (1, 2)
