"""`npubench.compile`, and designs called on plain arrays."""

import json
import re
import subprocess
import sys
from pathlib import Path
from random import Random
from threading import Thread

import numpy as np
import pandas as pd
import pytest
from ml_dtypes import bfloat16

import npubench
from npubench.matrix.keys import cells
from npubench.simulator.machine import Machine
from tests.end_to_end.draws import draw_pack
from tests.end_to_end.oracle import pack_trial

TYPES = {"bf16": bfloat16, "f32": np.float32, "i8": np.int8, "i16": np.int16, "i32": np.int32}
SMALL = {"shape": "12x20x24", "dtype": "i8", "grid": "1x1"}
A = np.arange(12 * 24).reshape(12, 24).astype(np.int8)
B = np.arange(24 * 20).reshape(24, 20).astype(np.int8)


def seeds(quick, total):
    return [*range(quick), *(pytest.param(n, marks=pytest.mark.slow) for n in range(quick, total))]


def product(a, b):
    return a.astype(np.int32) @ b.astype(np.int32)


def in_odd_memory(array, random):
    """The same values, read-only, with strides that a careless copy would get wrong."""
    spread = np.repeat(array, 2, axis=-1)[..., ::2]
    odd = random.choice([array, np.asfortranarray(array), spread, np.flip(np.flip(array).copy())])
    odd.setflags(write=False)
    return odd


def matmul_keys(random):
    dtype = random.choice(list(TYPES))
    batch = random.choice([(), (), (1,), (2,), (3,)])
    return {
        "device": random.choice(["npu1", "npu4"]),
        "shape": (*batch, *(random.choice([1, 2, 7, 16, 33, 50, 64, 100]) for _ in "mnk")),
        "dtype": dtype,
        "out_dtype": random.choice([t for t in TYPES if ("f" in t) == ("f" in dtype)]),
        "a_layout": random.choice(["row", "col", "tiled"]),
        "b_layout": random.choice(["row", "col", "tiled"]),
        "c_layout": random.choice(["row", "tiled"]),
        "tile": random.choice([None, (16, 16, 16), (8, 16, 32)]),
    }


@pytest.mark.parametrize("seed", seeds(2, 24))
def test_a_call_gives_numpys_product(seed):
    random, rng = Random(seed), np.random.default_rng(seed)
    keys = matmul_keys(random)
    design, (*batch, m, n, k), dtype = npubench.compile(**keys), keys["shape"], TYPES[keys["dtype"]]
    # No sum of these floats is rounded, and integers wrap as numpy's do.
    low, high = (-1, 1) if "f" in keys["dtype"] else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for _ in range(2):
        a, b = (rng.integers(low, high + 1, (*batch, *shape)) for shape in ((m, k), (k, n)))
        c = design(*(in_odd_memory(x.astype(dtype), random) for x in (a, b)), backend="sim")
        assert c.flags.c_contiguous and c.flags.writeable
        np.testing.assert_array_equal(c, (a @ b).astype(TYPES[keys["out_dtype"]]), strict=True)


@pytest.mark.parametrize("seed", seeds(3, 12))
def test_a_call_packs_unpacks_and_copies(seed):
    random = Random(seed)
    pack, options = draw_pack(random, most_elements=1 << 12)
    try:
        design = npubench.compile(**cells(pack.keys), device=options.device)
    except ValueError as refusal:
        assert "(illegal)" in str(refusal) and pack.dtype.bytes < 4
        return
    (source,), expected = pack_trial(pack, np.random.default_rng(seed))
    result = design(in_odd_memory(source, random))
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert result.tobytes() == expected.tobytes()


def test_a_pack_is_padded_with_its_value_and_a_transfer_follows_its_pattern():
    plain = np.arange(60, dtype=np.int32).reshape(6, 10)
    packed = npubench.compile(shape=plain.shape, inner_tiles=(4, 4), padding_value=-1)(plain)
    assert packed[1, 2].tolist() == [[48, 49, -1, -1], [58, 59, -1, -1], [-1] * 4, [-1] * 4]
    keys = {"shape": (6, 10), "pattern": "[1,2] [2,3] [10,1]"}
    assert npubench.compile(**keys)(plain).tolist() == [12, 13, 14, 22, 23, 24]
    expected = np.zeros_like(plain)
    expected[1:3, 2:5] = plain[1:3, 2:5]
    written = npubench.compile(**keys, direction="write")(plain[1:3, 2:5].ravel())
    assert written.tolist() == expected.tolist()


