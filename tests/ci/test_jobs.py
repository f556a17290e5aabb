import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import npubench
from npubench.matrix.plan import plan

CI = Path(__file__).parents[2] / "ci"
PACK = '[[workload]]\nop = "pack"\nshape = "256x512"\ninner_tiles = "16x4"\n'


def script(name, *arguments, **variables):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "MATRIX": "", "IREE_AMD_AIE": "", **variables}
    return subprocess.run([CI / name, *arguments], env=environment, capture_output=True, text=True)


def edit(path, before, after):
    text, count = re.subn(before, after, path.read_text())
    assert count == 1
    path.write_text(text)


@pytest.fixture
def matrix(tmp_path):
    (tmp_path / "m.toml").write_text(PACK)
    return str(tmp_path / "m.toml")


@pytest.mark.slow
def test_a_regression_is_a_red_night_with_its_dashboard(tmp_path, matrix):
    history, out = tmp_path / "the history", tmp_path / "out"
    last_night = npubench.run(matrix, backend="sim", commit="earlier", results=history)
    last_night["instructions"] -= 1
    for name in ("_last-night", last_night.run_id[0]):
        last_night.to_parquet(history / f"{name}.parquet")
    # Somebody has run the slower code by hand, so the nightly's own base alone shows the loss.
    npubench.run(matrix, backend="sim", commit="by-hand", results=history)
    done = script("nightly.sh", history, out, "--backend", "sim", MATRIX=matrix)
    assert done.returncode == 1, done.stderr
    assert "**instructions**" in (out / "summary.md").read_text()
    assert "<failure" in (out / "junit.xml").read_text()
    assert 'data-outcome="failed"' in (out / "index.html").read_text()
    base = pd.read_parquet(history / "_last-night.parquet")
    assert base.run_id[0] == npubench.load_results(history).run_id[2]


@pytest.mark.slow
def test_a_slower_default_fails_a_pull_request_that_also_speeds_up_the_model(tmp_path, matrix):
    for name in ("ci", "harness", "kernels", "matrix_configs"):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(CI.parent / name, tmp_path / name, ignore=ignored)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for words in (("init",), ("add", "."), (*author, "commit", "-m", "The base")):
        subprocess.run(["git", *words], cwd=tmp_path, check=True, capture_output=True)
    package, out = tmp_path / "harness/npubench", tmp_path / "out"
    for name in ("kernels", "matrix_configs"):
        shutil.copytree(tmp_path / name, package / name)
    edit(package / "compiler/options.py", r'(?<= pack_transpose: Side = _key\(")target', "source")
    edit(package / "simulator/profiles/npu1.toml", r"\ndispatch_us = \S+", "\ndispatch_us = 1")
    # Each copy of the package would otherwise compile the simulator's engine again.
    variables = {"MATRIX": matrix, "PYTHONPATH": str(package.parent), "NUMBA_DISABLE_JIT": "1"}
    flags = ("--timing-only", "--profile=npu1")
    done = script(tmp_path / "ci/pull-request.sh", "HEAD", out, *flags, **variables)
    assert done.returncode == 1, done.stdout + done.stderr
    assert re.search(r"! .*\n +modelled latency, .* pack_transpose: target -> source", done.stdout)
    assert 'data-outcome="failed"' in (out / "index.html").read_text()


@pytest.mark.slow
def test_a_missing_npu_is_a_red_night(tmp_path, matrix):
    flags = ("--xrt-python", tmp_path / "no-python")
    done = script("nightly.sh", tmp_path / "history", tmp_path, *flags, MATRIX=matrix)
    assert done.returncode == 3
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
