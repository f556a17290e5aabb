import hashlib
import subprocess
import sys
from collections import Counter

import pytest

from npubench.errors import InputError
from npubench.matrix.keys import cells
from npubench.matrix.plan import plan
from npubench.matrix.reading import MAX_FILE_MIB, parse_assignments
from npubench.npu.dtypes import DType
from npubench.workloads.operations import Matmul, Pack
from npubench.workloads.workload import from_operation

CLEAN = """
[axes]
device = ["npu1", "npu4"]
subsumption = [false, true]

[[workload]]
op = "matmul"
shape = "512x512x512"
dtype = ["bf16", "i8"]

[[workload]]
op = "copy"
shape = "1024"
"""
MATMUL = {"op": "matmul", "shape": "64x64x64"}
PACK = {"op": "pack", "shape": "64x64", "inner_tiles": "8x4"}


def cases_of(source, *assignments):
    return [case for group in plan(source, parse_assignments(assignments)) for case in group.cases]


def one_case(**keys):
    (case,) = cases_of({"workload": [keys]})
    return case


def test_smoke_has_sixteen_matmuls_eight_packs_and_eight_unpacks():
    ops = Counter(case.asked["op"] for case in cases_of("smoke"))
    assert ops == {"matmul": 16, "pack": 8, "unpack": 8}


@pytest.mark.parametrize(
    ("clean", "written"),
    [
        ("\n[axes]", "\ufeff\n[axes]"),
        ("\n", "\r\n"),
        ("512x512x512", "512X512X512"),
        ("512x512x512", " 512 x 512 x 512 "),
        ("512x512x512", "512\u00d7512\u00d7512"),
        ("bf16", "BF16"),
        ("bf16", "bfloat16"),
        ("i8", "int8"),
        ("false, true", '"off", "On"'),
        ("npu1", "Phoenix"),
        ("npu1", "npu1_4col"),
        ("npu4", "strix"),
        ('"1024"', "1024"),
        ("dtype", "DType"),
        ('op = "matmul"', ""),
    ],
)
def test_spellings_give_the_same_cases(tmp_path, clean, written):
    (tmp_path / "a.toml").write_bytes(CLEAN.encode())
    (tmp_path / "b é.toml").write_bytes(CLEAN.replace(clean, written).encode())
    a, b = (
        [(case.case_id, case.keys) for case in cases_of(tmp_path / name)]
        for name in ("a.toml", "b é.toml")
    )
    assert len(a) == 12
    assert a == b


def test_case_id_holds_the_keys_asked_for_and_no_default():
    asked = b'{"op": "matmul", "shape": "64x64x64", "subsumption": false}'
    case = one_case(subsumption="off", inner_dims_pos="0", **MATMUL)
    assert case.case_id == f"matmul-64x64x64-{hashlib.sha256(asked).hexdigest()[:12]}"


def test_a_key_that_means_nothing_does_not_multiply(caplog):
    matrix = {"axes": {"tile": ["32x32x32", "16x16x16"]}, "workload": [MATMUL, PACK]}
    ops = [case.asked["op"] for case in cases_of(matrix, "grid=1x1,2x2")]
    assert ops == ["matmul"] * 4 + ["pack"]
    assert not caplog.messages


def test_such_a_key_on_the_workload_gets_a_notice(caplog):
    assert "tile" not in one_case(tile=["32x32x32", "16x16x16"], **PACK).keys
    assert "workload 1: tile means nothing to op pack" in caplog.text


def test_workload_beats_axes_and_set_beats_both():
    matrix = {"axes": {"dtype": ["i8", "i16"]}, "workload": [{**MATMUL, "dtype": "i32"}]}
    assert [case.keys["dtype"] for case in cases_of(matrix)] == ["i32"]
    assert [case.keys["dtype"] for case in cases_of(matrix, "dtype=bf16")] == ["bf16"]


def test_repeated_cases_run_once(caplog):
    assert len(cases_of({"workload": [MATMUL, {"shape": "64X64X64"}]})) == 1
    assert "1 repeated" in caplog.text


@pytest.mark.parametrize(
    ("assignments", "key", "values"),
    [
        (["subsumption=on,off"], "subsumption", [True, False]),
        (["inner_tiles=8x4,4x4"], "inner_tiles", ["8x4", "4x4"]),
        (["inner_tiles=[8x4, 4x4]"], "inner_tiles", ["8x4", "4x4"]),
        (["outer_dims_perm=1,0"], "outer_dims_perm", ["1,0"]),
        (["outer_dims_perm=1,0", "outer_dims_perm=0,1"], "outer_dims_perm", ["1,0", "0,1"]),
        (['outer_dims_perm=["1,0", "0,1"]'], "outer_dims_perm", ["1,0", "0,1"]),
        (["name=[a, b=c]"], "name", ["[a, b=c]"]),
    ],
)
def test_set_takes_lists_and_tuples(assignments, key, values):
    cases = cases_of({"workload": [PACK]}, *assignments)
    assert [cells(case.asked)[key] for case in cases] == values