def test_prepared_weights_are_a_copy_and_the_design_is_loaded_once(monkeypatch):
    design, loads, load = npubench.compile(**SMALL, b_layout="tiled"), [], Machine._load
    monkeypatch.setattr(Machine, "_load", lambda *given: loads.append(1) or load(*given))
    assert design.last_launch is None
    weights = B.copy()
    layer, other = design.prepare(b=weights), design.prepare(a=A)
    weights[:] = 0
    results = [layer(A), other(-B), layer(-A, backend="sim"), design(A, weights)]
    expected = [product(A, B), product(A, -B), product(-A, B), product(A, weights)]
    assert np.array_equal(results, expected) and len(loads) == 1
    assert (design.last_launch.latency_source, design.last_launch.backend) == ("model", "sim")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d(A[:1], B), "a must be a numpy array of shape (12, 24), type int8, not of"),
        (lambda d: d(A, B.T), "shape (24, 20), type int8, not of shape (20, 24), type int8. The"),
        (lambda d: d(A, B.astype(float)), "type float64. To convert it: b.astype(np.int8)"),
        (lambda d: d(A.tolist(), B), "type int8, not a list"),
        (lambda d: d(np.ma.array(A), B), "not a MaskedArray"),
        (lambda d: d(A), "takes a (shape (12, 24), type int8) and b (shape (24, 20), type int8)"),
        (lambda d: d.prepare(b=A), "b must be a numpy array of shape (24, 20)"),
        (lambda d: d.prepare(c=A), "no input 'c', only a, b"),
        (lambda d: d.prepare(b=B)(A, B), "takes a (shape (12, 24), type int8), and got 2"),
        (lambda d: d(A, B, backend="npu"), "unknown --backend 'npu'"),
    ],
)
def test_a_wrong_call_names_what_is_expected(call, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        call(npubench.compile(**SMALL, b_layout="col", tile="16x16x16"))


@pytest.mark.parametrize(
    ("row", "keys", "message"),
    [
        (None, {}, "^there is nothing to run"),
        (None, {**SMALL, "tiles": "8x8x8"}, "^unknown key 'tiles': did you mean 'tile'"),
        ({**SMALL, "tiles": "8x8x8"}, {}, "^unknown key 'tiles'"),
        (None, {**SMALL, "dtype": np.float64}, "^bad dtype 'float64'"),
        (None, {**SMALL, "grid": (9, 9)}, r"does not compile \(illegal\): .*grid"),
        (None, {**SMALL, "subsumption": [False, True]}, "one subsumption, not"),
        (None, {**SMALL, "case_id": "x"}, r"'case_id' is a column.*compile\(row\)"),
        ("smoke", {}, "expected a row of results, not str"),
        (pd.DataFrame([SMALL] * 2), {}, "the table has 2 rows"),
    ],
)
def test_bad_keys_are_refused(row, keys, message):
    with pytest.raises(ValueError, match=message):
        npubench.compile(row, **keys)


def test_completion_offers_the_documented_names_and_no_others():
    page = (Path(__file__).parents[1] / "docs/python.md").read_text()
    assert "Design" in dir(npubench)
    assert [name for name in dir(npubench) if not re.search(rf"[`.]{name}\b", page)] == []


def test_a_launch_that_the_driver_would_end_says_so():
    design = npubench.compile(shape="16x16x16", dtype="i8", grid="1x1", kernel_repeats=10**9)
    result = design.launch(*(np.zeros(size, np.uint8) for size in design.buffer_bytes))
    assert result.latency_us > 2e6 and "the driver ends a launch at 2 s" in result.detail


def test_closing_waits_for_another_threads_call(monkeypatch):
    design, launch, was_waiting = npubench.compile(**SMALL), Machine.launch, []
    closing = Thread(target=design.close)

    def launch_while_closed(machine, buffers):
        closing.start()
        closing.join(0.05)
        was_waiting.append(closing.is_alive())
        return launch(machine, buffers)

    monkeypatch.setattr(Machine, "launch", launch_while_closed)
    assert np.array_equal(design(A, B, backend="sim"), product(A, B)) and was_waiting == [True]
    closing.join()


def test_a_row_of_an_unknown_operation_is_refused():
    with pytest.raises(ValueError, match="the row has op 'conv'"):
        npubench.compile({"case_id": "conv-1", "op": "conv", "shape": "8x8x8"})


def test_a_design_without_a_known_result_cannot_be_called(tmp_path):
    design = npubench.compile(**SMALL, kernel_repeats=2)
    with pytest.raises(ValueError, match=r"only `launch`.*kernel_repeats"):
        design(A, B)
    design.save(tmp_path)
    with pytest.raises(ValueError, match=r"only `launch`.*nothing says what it computes"):
        npubench.load(tmp_path / "design.xclbin", tmp_path / "insts.bin")(A, B)


def test_saved_binaries_can_be_called_once_keys_describe_them(tmp_path):
    keys = {"shape": SMALL["shape"], "dtype": np.int8, "b_layout": "tiled"}
    npubench.compile(**keys).save(tmp_path)
    files = {"xclbin": tmp_path / "design.xclbin", "insts": tmp_path / "insts.bin"}
    assert np.array_equal(npubench.compile(**keys, **files)(A, B), product(A, B))


@pytest.mark.slow
def test_what_a_design_leaves_out_of_its_file_is_said(caplog):
    file = Path(__file__).parent / "workloads/inputs/linear_with_bias_and_relu.mlir"
    left_out = npubench.compile(mlir=file).manifest["left_out"]
    assert left_out and f"leaves out of its file: {', '.join(left_out)}" in caplog.text


def test_a_row_of_the_first_release_gives_a_design(tmp_path):
    rows = npubench.load_results(Path(__file__).parent / "store/stored/v1")
    row = rows[(rows.status == "ok") & (rows.op == "matmul")].iloc[0]
    case, keys = saved(npubench.compile(row), tmp_path), ["shape", "tile", "grid", "kernel"]
    assert [case[key] for key in keys] == row[keys].tolist()


def saved(design, folder):
    design.save(folder)
    return json.loads((folder / "case.json").read_text())


@pytest.mark.slow
def test_a_row_gives_the_binaries_that_it_measured(tmp_path, caplog):
    workloads = [
        {**SMALL, "pack_transpose": "auto", "b_layout": ["col", "tiled"], "name": "1"},
        {"shape": "4x40x40x40", "device": "npu4"},
        {"mlir": str(Path(__file__).parent / "workloads/inputs/mmt4d.mlir")},
        {"shape": "30x50", "inner_tiles": "8", "padding_value": -1, "count": 2},
        {"op": "unpack", "shape": "8x8", "outer_dims_perm": "1,0"},
        {"op": "copy", "shape": "64"},
        {"pattern": "[8,16] [32,1]", "l2_pattern": "[4,16] [1,4]"},
    ]
    flags = {"timing_only": True, "results": tmp_path / "results", "output": tmp_path / "rows.csv"}
    rows = npubench.run({"workload": workloads}, **flags)
    caplog.clear()
    forms = [
        [row for _, row in rows.iterrows()],
        rows.itertuples(),
        pd.read_csv(tmp_path / "rows.csv").to_dict("records"),
    ]
    for form in forms:
        hashes = [saved(npubench.compile(row), tmp_path / "out")["binary_hash"] for row in form]
        assert hashes == rows.binary_hash.tolist()
    assert "other binaries" not in caplog.text and "ignored" not in caplog.text
    changed = saved(npubench.compile(rows[:1], shape="40x20x24", l2_m=None), tmp_path / "out")
    assert (changed["shape"], changed["b_layout"]) == ("40x20x24", "col")
    npubench.compile(rows[:1].assign(binary_hash="other"))
    assert "now give other binaries" in caplog.text


@pytest.mark.slow
def test_the_functions_give_what_the_commands_write(cli):
    def assert_written(frame, *command):
        status = cli(*command, "--output", "written.parquet").status
        written = pd.read_parquet("written.parquet")
        assert frame.to_json() == written[frame.columns].astype(frame.dtypes).to_json()
        return status

    keys = {"shape": "32x64", "inner_tiles": "8x8"}
    Path("m.toml").write_text("[[workload]]\n" + "".join(f'{k}="{v}"\n' for k, v in keys.items()))
    winners = npubench.tune("m.toml", minimize="control_words")
    stable = winners[["case_id", "binary_hash", "latency_us", "status"]]
    assert assert_written(stable, "tune", "m.toml", "--minimize", "control_words") == 0
    plain = np.arange(32 * 64, dtype=np.int32).reshape(32, 64)
    assert np.array_equal(npubench.compile(winners)(plain)[1, 2], plain[8:16, 16:24])

    rows = npubench.run("m.toml", set={"columns": [1, 2]})
    for side in ("latest", rows):
        effects = npubench.effects(side, metric="instructions")
        assert effects.key.tolist() == ["columns"]
        assert_written(effects, "effects", "--metric", "instructions")

    worse = rows.assign(instructions=rows.instructions + 1)
    worse.to_parquet("worse.parquet")
    for sides in (("latest", Path("worse.parquet")), (rows, worse)):
        verdicts = npubench.compare(*sides)
        assert verdicts.metric[verdicts.regression].tolist() == ["instructions"] * 2
        status = assert_written(verdicts, "compare", "latest", "worse.parquet")
        assert (verdicts.attrs["state"], verdicts.attrs["exit_status"], status) == ("failed", 1, 1)
    assert npubench.compare(rows, rows).attrs["state"] == "passed"
    assert npubench.compare(rows, worse, gate="latency").attrs["state"] == "doubtful"


def test_importing_the_package_loads_no_large_library():
    code = "import sys, npubench; print(*{'numpy', 'pandas', 'jinja2'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
