"""The plug-in in a user's own repository, where only its entry point makes it known."""

import subprocess
import sys

import pandas as pd
import pytest

MATRIX = """
[[workload]]
op = "copy"
shape = 2048
columns = [1, 2]

[[workload]]
shape = "32x32x32"
tile = "512x512x512"
"""
TESTS = """
import pytest

@pytest.mark.npu_matrix("m.toml", device="npu4")
def test_matrix(npu_row):
    assert (npu_row.backend, npu_row.device) == ("sim", "npu4")

def test_one(npu_run):
    assert npu_run(op="pack", shape="64x64", inner_tiles="8x4").instructions < 100
"""
SPOILER = """
from npubench.simulator.machine import Machine

launch = Machine.launch
Machine.launch = lambda self, buffers: launch(self, [buffer.copy() for buffer in buffers])
"""
MISTAKES = """
def test_typo(npu_run):
    npu_run(op="copy", shap=64)

def test_sweep(npu_run):
    npu_run(op="copy", shape=[64, 128])

def test_no_marker(npu_row):
    pass
"""


def project(pytester):
    pytester.makefile(".toml", **{"sub/m": MATRIX})
    pytester.makepyfile(**{"sub/test_mine": TESTS})


@pytest.mark.slow
def test_hw_falls_back_loudly_and_saves_one_run(pytester):
    project(pytester)
    done = pytester.runpytest_subprocess("-v", "--hw", "--xrt-python=absent", "--npu-results=out")
    done.assert_outcomes(passed=3, skipped=1)
    done.stdout.fnmatch_lines(
        [
            "npubench: SIMULATING, because absent: *",
            "*test_matrix?copy-2048-i32-columns:2? PASSED*",
            "ok * npu4 * sim * us modelled * test_matrix?copy-2048-i32-columns:1?",
            "illegal *",
            "*! --hw: NOTHING RAN ON AN NPU !*",
        ]
    )
    rows = pd.read_parquet(pytester.path / "out")
    assert (rows.status.tolist(), rows.run_id.nunique()) == (["ok", "ok", "illegal", "ok"], 1)


@pytest.mark.slow
def test_failed_cases_and_mistakes_fail_with_their_cause(pytester):
    project(pytester)
    pytester.makeconftest(SPOILER)
    pytester.makepyfile(test_mistakes=MISTAKES)
    done = pytester.runpytest_subprocess()
    done.assert_outcomes(passed=1, skipped=1, failed=4, errors=1)
    for words in ("never written", "npubench replay", "mean 'shape'?", "one case, not 2", "marker"):
        assert words in done.stdout.str()
    assert "NOTHING RAN" not in done.stdout.str()


@pytest.mark.slow
def test_illegal_can_fail_and_checks_can_be_left_out(pytester):
    project(pytester)
    done = pytester.runpytest_subprocess("--npu-fail-illegal", "--npu-timing-only")
    done.assert_outcomes(passed=3, failed=1)
    done.stdout.fnmatch_lines(["illegal: *", "unchecked * us modelled *"])


def test_loading_it_costs_other_projects_no_heavy_import():
    code = "import sys, npubench.testing.plugin; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "pytest" in loaded.split()
    assert not {"numpy", "pandas", "numba", "iree"} & set(loaded.split())
