"""Random matmuls with our own core code, every instruction executed, against numpy.

Compiling runs the hazard checker on each program, and raises if it refuses one.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count, islice
from random import Random

import pytest

from npubench.compiler.cores.program import native_program
from npubench.compiler.errors import IllegalError
from npubench.compiler.pipeline import compile_design
from npubench.npu.device import DEVICES
from npubench.npu.kernels import Kernel, default_kernel
from tests.core.placement import KINDS
from tests.end_to_end.draws import draw_matmul
from tests.end_to_end.oracle import assert_right


def native_designs():
    for seed in count():
        matmul, options = draw_matmul(Random(seed), sizes=(1, 7, 16, 33, 48, 72))
        usual = default_kernel(options.device, matmul.dtype)
        if not usual.is_native:
            continue
        # Above 1, a bf16 output is rounded after each repeat.
        repeats = min(options.kernel_repeats, 1 if matmul.out_dtype.is_float else 2)
        kernel = Kernel.NATIVE if seed % 2 else usual
        options = replace(options, kernel=kernel, kernel_repeats=repeats)
        code = partial(native_program, DEVICES[options.device])
        with suppress(IllegalError):
            yield seed, matmul, compile_design(matmul, options, code)


def right_when_executed(designs):
    ran = []
    for seed, matmul, design in islice(native_designs(), designs):
        print(seed, matmul, design.options)  # pytest shows it on a failure
        launch = assert_right(matmul, design, execute_cores=True, jitter=seed if seed % 3 else None)
        assert launch.core_check == "executed"
        ran.append((matmul, design.options))
    return ran


def test_a_few():
    right_when_executed(4)


@pytest.mark.slow
def test_every_kernel_layout_and_depth():
    ran = right_when_executed(70)
    assert {(options.device, options.kernel, matmul.dtype) for matmul, options in ran} == {*KINDS}
    assert len({matmul.out_dtype for matmul, _ in ran}) == 5
    assert {options.depth_ab for _, options in ran} == {1, 2, 3, 4}
    assert {options.depth_c for _, options in ran} == {1, 2, 3}
    assert len({(options.a_layout, options.b_layout) for _, options in ran}) == 9
