"""What the scripts ask of npubench, which a recorder stands in for, and timing by one model."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import npubench
from ci import retime

CI = Path(__file__).parents[2] / "ci"
RECORDER = """#!/bin/sh
echo "$*" >>"$CALLS"
for word; do [ "${last:-}" != --output ] || touch "$word"; last=$word; done
case "$*" in $FAILS) exit 1 ;; esac
"""
PACK = '[[workload]]\nop = "pack"\nshape = "256x512"\ninner_tiles = "16x4"\n'


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Gives the exit status and the calls, in a user's repository that holds m.toml."""
    monkeypatch.chdir(tmp_path)
    Path("npubench").write_text(RECORDER)
    Path("npubench").chmod(0o755)
    Path("m.toml").write_text(PACK)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for words in (("init",), ("add", "m.toml"), (*author, "commit", "-m", "Add a matrix")):
        subprocess.run(["git", *words], check=True, capture_output=True)

    def run(name, *arguments, **variables):
        calls = tmp_path / "calls"
        calls.write_text("")
        variables = {"MATRIX": "m.toml", "IREE_AMD_AIE": "", "FAILS": "", **variables}
        path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
        environment = {**os.environ, "PATH": path, "CALLS": calls, **variables}
        done = subprocess.run([CI / name, *arguments], env=environment, capture_output=True)
        return done.returncode, calls.read_text().splitlines()

    return run


def test_each_side_of_a_users_pull_request_has_its_own_matrix_and_build(script, tmp_path):
    variables = {"IREE_AMD_AIE": "build", "BUILD": "touch built", "FAILS": "compare*latency,*"}
    status, (base, new, *_) = script("pull-request.sh", "HEAD", "out", **variables)
    assert (status, Path("built").exists()) == (1, True)
    assert "/base/build " in base and "/base/m.toml " in base
    assert f"={tmp_path}/build m.toml " in new


@pytest.mark.parametrize(("edit", "more"), [("", ",missing"), ("# edited", "")])
def test_only_an_edited_matrix_may_lose_cases_and_the_page_has_that_gate(script, edit, more):
    Path("m.toml").write_text(PACK + edit)
    *_, compared, reported = script("pull-request.sh", "HEAD", "out")[1]
    gate = f"--gate latency,instructions,control_words,status{more} "
    assert f"latest~1 latest {gate}" in compared and f"--base latest~1 {gate}" in reported


def test_a_first_night_is_held_to_the_cases_that_its_history_has(script):
    status, calls = script("nightly.sh", "history", "out", FAILS="compare previous*history*")
    gate = "--gate latency,instructions,control_words,status --results history "
    assert status == 1 and gate in calls[1] and gate in calls[2]


def test_a_users_build_is_not_passed_by_comparing_npubench_with_itself(script):
    assert script("pull-request.sh", "HEAD", "out", MATRIX="nightly", BUILD="true") == (2, [])


def test_one_build_cannot_be_both_sides(script):
    assert script("pull-request.sh", "HEAD", "out", IREE_AMD_AIE="/opt/iree") == (2, [])


def test_a_night_cut_short_is_no_base_and_a_bad_commit_stays_red(script):
    script("nightly.sh", "history", "out", FAILS="*--gate missing*")
    assert not Path("history/_last-night.parquet").exists()
    assert script("nightly.sh", "history", "out")[0] == 0
    assert script("nightly.sh", "history", "out", FAILS="compare previous*history*")[0] == 1


@pytest.mark.slow
def test_a_slower_binary_is_not_hidden_by_a_faster_model(cli, monkeypatch):
    Path("fast.toml").write_text('extends = "npu1"\n[firmware]\ndispatch_us = 1')
    Path("m.toml").write_text(PACK)
    flags = {"backend": "sim", "timing_only": True}
    # One case id, built two ways, as when a default changes.
    (case_id,) = npubench.run("m.toml", results="scratch", **flags).case_id
    sides = {"earlier": ("target", "npu1"), "today": ("source", "fast.toml")}
    Path("results").mkdir()
    for side, (end, profile) in sides.items():
        keys = {"pack_transpose": end}
        rows = npubench.run("m.toml", set=keys, profile=profile, results="scratch", **flags)
        rows.assign(case_id=case_id).to_parquet(f"results/{rows.run_id[0]}.parquet")
        cli("compile", "m.toml", f"--set=pack_transpose={end}", f"--out={side}")

    def compiled(words, out, package=None):
        out.mkdir()
        (out / case_id).symlink_to(next(Path(out.name).iterdir()).resolve())

    monkeypatch.setattr(retime, "compile_cases", compiled)
    monkeypatch.setattr(sys, "argv", ["retime", "results", "old", "m.toml", "--profile=fast.toml"])
    retime.main()
    expected = npubench.run("m.toml", profile="fast.toml", results="scratch", **flags).latency_us[0]
    assert npubench.load_results().latency_us[0] == pytest.approx(expected)
    done = cli("compare", "latest~1", "latest", "--gate=latency")
    assert (done.status, "pack_transpose: target -> source" in done.out) == (1, True)
