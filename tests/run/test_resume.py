import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import npubench
from npubench.npu.dtypes import DType
from npubench.run import resume as resuming
from npubench.simulator.machine import Machine, warm_up
from npubench.store.folder import RunWriter
from npubench.workloads.operations import Pack
from tests.core import stand_in as peano
from tests.toolchains.iree_amd_aie.stand_in import install

MATRIX = """
[axes]
op = "copy"
columns = [1, 2]
fold_waits = [false, true]
[[workload]]
shape = ["64", "128"]
"""
CASES = 8
RUN = ("run", "m.toml", "--backend", "sim", "--jobs", "1")
AT_ONCE = ("--max-time", "0.001")

# The second workload's reference never ends, so the sweep is stopped at a known point.
HANGS_HALF_WAY = """
import signal, threading
from npubench.cli import main
from npubench.run import execute

def make_trials(workload, seed, repeats, real=execute.make_trials):
    if workload.operation.shape == (128,):
        print("hanging", flush=True)
        threading.Event().wait()
    return real(workload, seed, repeats)

execute.make_trials = make_trials
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
main()
"""


@pytest.fixture(autouse=True)
def matrix(cli):
    Path("m.toml").write_text(MATRIX)


def saved():
    """By plain pandas, which would show a row that was saved twice."""
    return pd.read_parquet("results")


def assert_resumes(cli, status=0):
    before = saved()
    assert 0 < len(before) < CASES
    done = cli(*RUN, "--resume", "--output", "whole.parquet")
    after = saved()
    assert done.status == status
    assert f"{len(before)} of {CASES} cases are saved" in done.err
    assert (len(after), after.case_id.nunique(), after.run_id.nunique()) == (CASES, CASES, 1)
    assert set(before.timestamp) < set(after.timestamp)
    assert set(pd.read_parquet("whole.parquet").timestamp) == set(after.timestamp)
    return done


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
@pytest.mark.slow
def test_a_stopped_sweep_ends_with_every_case_once(cli, stop, status):
    warm_up()
    command = [sys.executable, "-c", HANGS_HALF_WAY, *RUN]
    sweep = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        assert sweep.stdout.readline() == "hanging\n"
        refused = cli(*RUN, "--resume")
        assert (refused.status, "is still going on" in refused.err) == (2, True)
        sweep.send_signal(stop)
        _, err = sweep.communicate(timeout=120)
    finally:
        sweep.kill()
    assert (sweep.returncode, "Traceback" in err) == (status, False)
    assert ("Add --resume" in err) == (stop == signal.SIGINT)
    assert len(saved()) == CASES // 2
    assert f"{CASES} ok" in assert_resumes(cli).out
    assert [path.name for path in Path("results").iterdir() if path.is_dir()] == ["_runs"]


def test_after_a_kill_while_the_files_were_merged(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            RunWriter, "_merge", lambda self, rows: self._parts.rename(self._retired_parts)
        )
        cli(*RUN, *AT_ONCE)
    assert f"1 of {CASES} cases are saved" in cli(*RUN, "--resume").err
    assert sorted(saved().case_id) == sorted(npubench.load_results().case_id)
    assert len(saved()) == CASES


def test_after_a_full_disk(cli, monkeypatch):
    def fsync(descriptor):
        if len(list(Path("results").glob("*/*.parquet"))) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        done = cli(*RUN)
    assert (done.status, "No space left" in done.err, "Add --resume" in done.err) == (2, True, True)
    assert_resumes(cli)


def test_a_failure_before_max_time_still_fails_the_resumed_run(cli, monkeypatch):
    warm_up()
    with monkeypatch.context() as patch:
        patch.setattr("npubench.backends.simulated.warm_up", lambda cores: None)
        patch.setattr(Machine, "launch", lambda *_: 1 / 0)
        assert cli(*RUN, *AT_ONCE).status == 1
    assert f"{CASES - 1} ok, 1 error" in assert_resumes(cli, status=1).out


def test_with_nothing_to_resume_it_starts_a_run_and_then_only_shows_it(cli):
    first, second = cli(*RUN, "--resume"), cli(*RUN, "--resume")
    assert "no run of this matrix" in first.err
    assert (second.status, second.out, len(saved())) == (0, first.out, CASES)


