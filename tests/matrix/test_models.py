"""MLIR files and models as matrices."""

import json
from math import prod
from pathlib import Path

import pytest

from npubench.errors import InputError
from npubench.matrix.plan import cases_of, plan
from npubench.run.execute import Executor
from npubench.run.settings import Settings
from tests.workloads.mlir_text import matmuls

RELEASED = Path(__file__).parents[1] / "released/mlir/f735918.json"
FLOATS = {"dtype": "f32", "sums": "f32"}


@pytest.fixture
def net(tmp_path):
    path = tmp_path / "net.mlir"
    path.write_text(matmuls((8, 8, 8), (8, 16, 8), (8, 8, 8), **FLOATS))
    return path


def cases(source, **overrides):
    return cases_of(plan(source, overrides))


def parts(found):
    return [(c.keys["shape"], c.count, c.part.model, c.part.number, c.part.total) for c in found]


def test_files_keep_the_ids_that_the_release_gave_them(tmp_path):
    for case_id, text in json.loads(RELEASED.read_text()).items():
        (path := tmp_path / "old.mlir").write_text(text)
        (case,) = cases(path)
        assert (case.case_id, case.part, case.left_out) == (case_id, None, ())


def test_where_a_workload_comes_from_is_no_part_of_its_id(net, tmp_path):
    (alone := tmp_path / "alone.mlir").write_text(matmuls((8, 8, 8), dtype="i8"))
    keys = {"function": "main", "retype": "i8", "count": 3}
    assert cases(net, **keys)[0].case_id == cases(alone)[0].case_id


def test_a_file_is_a_model(net):
    assert parts(cases(net)) == [
        ((8, 8, 8), 2, "net.mlir", 1, 2),
        ((8, 16, 8), 1, "net.mlir", 2, 2),
    ]


def test_a_case_of_a_file_is_named_by_its_own_keys(net):
    for case in cases(net, retype=["bf16", "i8"], subsumption=[True, False]):
        spelled = {**case.asked, "shape": "x".join(map(str, case.asked["shape"]))}
        assert [again.case_id for again in cases("none", **spelled)] == [case.case_id]


def test_retype_leaves_the_output_type_to_the_user(net):
    found = cases(net, retype="bf16", out_dtype="bf16")
    assert {(case.keys["dtype"], case.keys["out_dtype"]) for case in found} == {("bf16", "bf16")}


def test_two_files_that_share_a_workload_are_both_whole(net, tmp_path):
    (other := tmp_path / "other.mlir").write_text(matmuls(*[(8, 8, 8)] * 3, **FLOATS))
    found = cases({"workload": {"mlir": [str(net), str(other)]}})
    assert parts(found)[2:] == [((8, 8, 8), 3, "other.mlir", 1, 1)]
    assert len({case.case_id for case in found}) == 3


def test_a_matrix_with_counts_is_one_model_whose_equal_workloads_add_up(net, caplog):
    workloads = [
        {"shape": "4x4x4", "count": 5},
        {"mlir": str(net), "count": 10},
        {"shape": "4x4x4"},
    ]
    assert parts(cases({"workload": workloads})) == [
        ((4, 4, 4), 6, "the matrix", 1, 3),
        ((8, 8, 8), 20, "the matrix", 2, 3),
        ((8, 16, 8), 10, "the matrix", 3, 3),
    ]
    assert not caplog.text


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"dtype": "bf16"}, "contradicts the file, which has 'f32'. The key retype"),
        ({"shape": "9x9x9"}, "nothing in it has that shape. It has matmul 8x8x8"),
        ({"count": [1, 2]}, "count cannot be swept"),
        ({"count": 2**32}, "more often than the limit"),
        ({"count": 0}, "at least 1"),
    ],
)
def test_bad_keys(net, overrides, cause):
    with pytest.raises(InputError, match=cause):
        cases(net, **overrides)


def test_retype_without_a_file_is_not_ignored_in_silence(caplog):
    cases("none", shape="8x8x8", retype="i8")
    assert "retype means nothing" in caplog.text


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        # The published sizes, less embeddings that are only looked up.
        ("llama_3_2_1b_decode", 1.236e9),
        ("llama_3_2_1b_prefill", 1.236e9),
        ("bert_base", 109.5e6 - 23.8e6),
        ("vit_base", 86.6e6),
    ],
)
def test_a_shipped_model_multiplies_by_all_of_its_weights(name, parameters):
    shapes = [(case.count, case.keys["shape"]) for case in cases(name)]
    weights = sum(count * prod(shape[1:]) for count, shape in shapes if len(shape) == 3)
    assert weights == pytest.approx(parameters, rel=0.005)


def test_the_head_of_a_large_vocabulary_needs_timing_only():
    def require(**flags):
        executor = Executor(
            Settings("none", set={"shape": "1x151936x4096"}, backend="sim", **flags)
        )
        executor.require(cases_of(executor.plan()))

    require(timing_only=True)
    with pytest.raises(InputError, match=r"4096x151936 is over the limit.*Add --timing-only"):
        require()
