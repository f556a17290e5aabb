import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import npubench
from npubench.matrix.plan import plan

CI = Path(__file__).parents[2] / "ci"
FEW = "shape=2x64x64x64 dtype=i32"


def script(name, *arguments):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "MATRIX": "", "IREE_AMD_AIE": ""}
    return subprocess.run([CI / name, *arguments], env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_a_regression_is_a_red_night_with_its_dashboard(tmp_path):
    history, out = tmp_path / "the history", tmp_path / "out"
    last_night = npubench.run("nightly", filter=FEW, backend="sim", results=history)
    last_night["instructions"] -= 1
    last_night.to_parquet(history / "_last-night.parquet")
    done = script("nightly.sh", history, out, "--backend", "sim", "--filter", FEW)
    assert done.returncode == 1, done.stderr
    assert "instructions" in (out / "summary.md").read_text()
    assert "<failure" in (out / "junit.xml").read_text()
    assert last_night.case_id[0] in (out / "index.html").read_text()
    base = pd.read_parquet(history / "_last-night.parquet")
    assert base.run_id[0] == npubench.load_results(history).run_id[1]


@pytest.mark.slow
def test_a_missing_npu_is_a_red_night(tmp_path):
    flags = ("--filter", FEW, "--xrt-python", tmp_path / "no-python")
    assert script("nightly.sh", tmp_path / "history", tmp_path, *flags).returncode == 3
    assert "exit status 3" in (tmp_path / "summary.md").read_text()


def test_a_pull_request_needs_a_real_base(tmp_path):
    done = script("pull-request.sh", "no-such-revision", tmp_path)
    assert (done.returncode, "there is no revision" in done.stderr) == (2, True)


def test_the_nightly_matrix_has_each_kind_of_matmul_and_suits_any_runner():
    cases = [case for group in plan("nightly", {}) for case in group.cases]
    matmuls = [case.workload.operation for case in cases if case.keys["op"] == "matmul"]
    kinds = {(m.a_transposed, m.b_transposed, bool(m.batch)) for m in matmuls}
    assert kinds == {(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)}
    assert not [c for c in cases if "device" in c.asked or c.keys.get("l2_layout") == "xor"]
