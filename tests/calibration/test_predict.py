import json
import random
import re
from pathlib import Path

import numpy as np
import pytest

from npubench.calibration.sheet import read_sheet
from npubench.calibration.sheet_keys import subject_of
from tests.calibration.sheets import SMALL, parse, silicon, write

NO_TILE = dict.fromkeys(("tile_m", "tile_n", "tile_k"), "")


def quick_to_simulate(row):
    if row["workload"] == "copy":
        return True
    volume, tile = (
        np.prod([int(row[name]) for name in names])
        for names in ("MNK", ("tile_m", "tile_n", "tile_k"))
    )
    return volume / tile <= 33_000 and "unsubsumed" not in row["design"]


@pytest.mark.slow
def test_the_shipped_profiles_meet_the_targets(cli):
    rows = list(filter(quick_to_simulate, silicon()))
    assert len(rows) > 60 and len({row["host"] for row in rows}) > 5
    finished = cli("predict", write("rows.csv", rows), "--output", "out.json")
    predicted = [row["predicted_us"] for row in json.loads(Path("out.json").read_text())]
    errors = abs(np.array(predicted) / [float(row["latency_us"]) for row in rows] - 1)
    assert np.median(errors) <= 0.10 and np.percentile(errors, 90) <= 0.30
    assert f"median error {np.median(errors):.1%}" in finished.out
    right, pairs = map(int, re.search(r"(\d+) of (\d+) same-shape", finished.out).groups())
    assert pairs > 50 and right >= 0.95 * pairs
    assert "modelled" in finished.err and "no output was checked" in finished.err


@pytest.mark.slow
def test_no_prediction_depends_on_a_name_or_a_measurement(cli):
    rows = list(filter(quick_to_simulate, silicon()))[::16]
    told = ("id", "latency_us", "source", "notes")
    others = random.Random(0).sample(rows, len(rows))
    shuffled = [row | {n: other[n] for n in told} for row, other in zip(rows, others, strict=True)]
    blank = [row | dict.fromkeys(told, "") for row in rows]
    runs = [cli("predict", write("rows.csv", sheet)) for sheet in (rows, shuffled, blank)]
    first, *rest = ([row["predicted_us"] for row in parse(run.out)] for run in runs)
    assert all(first) and rest == [first, first]
    assert "median error" in runs[0].err and "median error" not in runs[2].err


@pytest.mark.parametrize(
    "slower",
    [
        {"clock_mhz": 500},
        {"kernel_macs_per_cycle": 20},
        {"kernel_repeats": 10},
        {"design": "pack_peel_unsubsumed"},
        {"cols": 2},
        {"kernel": "scalar"},
    ],
    ids=str,
)
def test_a_column_changes_the_prediction(latencies, slower):
    usual, changed = latencies({}, slower)
    assert changed > 1.1 * usual


def test_a_batch_spares_some_dispatch_time(latencies):
    alone, batched = latencies({"timed": "submit+wait"}, {"timed": "batches of 100"})
    assert batched < alone


def test_a_timer_around_the_python_call_adds_its_published_cost(latencies):
    alone, whole_call = latencies({"timed": "submit+wait"}, {"timed": "Python wall clock"})
    assert whole_call - alone == pytest.approx(617 - 170)


def test_a_traced_rate_covers_the_whole_call(latencies):
    core_alone = {"kernel_repeats": 1000, "kernel_macs_per_cycle": 100, "clock_mhz": 1000}
    assert latencies(core_alone) == [pytest.approx(256 * 512 * 512 / 16 / 100, rel=0.05)]


@pytest.mark.parametrize(
    ("changes", "detail"),
    [
        ({"host": "Ryzen 5 0000"}, "this host has no profile"),
        ({"kernel": "my_chess_kernel"}, "is taken as tuned_chess"),
        ({"kernel": "", "toolchain": "iree-amd-aie"}, "is taken as iree_peano"),
        ({"kernel": "iron_peano_bfp16"}, "is taken as iron_peano"),
        ({"design": "cascade"}, "design cascade is unknown"),
        ({"out_dtype": ""}, "out_dtype is taken as i32"),
        (NO_TILE, "the tile is taken as 64x64x64"),
        (NO_TILE | {"design": ""}, "our compiler's choice"),
        ({"tile_k": 60}, "tile 64x32x64 for 64x32x60"),
        ({"tile_k": 256}, "tile 64x32x128 for 64x32x256"),
        ({"tile_n": 128, "tile_k": 32}, "depth_c 1 for 2"),
        ({"cols": 5}, "grid 4x4 for 4x5"),
        ({"l2_n": 100}, "l2_n 128 for 100"),
    ],
    ids=str,
)
def test_the_nearest_design_is_predicted_and_named(predict, changes, detail):
    usual, near = predict({}, changes)
    assert usual["detail"] == "" and detail in near["detail"]
    assert float(near["predicted_us"]) == pytest.approx(float(usual["predicted_us"]), rel=0.4)


@pytest.mark.parametrize("kernel", ["iron_peano", "iron_peano_bfp16", "native", "none"])
def test_block_floating_point_is_named(predict, kernel):
    (row,) = predict({"device": "npu4", "in_dtype": "bf16", "out_dtype": "f32", "kernel": kernel})
    assert ("as bfp16" in row["detail"]) == (kernel == "iron_peano_bfp16")


