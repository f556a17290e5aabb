import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

from npubench.backends.xrt import child
from npubench.errors import UnavailableError
from tests.xrt.faulty_npu import Fault

THREE = {"op": "copy", "shape": 8192, "columns": [1, 2, 4]}
FIRST, TIMED = 1, 4


def record(row):
    return json.loads(Path(row.evidence, "failure.json").read_text())


@pytest.mark.parametrize(
    ("kind", "launch", "status", "words"),
    [
        ("error", FIRST, "error", "launch 1: the command ended in state ERROR"),
        ("error", TIMED, "error", "launch 4: the command ended in state ERROR"),
        ("abort", TIMED, "error", "state ABORT"),
        ("timeout", TIMED, "timeout", "state TIMEOUT"),
        ("never_ends", TIMED, "timeout", "launch 4: the NPU had not finished"),
        ("never_returns", FIRST, "timeout", "XRT hung"),
        ("kill", FIRST, "error", "died of signal 9"),
        ("kill", TIMED, "error", "died of signal 9"),
        ("wrong", FIRST, "mismatch", "1 with wrong values"),
        ("no_output", 2, "mismatch", "8 never written"),
    ],
)
def test_a_fault_costs_exactly_one_row(virtual_npu, run, kind, launch, status, words):
    npu = virtual_npu("npu1", Fault(kind, design=2, launches=(launch,)))
    rows = run(npu, THREE, launch_timeout=2)
    assert rows.status.tolist() == ["ok", status, "ok"]
    assert words in rows.detail[1]
    assert rows.latency_us.isna().tolist() == [False, True, False]
    assert rows.backend.tolist() == ["xrt"] * 3
    assert record(rows.iloc[1])["case_before"] == rows.case_id[0]
    if status != "mismatch":
        assert npu.firmware.log.count(2) == launch  # never tried again
        assert len(npu.firmware.pids) > 1
    ran_canary = len(npu.firmware.launches) == 4
    assert ran_canary == (status == "timeout" or kind == "abort")


def test_variants_with_the_same_bytes_are_measured_and_fail_apart(virtual_npu, run):
    npu = virtual_npu("npu1", Fault("error", design=1))
    rows = run(npu, {"op": "copy", "shape": 64, "name": ["a", "b", "c", "d"]})
    assert rows.binary_hash.nunique() == 1
    assert rows.status.tolist() == ["error", "ok", "ok", "ok"]
    assert len({tuple(samples) for samples in rows.samples_us[1:]}) == 3


@pytest.mark.parametrize("direction", ["TO", "FROM"])
def test_a_forgotten_sync_would_show(virtual_npu, run, tmp_path, monkeypatch, direction):
    lines = Path(child.__file__).read_text().splitlines(keepends=True)
    forgetful = tmp_path / "forgetful.py"
    forgetful.write_text("".join(line for line in lines if f"_{direction}_DEVICE" not in line))
    monkeypatch.setattr(child, "__file__", str(forgetful))
    row = run(virtual_npu(), {**THREE, "columns": 1}).iloc[0]
    assert row.status == {"TO": "error", "FROM": "mismatch"}[direction]


def test_a_hang_under_the_waiting_of_older_xrt(virtual_npu, run):
    npu = virtual_npu("npu4", Fault("never_ends", design=1), sync_objects=False)
    assert run(npu, THREE, launch_timeout=2).status.tolist() == ["timeout", "ok", "ok"]


def test_output_that_goes_wrong_during_timing_is_caught(virtual_npu, run):
    npu = virtual_npu("npu1", Fault("wrong", design=1, launches=range(5, 1000)))
    row = run(npu, THREE).iloc[0]
    assert (row.status, row.checks, row.failures) == ("mismatch", 4, 2)
    assert record(row)["launch"] == npu.firmware.log.count(1) - 1


def test_a_rare_failure_is_found_by_repeats_and_replays_on_either_back_end(virtual_npu, run, cli):
    npu = virtual_npu("npu1", Fault("wrong", design=1, launches=(7, 12)))
    row = run(npu, {**THREE, "columns": 1}, repeat_check=8).iloc[0]
    assert "1 of 10 checked launches are wrong (10%). The first is launch 7" in row.detail
    on_npu = ("replay", row.evidence, "--xrt-python", npu.python)
    done = cli(*on_npu)
    assert (done.status, "Now, on the NPU" in done.out) == (1, True)
    assert cli(*on_npu).status == 0
    done = cli(*on_npu, "--backend", "sim")
    assert (done.status, "Now, on the simulator" in done.out) == (0, True)
    done = cli("replay", row.evidence, "--backend=xrt", "--xrt-python", virtual_npu("npu4").python)
    assert (done.status, "the binary is for npu1" in done.err) == (3, True)


@pytest.mark.parametrize("command", [None, "false"])
def test_a_dead_npu_stops_the_sweep_with_its_rows_saved(virtual_npu, run, results, command):
    npu = virtual_npu("npu1", Fault("wedge", design=2))
    with pytest.raises(UnavailableError, match=r"has stopped working.*--recover-command"):
        run(npu, {"op": "copy", "shape": 64}, THREE, recover_command=command, backend="auto")
    assert pd.read_parquet(results).status.tolist() == ["ok", "timeout"]


def test_the_recover_command_revives_it(virtual_npu, run):
    npu = virtual_npu("npu1", Fault("wedge", design=2))
    command = shlex.join(["rm", str(npu.firmware.wedged_flag)])
    assert run(npu, THREE, recover_command=command).status.tolist() == ["ok", "timeout", "ok"]