def test_it_takes_the_latest_run_of_this_matrix_and_shard(cli):
    for flags in (["--shard", "1/2"], ["--shard", "1/2"], ["--shard", "2/2"], []):
        assert cli(*RUN, *AT_ONCE, *flags).status == 0
    cli(*RUN, "--resume", "--shard", "1/2")
    sizes = npubench.load_results().groupby("run_id", sort=False).size()
    assert sizes.tolist() == [1, CASES // 2, 1, 1]


def test_the_matrix_may_move_or_grow(cli):
    cli(*RUN, *AT_ONCE)
    Path("moved.toml").write_text(MATRIX)
    cli("run", "moved.toml", "--backend", "sim", "--resume", *AT_ONCE)
    Path("m.toml").write_text(MATRIX.replace("[1, 2]", "[1, 2, 4]"))
    assert "10 cases" in cli(*RUN, "--resume", "--dry-run").out
    cli(*RUN, "--resume")
    assert (len(saved()), saved().run_id.nunique()) == (12, 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--seed", "4"], "made with --seed 0, and this one would be with --seed 4"),
        (["--timing-only"], "without --timing-only"),
        (["--backend", "xrt"], "with --backend sim"),
        (["--profile", "npu1-published"], "the timing profile for npu1 has changed"),
    ],
)
def test_other_flags_are_refused(cli, flags, message):
    cli(*RUN, *AT_ONCE)
    done = cli(*RUN, "--resume", *flags)
    assert (done.status, message in done.err, len(saved())) == (2, True, 1)


def test_a_changed_compiler_is_refused_under_the_same_label_and_commit(cli, monkeypatch):
    cli(*RUN, *AT_ONCE, "--commit", "abc")
    real = resuming.source_digest
    monkeypatch.setattr(
        resuming, "source_digest", lambda *p: real(*(n for n in p if n != "compiler"))
    )
    done = cli(*RUN, "--resume", "--commit", "abc")
    assert (done.status, "npubench's compiler has changed" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("rebuilt", "message"),
    [("main/lib/libIREECompiler.so", "compiler main"), ("peano/bin/ld", "Peano")],
)
@pytest.mark.slow
def test_a_rebuilt_iree_amd_aie_is_refused(cli, tmp_path, monkeypatch, rebuilt, message):
    monkeypatch.setenv("PEANO_INSTALL_DIR", str(peano.install(tmp_path / "peano")))
    run = (*RUN, "--compiler", f"main={install(tmp_path / 'main')}", *AT_ONCE)
    cli(*run)
    assert cli(*run, "--resume").status == 0
    with Path(rebuilt).open("a") as file:
        file.write(" ")
    done = cli(*run, "--resume")
    assert (done.status, message in done.err, len(saved())) == (2, True, 2)


def test_a_changed_mlir_file_is_refused(cli):
    text = Pack("copy", (64,), DType.I32).mlir
    Path("w.mlir").write_text(text)
    Path("m.toml").write_text('[[workload]]\nmlir = "w.mlir"\ncolumns = [1, 2]')
    cli(*RUN, *AT_ONCE)
    Path("w.mlir").write_text(text.replace("func.func @", "func.func @other_"))
    done = cli(*RUN, "--resume")
    assert (done.status, "the MLIR of w.mlir" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("file", "before", "after", "message"),
    [
        ("w.mlir", "64x", "128x", "no longer has the saved case"),
        ("m.toml", "[1, 2]", "[2, 4]", "no longer has the saved case"),
        ("m.toml", "= false", "= [false, true]", "the set of keys swept for w.mlir"),
    ],
)
@pytest.mark.slow
def test_an_edit_that_would_mix_two_versions_is_refused(cli, file, before, after, message):
    Path("w.mlir").write_text(Pack("copy", (64,), DType.I32).mlir)
    Path("m.toml").write_text('[[workload]]\nmlir = "w.mlir"\ncolumns = [1, 2]\nfold_waits = false')
    cli(*RUN, *AT_ONCE)
    Path(file).write_text(Path(file).read_text().replace(before, after))
    done = cli(*RUN, "--resume")
    assert (done.status, message in done.err, len(saved())) == (2, True, 1)


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_fails_no_case(cli, monkeypatch):
    monkeypatch.setenv("NPUBENCH_CACHE", "m.toml/cache")  # even root cannot write below a file
    done = cli(*RUN, *AT_ONCE)
    assert (done.status, done.err.count("cannot write the cache")) == (0, 1)
    assert saved().status.tolist() == ["ok"]