def test_an_assumed_rate_is_named(predict):
    wide = {"in_dtype": "i32", "tile_k": 32}
    assumed, traced = predict(wide, wide | {"kernel_macs_per_cycle": 3})
    assert "scalar loop is assumed" in assumed["detail"] and traced["detail"] == ""


def test_empty_cells_take_the_usual_values(latencies):
    empty = dict.fromkeys(("device", "workload", "depth_ab", "depth_c"), "")
    usual, *alike = latencies({}, empty, {"l2_m": 256, "l2_n": 128, "l2_k": 64})
    assert alike == [usual, usual]


def bytes_read(*changes):
    sheet = read_sheet(Path(write("rows.csv", [SMALL | change for change in changes])))
    return [subject_of(line).launch.script.words_read * 4 for line in sheet]


@pytest.mark.parametrize("design", ["", "whole_array", "long_k", "pack_peel_4_level", "cascade"])
@pytest.mark.parametrize("grid", [{}, {"rows": "", "cols": ""}], ids=["4x4", "no grid"])
def test_a_design_gets_no_l2_block_that_it_does_not_state(cli, design, grid):
    tall = {"M": 1024, "N": 512, "K": 256, "tile_m": 32, "design": design} | grid
    a, b = 1024 * 256, 256 * 512
    assert bytes_read(tall) == [a * (512 // 128) + b * (1024 // 128)]


def test_a_block_is_read_as_stated_though_k_does_not_fit_l2(cli):
    deep = {"K": 16384, "tile_m": 16, "l2_m": 256, "l2_n": 256, "l2_k": 256, "design": "long_k"}
    assert bytes_read(deep) == [256 * 16384 * (512 // 256) + 16384 * 512]


def test_single_core_needs_no_grid(latencies):
    named, stated = latencies(
        {"design": "single_core", "rows": "", "cols": ""}, {"rows": 1, "cols": 1}
    )
    assert named == stated


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"K": ""}, "K is empty"),
        ({"device": "npu9"}, "device = 'npu9'"),
        ({"in_dtype": "fp8"}, "in_dtype = 'fp8'"),
        ({"out_dtype": "f32"}, "cannot give f32"),
        ({"workload": "pack"}, "a matmul, a copy or a transfer"),
        ({"M": 10**7}, "over the limit"),
    ],
    ids=str,
)
def test_a_row_that_cannot_be_built_has_a_reason_and_no_number(predict, changes, reason):
    good, bad = predict({}, changes)
    assert good["predicted_us"] and bad["predicted_us"] == "" and reason in bad["detail"]


def test_it_fails_if_no_row_can_be_built(cli):
    assert cli("predict", write("rows.csv", [SMALL | {"K": ""}])).status == 1


def test_a_requested_profile_serves_only_its_device(predict):
    Path("slow.toml").write_text('extends = "npu1"\n[firmware]\ndispatch_us = 9000')
    mine, other = predict({}, {"device": "npu4", "host": ""}, flags=("--profile", "slow.toml"))
    assert mine["timing_profile"] == "slow" and float(mine["predicted_us"]) > 9000
    assert other["timing_profile"] == "npu4" and "slow is for npu1" in other["detail"]


def test_a_sweep_table_of_mlir_aie_is_the_whole_array_example(cli, latencies):
    Path("sweep.csv").write_text(
        "M,K,N,m,k,n,dtype_in,dtype_out,It1\n256,512,512,64,64,32,i8,i32,310\n"
    )
    finished = cli("predict", "sweep.csv")
    (row,) = parse(finished.out)
    assert [float(row["predicted_us"])] == latencies({"host": ""})
    assert "taken as npu1" in row["detail"] and "latencies of 1 rows" in finished.err
    for flag in ("--device=npu4", "--profile=npu4"):
        assert parse(cli("predict", "sweep.csv", flag).out)[0]["timing_profile"] == "npu4"


def test_a_sweep_table_without_a_type_names_what_is_missing(cli):
    Path("sweep.csv").write_text("M,K,N,It1,It2\n256,512,256,310,305\n512,512,512,,\n")
    for command in ("predict", "calibrate"):
        refused = cli(command, "sweep.csv")
        assert refused.status and "in_dtype is empty" in refused.err and "--dtype" in refused.err
    finished = cli("predict", "sweep.csv", "--dtype=i16")
    assert "2 of 2 rows" in finished.err and "latencies of 1 rows" in finished.err
    assert "there are 1." in cli("calibrate", "sweep.csv", "--dtype=i16").err


@pytest.mark.parametrize("grid", [{"rows": 8, "cols": 4}, {"cols": 8, "l2_m": 512, "l2_n": 128}])
def test_columns_along_m_are_built_as_the_transposed_product(predict, grid):
    npu4 = {"device": "npu4", "host": ""}
    by_hand = {"M": 128, "N": 512, "tile_m": 32, "tile_n": 64, "a_layout": "col", "b_layout": "col"}
    along_m, turned = predict(npu4 | {"M": 512, "N": 128} | grid, npu4 | by_hand | {"cols": 8})
    assert along_m["predicted_us"] == turned["predicted_us"]
    assert "transposed" in along_m["detail"] and "nearest" not in along_m["detail"]
