import shlex
from dataclasses import replace

import pandas as pd
import pytest

import npubench
from npubench.backends import simulated
from npubench.run import execute
from npubench.simulator.errors import DeadlockError, SimulationError
from npubench.simulator.machine import Machine
from npubench.toolchains.builtin import Builtin

PACK = {"op": "pack", "shape": "64x64", "inner_tiles": "8x4"}
MATMUL = {"shape": "13x19x17", "dtype": "i8"}


@pytest.fixture
def run(tmp_path):
    return lambda *workloads, **flags: npubench.run(
        {"workload": workloads}, backend="sim", results=tmp_path / "results", **flags
    )


@pytest.fixture
def calls(monkeypatch):
    def spy(owner, name):
        real, seen = getattr(owner, name), []
        monkeypatch.setattr(
            owner, name, lambda *args, **named: seen.append(args) or real(*args, **named)
        )
        return seen

    return spy


def test_a_row_is_complete_and_saved(run, tmp_path):
    rows = run(MATMUL, seed=5, commit="abc")
    pd.testing.assert_frame_equal(rows, npubench.load_results(tmp_path / "results"))
    row = rows.iloc[0]
    assert (row.status, row.backend, row.latency_source) == ("ok", "sim", "model")
    assert (row.op, row["shape"], row.out_dtype, row.device) == (
        "matmul",
        "13x19x17",
        "i32",
        "npu1",
    )
    assert (row.seed, row.commit, row.failures, row.max_abs_error) == (5, "abc", 0, 0)
    assert row.checks >= 2
    assert list(row.samples_us) == [row.latency_us]
    assert row.gops == pytest.approx(2 * 13 * 19 * 17 / row.latency_us / 1000)
    kinds = ["writes", "block_writes", "mask_writes", "patches", "waits", "other_ops"]
    assert row[kinds].sum() == row.instructions
    m, n, _ = map(int, row.padded_shape.split("x"))
    assert row.bytes_written == 4 * m * n
    assert set(row.index[row.isna()]) == {
        "simulated_because",
        *("name", "mlir", "inner_tiles", "inner_dims_pos", "outer_dims_perm", "columns"),
        *("xclbin", "insts", "args", "flags", "pipeline"),
        *("xrt_version", "driver_version", "firmware_version", "power_mode"),
        *("predicted_us", "evidence"),
        *("function", "retype", "left_out", "part_of", "part", "parts"),
        *("direction", "pattern", "l2_pattern", "padding_value", "shard"),
    }


def test_the_default_variant_may_be_the_compilers_own_choice(run):
    chosen = run(MATMUL).depth_c[0]
    rows = run({**MATMUL, "depth_c": [int(chosen) + 1, int(chosen)], "subsumption": [False, True]})
    defaults = rows[rows.is_default]
    assert list(zip(defaults.depth_c, defaults.subsumption, strict=True)) == [(chosen, True)]


def test_an_illegal_case_keeps_its_keys_and_the_sweep_goes_on(run):
    rows = run({**MATMUL, "tile": "512x512x512"}, PACK)
    assert rows.status.tolist() == ["illegal", "ok"]
    assert rows.tile[0] == "512x512x512"
    assert rows.detail[0]
    assert rows.latency_us.isna().tolist() == [True, False]


def test_work_is_shared(run, calls, monkeypatch):
    monkeypatch.setattr(execute, "_BATCH_CASES", 1)
    references, machines = calls(execute, "make_trials"), calls(simulated, "Machine")
    keys = {"device": ["npu1", "npu4"], "fold_waits": [False, True], "chain_bds": [False, True]}
    rows = run(PACK, {"op": "copy", "shape": 64}, set=keys)
    assert rows.status.tolist() == ["ok"] * 16
    assert len(references) == 2
    assert len(machines) == rows.binary_hash.nunique() < 16


def test_a_workload_too_large_for_one_batch_still_gives_every_row(run, calls, monkeypatch):
    monkeypatch.setattr(execute, "_MOST_CASES", 2)
    references = calls(execute, "make_trials")
    assert run({**PACK, "columns": [1, 2, 4]}).status.tolist() == ["ok"] * 3
    assert len(references) == 2


def test_kernel_repeats_are_timed_but_not_checked(run):
    row = run({**MATMUL, "kernel_repeats": 0}).iloc[0]
    assert (row.status, row.checks) == ("ok", 0)
    assert "not checked" in row.detail
    assert row.latency_us > 0


@pytest.mark.parametrize(
    ("owner", "name", "fault", "status"),
    [
        (Builtin, "build", KeyError, "error"),
        (execute, "make_trials", MemoryError, "error"),
        (Machine, "launch", ZeroDivisionError, "error"),
        (Machine, "launch", SimulationError, "error"),
        (Machine, "launch", DeadlockError, "timeout"),
    ],
)
def test_a_fault_costs_one_row(run, monkeypatch, owner, name, fault, status):
    simulated.warm_up()
    monkeypatch.setattr(simulated, "warm_up", lambda cores: None)
    real, faults = getattr(owner, name), [fault("planted")]

    def fail_once(*arguments):
        if faults:
            raise faults.pop()
        return real(*arguments)

    monkeypatch.setattr(owner, name, fail_once)
    rows = run(PACK, {"op": "copy", "shape": 64}, jobs=1)
    assert rows.status.tolist() == [status, "ok"]
    assert "planted" in rows.detail[0]


class WorksOnce(Machine):
    """Launches after the first write nothing."""

    first = None

    def launch(self, buffers):
        self.first = self.first or super().launch(buffers)
        return replace(self.first, warnings=("a token is never claimed",))


def test_a_mismatch_gives_a_command_that_reproduces_it(run, cli, monkeypatch):
    monkeypatch.setattr(simulated, "Machine", WorksOnce)
    workload = {**PACK, "name": "it's $mine, [really]", "outer_dims_perm": "1,0"}
    row = run({**workload, "subsumption": [True, False]}, seed=7).iloc[1]
    assert (row.status, row.failures) == ("mismatch", row.checks - 1)
    assert pd.isna(row.latency_us)
    assert "launch 2" in row.detail
    assert "a token is never claimed" in row.detail

    program, *arguments = shlex.split(row.detail.partition("Reproduce with: ")[2])
    assert program == "npubench"
    assert cli(*arguments, "--results", "again").status == 1
    again = npubench.load_results("again")
    same = ["case_id", "seed", "binary_hash", "detail"]
    assert again[same].to_numpy().tolist() == [row[same].tolist()]


def test_a_misspelt_keyword_is_a_type_error():
    with pytest.raises(TypeError, match=r"^got an unexpected keyword argument 'sed'"):
        npubench.run("smoke", sed=1)
