from dataclasses import fields, replace

import pytest

from npubench.compiler.lowering import TILINGS
from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.npu.dtypes import DType
from npubench.workloads.operations import Pack


def test_every_operation_that_a_key_names_has_a_tiling():
    assert {op for key in fields(Options) for op in key.metadata["ops"]} == set(TILINGS)


def test_a_new_operation_needs_its_own_entry_and_no_more(monkeypatch):
    copy = Pack("copy", (64,), DType.I32)
    with pytest.raises(KeyError, match="move"):
        compile_design(replace(copy, op="move"), Options())
    monkeypatch.setitem(TILINGS, "move", TILINGS["copy"])
    assert (
        compile_design(replace(copy, op="move"), Options()).insts
        == compile_design(copy, Options()).insts
    )