def test_defaults_that_a_user_would_want():
    assert one_case(shape="2x13x19x17", b_layout="col").workload.operation == Matmul(
        13, 19, 17, DType.BF16, DType.F32, batch=2, b_transposed=True
    )
    assert one_case(shape="4x64x32", inner_tiles="8x4").workload.operation == Pack(
        "pack", (4, 64, 32), DType.I32, (8, 4), (1, 2)
    )


@pytest.fixture
def mlir_matrix(tmp_path):
    def write(folder, extra=""):
        operation = Matmul(32, 16, 8, DType.I8, DType.I32, a_transposed=True)
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "mine.mlir").write_text(from_operation(operation).mlir)
        matrix = tmp_path / folder / "matrix.toml"
        axes = '[axes]\ndtype = ["bf16", "i16"]\n'
        matrix.write_text(f'{axes}[[workload]]\nmlir = "mine.mlir"\n{extra}')
        return matrix

    return write


def test_mlir_is_found_beside_the_matrix_and_its_id_ignores_the_folder(mlir_matrix):
    (here,), (there,) = cases_of(mlir_matrix("here")), cases_of(mlir_matrix("over there"))
    assert here.case_id == there.case_id
    assert (here.keys["dtype"], here.keys["a_layout"]) == ("i8", "col")


def test_a_key_that_contradicts_the_mlir_is_refused(mlir_matrix):
    with pytest.raises(InputError, match=r"mine\.mlir: a_layout 'row' contradicts the file"):
        cases_of(mlir_matrix("here", 'a_layout = "row"'))


@pytest.mark.parametrize(("mib", "cause"), [(1024, "it is"), (16, "without its weights it is")])
def test_an_mlir_file_over_the_limit_is_refused(tmp_path, mib, cause):
    with (tmp_path / "huge.mlir").open("wb") as file:
        file.truncate(mib * 2**20 + 1)
    with pytest.raises(InputError, match=rf"huge\.mlir: {cause} over the limit of {mib} MiB"):
        one_case(mlir=tmp_path / "huge.mlir")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[axes]\nsubsumtion = true", "unknown key 'subsumtion': did you mean 'subsumption'?"),
        ('[axes]\npack_transpose = "sorce"', "did you mean 'source'?"),
        ("[[workloads]]", "did you mean 'workload'?"),
        ('shape = "8x8x8"', "must stand under [axes]"),
        ("axes = 3", "must be a table"),
        ("[axes", "not valid TOML"),
        ("[axes]\nsubsumption = on", "Words need straight quotes"),
        ("", "nothing to run"),
        ('[[workload]]\nop = "matmul"\nshape = "8x8"', "workload 1: a matmul's shape is MxNxK"),
        ('[[workload]]\nshape = "8x0x8"', "at least 1"),
        ('[[workload]]\nshape = "8xx8"', "not a whole number"),
        ('[[workload]]\nshape = "8x8"', "needs an op"),
        ("[[workload]]\nshape = [[8, 8, 8]]", "a value is a word"),
        ("[[workload]]\nshape = []", "empty list"),
        ('[[workload]]\nshape = "8x8x8"\ntile = "8x8"', "write 3 numbers"),
        ('[[workload]]\nshape = "8x8x8"\nl2_k = 1.5', "not a whole number"),
        ('[[workload]]\nshape = "8x8x8"\nl2_k = true', "not a whole number"),
        ('[[workload]]\nop = "pack"\nshape = "8x8"', "needs inner_tiles"),
        ('[[workload]]\nshape = "8x8"\ninner_tiles = "2x2"\ninner_dims_pos = "0"', "inner_"),
        ('[[workload]]\nshape = "8x8"\ninner_tiles = "2"\nouter_dims_perm = "1,1"', "outer_dims"),
        ('[[workload]]\nmlir = "absent.mlir"', "absent.mlir"),
        ('[[workload]]\nshape = "99999x99999x99999"', "over the limit"),
        (f'[axes]\nshape = "8x8x8"\nl2_m = {[*range(1, 999)]}\nl2_n = {[*range(1, 999)]}', "cases"),
        ("#" * (MAX_FILE_MIB * 2**20 + 1), "limit of 8 MiB"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_input_names_file_and_cause(tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=r"bad\.toml") as refusal:
        cases_of(tmp_path / "bad.toml")
    assert cause in str(refusal.value)


def test_limits_are_above_what_users_bring():
    workloads = [{"shape": "4096x16384x4096"}, {"op": "copy", "shape": 2**28}]
    assert len(cases_of({"workload": workloads})) == 2


def test_reading_and_planning_a_matrix_does_not_import_iree():
    code = "import sys, npubench.matrix.plan as m; m.plan('smoke', {}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "npubench.workloads.matmul" in modules and "iree" not in modules
