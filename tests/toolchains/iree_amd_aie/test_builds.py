"""Whole runs with stand-in builds."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import npubench
from npubench.matrix.compilers import Compiler
from npubench.toolchains.iree_amd_aie.installation import Installation
from tests.toolchains.iree_amd_aie.fused import WITH_BIAS
from tests.toolchains.iree_amd_aie.stand_in import PASSES, REVISION, calls, pipeline_of
from tests.toolchains.iree_amd_aie.test_pipeline import AS_IS, CHAIN, COMPOSE, FOLD, expected

MATMUL = ("none", "--set", "shape=64x64x64", "--set", "dtype=i8")


def compiles(root):
    return [call for call in calls(root) if "module.vmfb" in call]


@pytest.mark.slow
def test_two_builds_in_one_run(cli, build):
    main, branch = build(naive=True), build("branch", tools="tools")
    builds = ("--compiler", f"main={main}", "--compiler", f"my/branch={branch}")
    finished = cli("run", *MATMUL, "--set", "subsumption=false,true", "--backend", "sim", *builds)
    rows = npubench.load_results().set_index(["compiler", "subsumption"])
    assert finished.status == 0
    assert set(rows.status) == {"ok"} and set(rows.checks) == {2}
    assert rows.case_id["main"].to_dict() == rows.case_id["my/branch"].to_dict()
    assert rows.commit.nunique() == 2 and rows.commit.str.startswith(REVISION[:12]).all()
    assert set(rows.core_check) == {"sampled"}
    assert rows.subsumption_rewrites.isna().all()
    old, new = (rows.control_words[label, True] for label in ("main", "my/branch"))
    assert re.search(rf"subsumption=true +{old:,} +{new:,} +{new / old:.2f} ", finished.out)
    assert "my/branch has the smaller control code in 1 of 2 cases." in finished.out

    assert [call[1].removeprefix("--pass-pipeline=") for call in calls(branch, "iree-opt")] == [
        expected(AS_IS + COMPOSE + CHAIN + FOLD),
        expected(AS_IS + CHAIN + FOLD),
    ]
    assert sum(call[0] == "input.mlir" for call in compiles(branch)) == 1
    for call in compiles(branch):
        assert "--iree-amdaie-enable-infinite-loop-around-core-block=true" in call
        assert not any("device-hal" in word or "debug-only" in word for word in call)
    assert not any("print-ir" in word for call in calls(branch) for word in call)

    cli("compile", *MATMUL, "--set", "subsumption=true", "--out", "out", *builds)
    (written,) = Path("out/my%2Fbranch").iterdir()
    assert (written / "insts.bin").stat().st_size == 4 * new
    assert json.loads((written / "case.json").read_text())["compiler"] == "my/branch"


@pytest.mark.slow
def test_a_strategy_key_edits_the_pipeline_and_so_the_control_code(run, build):
    main = build()
    rows = run(main, subsumption=[False, True])
    assert list(rows.status) == ["ok", "ok"] and rows.control_words[0] > rows.control_words[1]
    assert calls(main, "iree-opt")[-1][1].endswith(expected(AS_IS + CHAIN + FOLD))


def test_a_build_with_uncommitted_edits_has_a_revision_of_its_own(build):
    clean, again, edited = (
        Installation(Compiler("main", build(**traits))).commit
        for traits in ({}, {}, {"naive": True})
    )
    assert clean == again != edited and edited.startswith(REVISION[:12])


@pytest.mark.slow
def test_it_stands_beside_the_builtin_compiler(cli, build):
    both = ("--set", "toolchain=builtin,iree-amd-aie", "--set", "grid=2x2", "--backend", "sim")
    main = build(without=[PASSES[5]])
    finished = cli("run", *MATMUL, *both, "--compiler", f"main={main}")
    assert all(re.search(rf"^\d.*\b{name}\b", finished.out, re.M) for name in ("builtin", "main"))
    assert not npubench.load_results().chain_bds.any()  # read from that build's pipeline
    assert "--iree-amdaie-num-rows=2" in compiles(main)[0]


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"stride_transfer": True}, "no pass for stride transfer"),
        ({"op": "pack", "shape": "64x64", "inner_tiles": "8x8"}, "cannot compile pack alone"),
        ({"pack_transpose": "auto"}, "cannot choose a side"),
        ({"l2_layout": "xor"}, "l2_layout = xor"),
        ({"tile": "32x32x32"}, "its own tile, which here is 16x16x16"),
    ],
)
@pytest.mark.slow
def test_what_it_cannot_do_is_skipped(run, build, keys, reason):
    (row,) = run(build(), **keys).itertuples()
    assert row.status == "skipped" and reason in row.detail


def test_a_key_of_our_own_tiling_is_ignored_with_a_notice(run, build, caplog):
    (row,) = run(build(), l2_k=[32, 64], stride_transfer=True).to_dict("records")
    assert row["l2_k"] is None and "l2_k means nothing to iree-amd-aie's matmul" in caplog.text


@pytest.mark.slow
def test_a_missing_pass_is_an_error_for_either_value(run, build):
    rows = run(build(without=[PASSES[6]]), fold_waits=[False, True])
    assert list(rows.status) == ["error", "error"]
    assert rows.detail.str.contains("no pass iree-amdaie-fold-dma-waits").all()


def test_a_replay_that_differs_is_not_trusted(run, build):
    rows = run(build(opt_ignores="dma-composition"), chain_bds=[False, True])
    assert list(rows.status) == ["error", "error"]
    assert rows.detail.str.contains("does not give the control code of a plain compile").all()


@pytest.mark.slow
def test_conversions_that_iree_opt_lacks_are_replaced(run, build):
    main = build(unregistered=["convert-vector-to-llvm", "convert-arith-to-llvm"])
    assert list(run(main, subsumption=True).status) == ["ok"]
    assert "),iree-transform-dialect-interpreter{" in calls(main, "iree-opt")[-1][1]


@pytest.mark.slow
def test_without_assertions_it_runs_its_default_or_a_given_pipeline(run, build):
    main = build(release=True)
    rows = run(main, subsumption=[False, True])
    assert list(rows.status) == ["skipped", "ok"] and "ASSERTIONS" in rows.detail[0]
    Path("main.txt").write_text(pipeline_of({}))
    edited = run(main, subsumption=False, pipeline="{compiler}.txt")
    assert edited.status[0] == "ok" and edited.control_words[0] > rows.control_words[1]


@pytest.mark.slow
def test_cores_that_cannot_be_run_need_a_key_and_keep_their_counts(run, build):
    main = build(without_code=True)
    (row,) = run(main).itertuples()
    assert row.status == "skipped" and "give the keys tile and block" in row.detail
    assert row.control_words > 0
    (row,) = run(main, tile="16x16x16").itertuples()
    assert (row.status, row.core_check, row.block) == ("ok", "assumed", "4x8x8")


@pytest.mark.slow
def test_a_fused_function_is_run_from_its_code_and_checked(run, build):
    """The stand-in leaves out the bias."""
    Path("bias.mlir").write_text(WITH_BIAS)
    rows = run(build(), mlir="bias.mlir", toolchain=["builtin", "iree-amd-aie"])
    assert list(rows.status) == ["skipped", "mismatch"]
    assert "is fused with linalg.matmul" in rows.detail[0]
    assert rows.core_check[1] == "executed" and rows.control_words[1] > 0
    assert shlex.split(rows.command[1]).count("--compiler") == 1 and "op=" not in rows.command[1]


@pytest.mark.slow
def test_a_pipeline_that_cannot_be_completed_costs_only_the_other_strategies(run, build):
    rows = run(build(always_aborts=True), subsumption=[False, True])
    assert list(rows.status) == ["skipped", "ok"]
    assert 'Add clEnumValN(AllocScheme::None, "none", "")' in rows.detail[0]


@pytest.mark.slow
def test_a_build_that_prints_its_whole_pipeline_is_asked_once(run, build):
    main = build(name_of_default="none")
    assert list(run(main, subsumption=[False, True]).status) == ["ok", "ok"]
    assert sum("debug-only" in " ".join(call) for call in calls(main)) == 1
    assert "addresses{alloc-scheme=none}" in calls(main, "iree-opt")[-1][1]


@pytest.mark.slow
def test_bf16_for_npu4_gets_the_flags_of_upstreams_ci(run, build, caplog):
    main = build()
    rows = run(main, device="npu4", dtype=["bf16", "i8"])
    assert list(rows.status) == ["ok", "ok"] and rows.kernel[0].endswith("bfp16")
    assert "unlike kernel" not in caplog.text
    for_bf16, for_i8 = map(set, compiles(main))
    assert for_bf16 - for_i8 == {
        "--iree-amdaie-enable-ukernels=all",
        "--iree-amd-aie-enable-chess-for-ukernel=0",
        "--iree-amdaie-stack-size=3072",
    }


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"dtype": "i16"}, "neither vector code nor a microkernel for i16"),
        ({"dtype": "bf16", "b_layout": "col"}, "take no transposed operand"),
        ({"dtype": "bf16"}, "it lacks zero_fill_f32_32x16"),
    ],
)
def test_what_it_has_no_code_for_on_npu4_is_skipped(run, build, keys, reason):
    (row,) = run(build(lacks_microkernel="zero_fill_f32_32x16"), device="npu4", **keys).itertuples()
    assert row.status == "skipped" and reason in row.detail


@pytest.mark.slow
def test_flags_that_choose_the_cores_code_are_followed_on_npu4(run, build):
    main, scalar = build(), "--iree-amdaie-enable-vectorization-passes=false"
    assert set(run(main, device="npu4", dtype=["bf16", "i16"], flags=scalar).status) == {"ok"}
    assert not any("ukernel" in word for call in compiles(main) for word in call)


@pytest.mark.slow
def test_explain_tells_two_builds_apart(cli, build):
    builds = ("--compiler", f"main={build(naive=True)}", "--compiler", f"new={build('new')}")
    finished = cli("explain", *MATMUL, *builds, "--timeline", "both.json")
    found = re.findall(r"  (main|new)\)\nModelled latency .* ([\d,]+) words", finished.out)
    (first, old), (second, new) = ((label, int(n.replace(",", ""))) for label, n in found)
    assert (finished.status, first, second) == (0, "main", "new") and old > new
    assert all(f"  {label}" in Path("both.json").read_text() for label in ("main", "new"))


@pytest.mark.slow
def test_only_a_rebuild_compiles_again(run, build, peano):
    main = build(naive=True)
    before = run(main).control_words[0]
    run(main)
    assert len(compiles(main)) == 1
    (peano / "bin" / "llc").write_text("newer")
    run(main)
    assert len(compiles(main)) == 2
    assert run(build(naive=False)).control_words[0] < before


def test_a_crash_costs_one_row_and_leaves_its_commands(run, build):
    rows = run(build(), flags=["--crash '--x=$(touch hacked); y'", ""])
    assert list(rows.status) == ["error", "ok"]
    assert "crashed with signal 9" in rows.detail[0] and rows.evidence[0] in rows.detail[0]
    assert "Assertion `tiles" in Path(rows.evidence[0], "compile.log").read_text()
    again = subprocess.run(["sh", Path(rows.evidence[0], "commands.sh")], capture_output=True)
    assert again.returncode and b"Assertion `tiles" in again.stderr
    assert calls(Path("main"))[-1].count("--x=$(touch hacked); y") == 1
    assert not list(Path().rglob("hacked"))


@pytest.mark.slow
def test_a_hang_is_stopped_once_for_all_its_variants(run, build):
    main = build()
    rows = run(main, {"compile_timeout": 2}, flags="--hang", subsumption=[False, True])
    assert list(rows.status) == ["timeout", "timeout"]
    assert len(compiles(main)) <= 1


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--set", "toolchain=iree-amd-aie"], 3, "--compiler LABEL=DIR"),
        (["--compiler", "a=nowhere"], 3, "no iree-compile in"),
        (["--compiler", "main"], 2, "write LABEL=DIR"),
        (["--compiler", "a=main", "--compiler", "a=main"], 2, "twice"),
        (["--compiler", "../a=main"], 2, "starts with a letter"),
        (["--compiler", "a=main", "--compile-timeout", "0"], 2, "more than 0"),
        (["--compiler", "a=main", "--set", "flags=--a '"], 2, "no closing quotation"),
        (["--compiler", "a=main", "--set", "flags=--iree-amdaie-target-device=npu4"], 2, "device"),
        (["--compiler", "a=main", "--set", "pipeline=missing.txt"], 2, "missing.txt"),
    ],
)
def test_bad_input_ends_before_any_work(cli, build, arguments, status, message):
    build()
    finished = cli("run", *MATMUL, "--backend", "sim", *arguments)
    assert finished.status == status and message in finished.err
    assert not Path("results").exists()


def test_without_peano_it_says_how_to_get_it(cli, build, monkeypatch):
    monkeypatch.setattr("npubench.toolchains.iree_amd_aie.flags.find_peano", lambda: None)
    finished = cli("run", *MATMUL, "--backend", "sim", "--compiler", f"main={build()}")
    assert finished.status == 3 and "PEANO_INSTALL_DIR" in finished.err


@pytest.mark.slow
def test_a_row_of_a_build_gives_its_design(run, build, caplog):
    builds = {"other": build("other", naive=True), "main": build()}
    run(builds["main"], {"output": "row.csv"}, flags="--iree-amdaie-num-rows=2")
    caplog.clear()
    design = npubench.compile(pd.read_csv("row.csv"), compiler=builds)
    a = np.arange(64 * 64).reshape(64, 64).astype(np.int8)
    assert np.array_equal(design(a, a.T, backend="sim"), a.astype(np.int32) @ a.T)
    assert caplog.messages == []
