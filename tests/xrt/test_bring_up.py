"""`pytest --hw` at the root of this repository."""

import os
import subprocess
import sys

import pandas as pd
import pytest

TWO_KERNELS = """
def test_both(npu_run):
    npu_run(shape="32x32x32", kernel="native")
    npu_run(shape="32x32x32", kernel="vector")
"""


@pytest.fixture
def pytest_hw(pytestconfig, tmp_path, monkeypatch):
    def run(npu, *flags):
        monkeypatch.setenv("PATH", str(npu.python.parent), prepend=os.pathsep)
        command = [sys.executable, "-m", "pytest", "--hw", f"--basetemp={tmp_path / 'inner'}"]
        return subprocess.run(
            [*command, "-p", "no:cacheprovider", *flags],
            cwd=pytestconfig.rootpath,
            capture_output=True,
            text=True,
        )

    return run


@pytest.mark.parametrize("device", ["npu1", "npu4"])
def test_the_ladder_passes(cli, python, pytestconfig, tmp_path, results, device):
    flags = "--hw", "--require-hw", f"--xrt-python={python}", f"--npu-results={results}"
    tidy = "-pno:cacheprovider", f"--basetemp={tmp_path / 'inner'}"
    command = "env", "-C", pytestconfig.rootpath, sys.executable, "-m", "pytest", *flags, *tidy
    saving = "sh", "-c", '"$@" > printed', "sh"
    status = cli("emulate", f"--device={device}", "--", *saving, *command).status
    printed = (tmp_path / "printed").read_text()
    assert (status, "NOTHING RAN ON AN NPU" in printed) == (0, True), printed
    rows = pd.read_parquet(results)
    assert set(zip(rows.status, rows.backend, rows.device, strict=True)) == {("ok", "xrt", device)}
    assert set(rows.latency_source) == {"model"}
    assert list(rows.op.unique()) == ["copy", "pack", "unpack", "matmul", "dispatch"]
    assert set(rows.grid) >= {"1x1", {"npu1": "4x4", "npu4": "4x8"}[device]}


def test_it_fails_with_no_device(virtual_npu, pytest_hw):
    npu = virtual_npu()
    (npu.root / "sys/bus/pci/drivers/amdxdna" / npu.address).unlink()
    done = pytest_hw(npu, "--require-hw", f"--xrt-python={npu.python}")
    assert (done.returncode, "XRT finds no NPU" in done.stdout + done.stderr) == (1, True)


def test_cases_that_fall_back_are_counted(virtual_npu, pytest_hw, tmp_path, monkeypatch):
    monkeypatch.setenv("PEANO_INSTALL_DIR", str(tmp_path))
    (tmp_path / "test_two.py").write_text(TWO_KERNELS)
    done = pytest_hw(virtual_npu(), tmp_path / "test_two.py")
    assert done.returncode == 0, done.stdout
    assert "1 OF 2 CASES WERE SIMULATED" in done.stdout
    assert "has no bin/clang" in done.stdout
