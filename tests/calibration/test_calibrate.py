from datetime import UTC, datetime
from itertools import product
from pathlib import Path

import pytest

from npubench.calibration.constants import value_of
from npubench.simulator.profile import load_profile
from npubench.store.folder import RunWriter, load
from tests.calibration.sheets import SMALL, write

PLANTED = {
    "firmware.dispatch_us": 300,
    "shim.run_ns": 35,
    "core.macs_per_cycle.iron_peano.i8": 90,
}
# K, the tile's N and K, and repeats: two bound by dispatch, two by requests and two by the core.
SHAPES = [
    *((64, 64, 64, 0), (64, 16, 64, 1)),
    *((1024, 8, 64, 0), (1024, 32, 64, 0)),
    *((1024, 32, 128, 8), (256, 32, 16, 8)),
]
MATRIX = """
[[workload]]
op = "matmul"
shape = ["64x64x64", "128x128x128"]
dtype = "i8"
device = "npu1"
b_layout = ["row", "col"]
tile = ["16x16x16", "16x16x32", "16x16x64"]
"""


@pytest.mark.slow
def test_planted_constants_are_recovered(cli, latencies):
    planted = "".join(f"{name} = {value}\n" for name, value in PLANTED.items())
    Path("planted.toml").write_text(f'extends = "npu1"\nclock_mhz = 1000\n{planted}')
    rows = [
        {"host": "", "clock_mhz": 1000, "M": 64, "N": 256, "K": k, "rows": 1, "cols": cols}
        | {"tile_n": n, "tile_k": tile_k, "kernel_repeats": repeats}
        for cols, (k, n, tile_k, repeats) in product((1, 4), SHAPES)
    ]
    measured = latencies(*rows, flags=("--profile", "planted.toml"))
    sheet = [SMALL | row | {"latency_us": us} for row, us in zip(rows, measured, strict=True)]
    finished = cli("calibrate", write("measured.csv", sheet), "--out", "mine.toml")
    assert finished.status == 0 and "Before" in finished.out and "left out" in finished.out
    fitted, before = load_profile("mine.toml"), load_profile("npu1")
    for name, value in PLANTED.items():
        assert value_of(before, name) != pytest.approx(value, rel=0.25)
        assert value_of(fitted, name) == pytest.approx(value, rel=0.08)
    assert fitted.clock_mhz == 1000
    assert latencies(*rows, flags=("--profile", "mine.toml")) == pytest.approx(measured, rel=0.05)


@pytest.mark.slow
def test_only_measured_results_are_fitted(cli):
    Path("matrix.toml").write_text(MATRIX)
    assert cli("run", "matrix.toml", "--backend", "sim", "--timing-only").status == 0
    refused = cli("calibrate")
    assert refused.status == 2 and "there are 0" in refused.err
    assert not Path("calibrated.toml").exists()

    modelled = load(Path("results"))
    with RunWriter(Path("results"), "on-silicon") as writer:
        for row in modelled.astype(object).where(modelled.notna(), None).to_dict("records"):
            changes = {"latency_source": "measured", "latency_us": row["latency_us"] + 100}
            writer.append(row | changes | {"run_id": "on-silicon", "timestamp": datetime.now(UTC)})
    assert cli("calibrate").status == 0
    base = load_profile(modelled["timing_profile"][0]).firmware.dispatch_us
    assert load_profile("calibrated.toml").firmware.dispatch_us == pytest.approx(base + 100, abs=10)


def test_repeats_of_one_design_are_too_few(cli):
    finished = cli("calibrate", write("rows.csv", [SMALL | {"latency_us": 300}] * 12))
    assert (
        finished.status == 2 and "at least 10 different designs, and there are 1." in finished.err
    )


def test_machines_are_never_mixed(cli):
    rows = [SMALL | {"latency_us": 300, "host": host} for host in ("desk", "laptop")]
    mixed = cli("calibrate", write("rows.csv", rows))
    assert mixed.status == 2 and "npu1 in laptop: 1 rows" in mixed.err
    assert "there are 1." in cli("calibrate", "rows.csv", "--machine", "Desk").err


@pytest.mark.slow
def test_the_study_of_run_lengths_recovers_the_cost_of_a_run(cli):
    Path("planted.toml").write_text('extends = "npu1"\nshim.run_ns = 35\n')
    flags = "--backend=sim", "--timing-only", "--profile=planted.toml", "--set=direction=read"
    assert cli("run", "run_length", *flags).status == 0
    modelled = load(Path("results"))
    with RunWriter(Path("results"), "on-silicon") as writer:
        for row in modelled.astype(object).where(modelled.notna(), None).to_dict("records"):
            writer.append(row | {"latency_source": "measured", "run_id": "on-silicon"})
    assert cli("calibrate").status == 0
    assert load_profile("npu1").shim.run_ns < 25
    assert load_profile("calibrated.toml").shim.run_ns == pytest.approx(35, rel=0.08)


def test_a_sheet_can_describe_transfers(cli):
    patterns = ["[8,512,8] [8,64,1]", "[32768] [1]"]
    rows = [{"device": "npu1", "pattern": pattern, "latency_us": 300} for pattern in patterns]
    assert "there are 2." in cli("calibrate", write("rows.csv", rows)).err
