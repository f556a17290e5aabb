import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from npubench.npu.counts import count

MATRIX = """
[[workload]]
shape = "32x32x32"
tile = ["16x16x16", "512x512x512"]
"""
CORE_KEYS = ["pack_transpose", "unpack_transpose", "stride_transfer", "subsumption"]


def test_smoke_is_all_ok_and_each_key_changes_some_binary(cli):
    done = cli("run")
    assert done.status == 0
    assert "Simulating" in done.err
    assert "modelled" in done.out
    assert max(map(len, done.out.splitlines())) <= 100
    rows = pd.read_parquet("results")
    assert rows.status.tolist() == ["ok"] * 32
    assert rows.groupby("op").is_default.sum().tolist() == [1, 1, 1]
    for key in CORE_KEYS:
        others = ["op", *(other for other in CORE_KEYS if other != key)]
        assert rows.groupby(others, dropna=False).binary_hash.nunique().max() == 2, key


def test_compile_writes_the_binaries_that_run_counts(cli):
    Path("m.toml").write_text(MATRIX)
    assert cli("run", "m.toml", "--output", "new/rows.json").status == 0
    legal, illegal = json.loads(Path("new/rows.json").read_text())
    done = cli("compile", "m.toml", "--out", "designs")
    assert done.status == 0
    assert f"{illegal['case_id']}  illegal: {illegal['detail']}" in done.out

    (folder,) = Path("designs").iterdir()
    assert folder.name == legal["case_id"]
    assert (folder / "design.xclbin").read_bytes().startswith(b"xclbin2\0")
    insts = (folder / "insts.bin").read_bytes()
    assert (len(insts), count(insts).waits) == (4 * legal["control_words"], legal["waits"])
    case = json.loads((folder / "case.json").read_text())
    assert (case.pop("block_order"), case.pop("runnable")) == ("col", True)
    assert case.items() <= legal.items()
    assert case.keys() >= {"block", "grid", "l2_k", "out_dtype", "padded_shape"}

    assert cli("run", "m.toml", "--case", illegal["case_id"], "--results", "one").status == 0
    assert pd.read_parquet("one").case_id.tolist() == [illegal["case_id"]]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["absent.toml"], 2, "absent.toml: no such file. Built-in matrices:"),
        (["."], 2, "cannot read it"),
        (["--set", "subsumption"], 2, "KEY=VALUE"),
        (["--set", "devise=npu1"], 2, "did you mean 'device'?"),
        (["--output", "rows.xlsx"], 2, "rows.xlsx: the ending must be"),
        (["--results", "a_file"], 2, "a_file: it is a file"),
        (["--case", "matmul-1"], 2, "no case 'matmul-1'"),
        (["--jobs", "0"], 2, "--jobs must be at least 1"),
        (["--seed", "-1"], 2, "--seed must be"),
        (["--backend", "simm"], 2, "did you mean 'sim'?"),
        (["--repeat-check", "-1"], 2, "--repeat-check must be"),
        (["--repeat-check", "1", "--timing-only"], 2, "checks nothing"),
        (["--warm-up", "nan"], 2, "--warm-up must be"),
        (["--launch-timeout", "0"], 2, "--launch-timeout must be"),
        (["--backend", "xrt", "--jitter", "1"], 2, "--jitter is for the simulator"),
        (["--backend", "xrt", "--xrt-python", "absent"], 3, "absent: it cannot be run"),
        (["--backend", "xrt", "--xrt-python", "false"], 3, "ended with status 1"),
        (["--backend", "xrt"], 3, "--backend xrt"),
    ],
)
def test_refusals_come_before_any_work(cli, arguments, status, cause):
    Path("a_file").touch()
    done = cli("run", *arguments)
    assert (done.status, done.out) == (status, "")
    assert cause in done.err
    assert [path.name for path in Path().iterdir()] == ["a_file"]


@pytest.mark.slow
def test_a_run_imports_only_what_it_needs_and_ends_with_all_its_output(tmp_path):
    run = ["run", "none", "--set=op=copy", "--set=shape=64", "--backend=sim", "--no-cache"]
    command = [sys.executable, "-X", "importtime", "-m", "npubench", *run]
    buffered = {**os.environ, "PYTHONUNBUFFERED": ""}
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=buffered)
    assert (done.returncode, "1 ok. Saved" in done.stdout) == (0, True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"numba", "scipy", "plotly", "jinja2", "elftools"}


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "npubench", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "pyarrow", "numba", "iree"}
