"""Random workloads under random keys give numpy's result, or are refused for a true reason."""

from dataclasses import fields
from random import Random

import pytest

from npubench.compiler.errors import IllegalError
from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.npu.dtypes import DType
from tests.end_to_end.draws import broken_rule, draw_matmul, draw_pack
from tests.end_to_end.oracle import assert_right


def test_matmuls():
    draws, designs = 80, []
    for seed in range(draws):
        matmul, options = draw_matmul(Random(seed))
        try:
            design = compile_design(matmul, options)
        except IllegalError as refusal:
            assert "BDs" in str(refusal) or options.l2_layout == "xor", (seed, refusal)
            continue
        assert_right(matmul, design, jitter=seed if seed % 2 else None)
        for key in fields(Options):
            assert getattr(options, key.name) in (None, getattr(design.options, key.name)), seed
        designs.append((matmul, options))
    assert len(designs) > 0.75 * draws
    assert {matmul.dtype for matmul, _ in designs} == set(DType)
    assert {matmul.out_dtype for matmul, _ in designs} == set(DType)
    assert_every_key_varies("matmul", [options for _, options in designs])


def test_packs_unpacks_and_copies():
    draws, legal = 400, []
    for seed in range(draws):
        pack, options = draw_pack(Random(seed))
        if rule := broken_rule(pack):
            with pytest.raises(IllegalError, match=rule):
                compile_design(pack, options)
            continue
        try:
            design = compile_design(pack, options)
        except IllegalError as refusal:
            assert options.l2_layout == "xor" and "row" in str(refusal), (seed, refusal)
            continue
        assert_right(pack, design, jitter=seed if seed % 2 else None)
        legal.append((pack.op, options))
    assert len(legal) > 0.65 * draws
    for op in ("pack", "unpack", "copy"):
        assert_every_key_varies(op, [options for drawn, options in legal if drawn == op])


def assert_every_key_varies(op, drawn):
    for key in fields(Options):
        if op in key.metadata["ops"]:
            assert len({getattr(options, key.name) for options in drawn}) > 1, key.name
