"""Random workloads under random keys give numpy's result, or are refused for a true reason."""

from contextlib import suppress
from dataclasses import fields
from itertools import product
from random import Random

import pytest

from npubench.compiler.errors import IllegalError
from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.npu.dtypes import DType
from npubench.workloads.operations import Matmul
from tests.end_to_end.draws import draw_matmul, draw_pack
from tests.end_to_end.legality import matmul_is_legal, pack_is_legal
from tests.end_to_end.oracle import assert_right


def design_if_legal(operation, options, is_legal):
    verdict = is_legal(operation, options)
    if verdict is None:  # either is right, and a design is still checked
        with suppress(IllegalError):
            return compile_design(operation, options)
        return None
    if verdict:
        return compile_design(operation, options)
    with pytest.raises(IllegalError):
        compile_design(operation, options)
    return None


def run_draws(draw, is_legal, count):
    """Checks each draw, and gives the legal ones."""
    legal = []
    for seed in range(count):
        operation, options = draw(Random(seed))
        print(seed, operation, options)  # pytest shows it on a failure
        if design := design_if_legal(operation, options, is_legal):
            assert_right(operation, design, jitter=seed if seed % 2 else None)
            for key in fields(Options):
                assert getattr(options, key.name) in (None, getattr(design.options, key.name))
            legal.append((operation, options))
    assert 0.65 * count < len(legal)
    return legal


def test_a_few_matmuls():
    run_draws(draw_matmul, matmul_is_legal, 12)


def test_a_few_packs_unpacks_and_copies():
    run_draws(draw_pack, pack_is_legal, 40)


@pytest.mark.slow
def test_many_matmuls():
    legal = run_draws(draw_matmul, matmul_is_legal, 80)
    assert {matmul.dtype for matmul, _ in legal} == set(DType)
    assert {matmul.out_dtype for matmul, _ in legal} == set(DType)
    assert_every_key_varies("matmul", legal)


@pytest.mark.slow
def test_many_packs_unpacks_and_copies():
    legal = run_draws(draw_pack, pack_is_legal, 400)
    for op in ("pack", "unpack", "copy"):
        assert_every_key_varies(op, legal)


def test_refusals_begin_exactly_where_the_bds_run_out():
    """Few draws come near that limit."""
    matmul, outcomes = Matmul(8, 8, 8, DType.I8, DType.I32), set()
    for rows, rounds, ab, c in product((1, 4), (1, 5), (1, 4, 5, 7, 8), range(1, 8)):
        options = Options(grid=(rows, 1), tile=(8, 8, 8), l2_n=8 * rounds, depth_ab=ab, depth_c=c)
        outcomes.add(design_if_legal(matmul, options, matmul_is_legal) is None)
    assert outcomes == {False, True}


def assert_every_key_varies(op, legal):
    drawn = [options for operation, options in legal if operation.op == op]
    for key in fields(Options):
        if op in key.metadata["ops"]:
            assert len({getattr(options, key.name) for options in drawn}) > 1, key.name
