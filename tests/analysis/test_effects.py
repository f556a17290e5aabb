from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest

from npubench.analysis.effects import effects
from npubench.store.folder import RunWriter
from npubench.store.row import to_frame, to_table


def row(workload, latency_us, follows=None, **columns):
    asked = " ".join(f"--set {key}={value}" for key, value in columns.items())
    return {
        **{"run_id": "run", "timestamp": datetime(2026, 1, 1, tzinfo=UTC), "schema_version": 1},
        **{"case_id": f"{workload} {asked}", "workload": workload, "command": asked},
        **{"compiler": "builtin", "device": "npu1", "latency_source": "model", "status": "ok"},
        **{"latency_us": latency_us, "control_words": 100, **columns, **(follows or {})},
    }


def found(*rows):
    frame = effects(to_frame(to_table(rows)))
    return {(e.key, e.before, e.after): e for e in frame.itertuples()}


SWEEP = [
    *(row("a", 100.0, subsumption=False, depth_c=1), row("a", 10.0, subsumption=True, depth_c=1)),
    *(row("a", 50.0, subsumption=False, depth_c=2), row("a", 20.0, subsumption=True, depth_c=2)),
    *(row("b", 100.0, subsumption=False), row("b", 125.0, subsumption=True)),
]


def test_each_workload_counts_once():
    effect = found(*SWEEP)["subsumption", "false", "true"]
    assert (effect.geometric_mean, effect.lowest, effect.highest) == pytest.approx((0.5, 0.2, 1.25))
    assert (effect.gains_most, effect.loses_most, effect.workloads, effect.pairs) == (
        "a",
        "b",
        2,
        3,
    )


def test_a_default_that_follows_another_key_is_not_swept():
    rows = (row("a", 8.0 / k, {"l2_k": k}, tile=f"8x8x{k}") for k in (16, 8))
    assert {change: e.geometric_mean for change, e in found(*rows).items()} == {
        ("tile", "8x8x8", "8x8x16"): pytest.approx(0.5)
    }


def test_a_variant_that_is_not_ok_is_counted_and_has_no_ratio():
    rows = row("a", 9.0, l2_layout="linear"), row("a", None, {"status": "illegal"}, l2_layout="xor")
    effect = found(*rows)["l2_layout", "linear", "xor"]
    assert (effect.workloads, effect.breaks, effect.mends) == (0, 1, 0)


def test_measured_and_modelled_rows_make_no_pair():
    measured = {"latency_source": "measured"}
    assert not found(row("a", 9.0, chain_bds=False), row("a", 5.0, measured, chain_bds=True))


def test_layouts_are_variants():
    rows = row("a, b_layout col", 5.0, b_layout="col"), row("a", 10.0, b_layout="row")
    assert found(*rows)["b_layout", "row", "col"].geometric_mean == pytest.approx(0.5)


def test_the_command_prints_and_writes_them(cli):
    with RunWriter(Path("results"), "run") as writer:
        for cells in SWEEP:
            writer.append(cells)
    finished = cli("effects", "--output=effects.csv")
    lines = [" ".join(line.split()) for line in finished.out.splitlines()]
    assert lines[0] == "Effect of each key on npu1: latency, modelled"
    assert lines[4:6] == [
        "subsumption 0.50 0.20 to 1.25 2 gains most: a",
        "false to true loses most: b",
    ]
    assert list(pd.read_csv("effects.csv").key) == ["subsumption", "depth_c"]
    assert "1.00 to 1.00" in cli("effects", "run", "--metric=control_words").out
    assert cli("effects", "other").status == cli("effects", "--metric=speed").status == 2


def test_block_floating_point_is_named(cli):
    with RunWriter(Path("results"), "run") as writer:
        for cells in SWEEP:
            writer.append(cells | {"kernel": "native" + "_bfp16" * (cells["workload"] == "b")})
    assert cli("effects").out.count("workloads computed as bfp16: 1") == 1
    assert "bfp16" not in cli("effects", "--metric=control_words").out


def test_a_run_without_a_sweep_says_so(cli):
    Path("rows.csv").write_text("case_id,latency_us\na,1\nb,2\n")
    finished = cli("effects", "rows.csv")
    assert finished.status == 2 and "sweep a key" in finished.err
