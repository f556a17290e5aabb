import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from npubench import load_results
from npubench.analysis.changes import find_changes
from npubench.analysis.steps import find_steps
from npubench.store.tables import read_history
from npubench.store.upstream import import_history
from tests.analysis.synthetic import row, save

# The steps whose cause is a known change of code: the end of the test's name, and the entry.
CODE_CHANGES = {
    "npu1": [("i8_i32_npu1_4col_pdi_load_only_benchmark", 89)],
    "npu4": [
        ("npu4_callrepl_100_outline_ukernel_peano_ctrlpkt_benchmark", 11),
        ("O1_npu4_outline_4_level_tiling_ukernel_peano_ctrlpkt_benchmark", 11),
        ("npu4_reconfigure_only_ctrlpkt_benchmark", 23),
        ("npu4_pdi_load_only_benchmark", 95),
    ],
}
UNCLEAR = "matmul_512_512_4096_bf16_f32_O3_npu1_4col_outline_ukernel_chess_ctrlpkt_benchmark"


def entry(commit, time, unit="us"):
    test = {"name": "matmul_npu4", "time_mean": str(time), "time_mean_unit": unit}
    return {"commit_hash": commit, "cpu": "Ryzen", "tests": [test | {"total_ops": "8000000"}]}


def test_entries_become_measured_rows_in_order_and_without_dates(cli, tmp_path):
    entries = [entry("z", 2, "ms"), entry("y", 0), entry("x", 40), entry("x", 40)]
    (tmp_path / "h.json").write_text(json.dumps(entries))
    save(tmp_path / "results", [row(0, "own")])
    assert "4 runs added" in cli("import", "h.json").out
    assert "0 runs added" in cli("import", "h.json").out

    rows = load_results(tmp_path / "results")
    assert rows.commit.tolist() == ["z", "y", "x", "x", "c000abc"]
    assert rows.status.tolist()[:3] == ["ok", "skipped", "ok"]
    columns = ["name", "device", "compiler", "latency_source", "processor", "latency_us", "gops"]
    expected = ["matmul_npu4", "npu4", "iree-amd-aie", "measured", "Ryzen", 2000, 4]
    assert rows.loc[0, columns].tolist() == expected
    assert rows.timestamp[:4].isna().all()
    assert len(pd.read_parquet(tmp_path / "results")) == 5


def test_overlapping_windows_join(cli, tmp_path):
    for name, commits in (("middle", "cde"), ("newer", "efg"), ("older", "abc")):
        (tmp_path / f"{name}.json").write_text(json.dumps([entry(c, 10) for c in commits]))
        cli("import", f"{name}.json")
    assert "".join(load_results(tmp_path / "results").commit) == "abcdefg"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[{", "not JSON"),
        ("[]", "holds no results"),
        ('{"tests": []}', "at the top level"),
        (json.dumps([entry("a", "1,5")]), "[0]['tests'][0]['time_mean']"),
        (json.dumps([entry("a", 1, "cycles")]), "time_mean_unit"),
    ],
)
def test_bad_histories(cli, tmp_path, text, message):
    (tmp_path / "h.json").write_text(text)
    finished = cli("import", "h.json")
    assert finished.status == 2 and message in finished.err


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    folder = os.environ.get("NPUBENCH_UPSTREAM_HISTORY")
    if not folder:
        pytest.skip("NPUBENCH_UPSTREAM_HISTORY names no folder with iree-amd-aie's histories")
    results, commits = tmp_path_factory.mktemp("upstream"), {}
    for device in CODE_CHANGES:
        (path,) = Path(folder).glob(f"*history_{device}.json")
        import_history(path, results)
        commits[device] = [found["commit_hash"] for found in json.loads(path.read_text())]
    return read_history(results), commits


def is_steady(name):
    return "npu1" in name and "matmul" in name and "pdi_load" not in name and name != UNCLEAR


def test_upstream_code_changes_are_found_with_few_false_alarms(upstream):
    history, commits = upstream
    changes = find_changes(history)
    for device, steps in CODE_CHANGES.items():
        for ending, at in steps:
            near = commits[device][at - 2 : at + 3]
            assert any(c.name.endswith(ending) and c.commit in near for c in changes), ending
    assert sum(is_steady(change.name) for change in changes) <= 3


@pytest.mark.parametrize(("least", "most", "factor"), [(0, 0.002, 1.015), (0.004, 0.017, 1.06)])
def test_steps_planted_in_upstream_noise_are_found(upstream, least, most, factor):
    found = []
    for name, latencies in upstream[0].groupby("name").latency_us:
        values = np.log(latencies.to_numpy())
        if is_steady(name) and least < 1.48 * np.median(abs(values - np.median(values))) < most:
            for at in range(10, 91, 10):
                steps = find_steps(values + np.log(factor) * (np.arange(len(values)) >= at))
                found.append(any(abs(step - at) <= 2 for step in steps))
    assert len(found) > 20 and np.mean(found) >= 0.95
