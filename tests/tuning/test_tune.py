import json
import tomllib

import pytest

import npubench
from npubench.backends.simulated import Simulator
from npubench.matrix.plan import plan
from npubench.toolchains.builtin import Builtin
from npubench.tuning import search

FIXED = {
    "shape": "128x128x256",
    "grid": "2x2",
    "tile": "16x16x16",
    "l2_m": 32,
    "stride_transfer": "false",
    "unpack_transpose": "source",
    "fold_waits": "true",
    "chain_bds": "false",
    "distribution": "round_robin",
    "l2_layout": "linear",
    "depth_ab": 2,
    "depth_c": 2,
}
LEFT_OPEN = {
    "l2_n": [32, 64, 128],
    "l2_k": [16, 32, 64, 128, 256],
    "pack_transpose": ["source", "target"],
    "subsumption": [False, True],
}


def tune(cli, keys, *flags):
    settings = (f"--set={key}={value}" for key, value in keys.items())
    return cli("tune", "none", "--backend=sim", "--output=best.json", *settings, *flags)


def best_rows(folder):
    return json.loads((folder / "best.json").read_text())


@pytest.fixture(scope="module")
def enumerated(tmp_path_factory):
    matrix = {"workload": [{**FIXED, **LEFT_OPEN}]}
    results = tmp_path_factory.mktemp("enumerated")
    return npubench.run(matrix, backend="sim", timing_only=True, results=results)


@pytest.mark.parametrize("column", ["latency_us", "control_words"])
@pytest.mark.parametrize("enumerates", [True, False])
@pytest.mark.slow
def test_it_comes_close_to_the_true_best(
    cli, tmp_path, monkeypatch, enumerated, column, enumerates
):
    if not enumerates:
        monkeypatch.setattr(search, "_ENUMERATED", 0)
    assert tune(cli, FIXED, "--minimize", column).status == 0
    (best,) = best_rows(tmp_path)
    assert enumerated[column].max() > 1.1 * enumerated[column].min()
    assert best[column] <= 1.02 * enumerated[column].min()
    assert (best["status"], best["checks"], best["tile"]) == ("ok", 2, "16x16x16")


@pytest.mark.slow
def test_the_printed_entry_builds_the_winner(cli, tmp_path):
    name = 'a "b"\n[x]\x7f\x9b'
    keys = {"shape": "64x128", "inner_tiles": "8x8", "name": name, "device": "npu1,npu4"}
    finished = tune(cli, {**keys, "depth_ab": 2, "chain_bds": "off", "l2_layout": "linear"})
    assert "against the default's" in finished.out
    assert finished.out.replace("\n", "").isprintable()
    pasted = npubench.run(tomllib.loads(finished.out), backend="sim")
    best = best_rows(tmp_path)
    assert [row["device"] for row in best] == ["npu1", "npu4"]
    assert list(pasted.binary_hash) == [row["binary_hash"] for row in best]


def test_listed_values_bound_the_search(cli, tmp_path):
    keys = {**FIXED, "l2_n": 32, "l2_k": "16,32", "subsumption": "off", "pack_transpose": "target"}
    tune(cli, keys, "--minimize", "instructions")
    (best,) = best_rows(tmp_path)
    assert (best["l2_k"], best["subsumption"]) == (32, False)


def test_a_workload_with_no_legal_design_says_why(cli, tmp_path):
    finished = tune(
        cli, {"shape": "64x64", "dtype": "bf16", "op": "pack", "outer_dims_perm": "1,0"}
    )
    assert "No design is ok. illegal: a DMA moves whole 32-bit words" in finished.out
    assert best_rows(tmp_path)[0]["status"] == "illegal"


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--minimize=latency"], "did you mean 'latency_us'"), (["--output=x.txt"], "ending")],
)
def test_bad_flags_are_refused_before_the_search(cli, flags, message):
    finished = tune(cli, {"shape": "2048x2048x2048"}, *flags)
    assert finished.status == 2
    assert message in finished.err
    assert "designs" not in finished.err


@pytest.mark.slow
def test_the_published_shapes_tune_to_few_control_words(cli, tmp_path):
    keys = {**FIXED, "shape": "512x512x4096,512x4096x512,4096x512x512"}
    keys |= {"grid": "4x4", "tile": "32x32x32", "subsumption": "on", "pack_transpose": "target"}
    del keys["l2_m"], keys["depth_ab"]
    tune(cli, {**keys, "l2_k": 256}, "--minimize", "control_words")
    assert [row["control_words"] <= 550 for row in best_rows(tmp_path)] == [True] * 3


def test_a_time_limit_leaves_the_default_and_says_so(cli, tmp_path):
    finished = tune(cli, {"shape": "60x64x64"}, "--timing-only", "--max-time=0.001s")
    assert "The best of 1 different binaries, not checked." in finished.out
    assert "cut the search short" in finished.out
    assert "pad the shape to 64x64x64, 1.07 times the size" in finished.out
    assert (finished.status, best_rows(tmp_path)[0]["checks"]) == (0, 0)


@pytest.mark.slow
def test_the_gain_of_another_layout_is_what_a_run_shows(cli, tmp_path):
    keys = {**FIXED, "shape": "32x512x1024", "dtype": "i8", "l2_n": 32, "l2_k": 256}
    keys |= {"subsumption": "on", "pack_transpose": "target"}
    finished = tune(cli, keys, "--timing-only")
    matrix = {"workload": [{**keys, "b_layout": ["row", "tiled"]}]}
    row, tiled = npubench.run(matrix, backend="sim", timing_only=True).latency_us
    assert tiled < 0.9 * row
    assert f'With b_layout = "tiled", it would gain {1 - tiled / row:.1%}' in finished.out
    assert "no padding" in finished.out and "cut the search" not in finished.out


@pytest.mark.parametrize("keys", [{"dtype": "i8", "tile": "16x16x16"}, {"device": "npu4"}])
def test_a_search_gets_the_figures_of_a_design_whose_cores_are_followed_to_the_end(keys):
    (group,) = plan({"workload": [{"shape": "128x128x256", "grid": "2x2", **keys}]}, {})
    artifact = Builtin().build(group.cases[0])
    quick, full = (
        Simulator().machine(artifact, only_counts).time(artifact.argument_bytes)
        for only_counts in (True, False)
    )
    assert (quick.core_check, full.core_check) == ("assumed", "sampled")
    assert (quick.latency_us, quick.bank_conflicts) == (full.latency_us, full.bank_conflicts)
