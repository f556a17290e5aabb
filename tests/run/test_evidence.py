import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import npubench
from npubench.backends import simulated
from npubench.run import evidence
from npubench.simulator.errors import DeadlockError
from npubench.simulator.machine import Machine
from npubench.workloads import trials

COPY = {"op": "copy", "shape": "2048"}
MATMUL = {"shape": "13x19x17", "dtype": "bf16", "out_dtype": "bf16", "b_layout": "tiled"}


@pytest.fixture
def run(tmp_path):
    return lambda *workloads, **flags: npubench.run(
        {"workload": workloads}, backend="sim", results=tmp_path / "results", **flags
    )


@pytest.fixture
def sabotage(monkeypatch):
    """After each launch, `act(number, buffers)` may spoil it."""

    def install(act):
        class Flaky(Machine):
            launches = 0

            def launch(self, buffers):
                self.launches += 1
                launch = super().launch(buffers)
                act(self.launches, buffers)
                return launch

        monkeypatch.setattr(simulated, "Machine", Flaky)

    return install


def spoil(*numbers):
    def act(number, buffers):
        if number in numbers:
            buffers[-1][1] ^= 0x40

    return act


def test_repeats_have_new_inputs_and_give_the_rate(run, sabotage, tmp_path):
    inputs = []
    sabotage(lambda n, buffers: (inputs.append(buffers[0].copy()), spoil(4, 9)(n, buffers)))
    row = run(COPY, repeat_check=8, seed=3).iloc[0]
    assert (row.status, row.checks, row.failures) == ("mismatch", 10, 2)
    assert "2 of 10 checked launches are wrong (20%)" in row.detail
    assert "--repeat-check 8" in row.command
    assert len({array.tobytes() for array in inputs}) == 10

    folder = Path(row.evidence)
    record = json.loads((folder / "failure.json").read_text())
    assert (record["launch"], record["seed"], record["case_id"]) == (4, 3, row.case_id)
    assert np.load(folder / "trial1-input.npy").tobytes() == inputs[2].tobytes()
    assert np.load(folder / "trial2-input.npy").tobytes() == inputs[3].tobytes()
    wrong = np.load(folder / "actual.npy") != np.load(folder / "trial2-expected.npy")
    assert np.flatnonzero(wrong).tolist() == [0]
    assert len(pd.read_parquet(tmp_path / "results")) == 1


def test_inputs_come_round_again_when_memory_is_short(run, sabotage, monkeypatch):
    monkeypatch.setattr(trials, "_MOST_REPEAT_BYTES", 1)
    inputs = []
    sabotage(lambda _, buffers: inputs.append(buffers[0].tobytes()))
    assert run(COPY, repeat_check=5).checks[0] == 7
    assert [inputs.index(one) for one in inputs] == [0, 1, 2, 3, 2, 3, 2]


def test_replay_gives_the_same_failure_until_its_cause_is_gone(run, sabotage, cli):
    sabotage(spoil(2))
    row = run(MATMUL).iloc[0]
    done = cli("replay", row.evidence)
    assert done.status == 1
    assert row.detail.splitlines()[0] in done.out.partition("Now, on the simulator")[2]
    sabotage(spoil())
    done = cli("replay", row.evidence, "--repeat-check", 3)
    assert (done.status, "with 5 launches checked: ok" in done.out) == (0, True)
    assert cli("replay", row.evidence, "--backend", "xrt").status == 3


def test_a_hang_keeps_evidence_up_to_a_limit(run, sabotage, monkeypatch):
    def hang(*_):
        raise DeadlockError("planted")

    sabotage(hang)
    monkeypatch.setattr(evidence, "_MOST_BYTES", 1)
    rows = run({**COPY, "columns": [1, 2]}, jobs=1)
    assert rows.status.tolist() == ["timeout"] * 2
    assert (Path(rows.evidence[0]) / "trial1-input.npy").exists()
    assert pd.isna(rows.evidence[1])


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("failure.json", lambda data: None, "it has no failure.json"),
        ("failure.json", lambda data: data[:50], "Invalid JSON"),
        ("failure.json", lambda data: data.replace(b'"launch"', b'"lunch"'), "launch: Field"),
        ("failure.json", lambda data: data.replace(b"    0,", b"    7,"), "each operand once"),
        ("insts.bin", lambda data: data[:-8], "insts.bin"),
        ("design.xclbin", lambda data: None, "design.xclbin"),
        ("trial1-input.npy", lambda data: data[:-4], "cannot read the array"),
        ("trial1-input.npy", lambda data: b"", "cannot read the array"),
        ("trial1-input.npy", lambda data: data.replace(b"2048", b"1024"), "must hold i32[2048]"),
    ],
)
def test_damaged_evidence_is_named(run, sabotage, cli, name, damage, cause):
    sabotage(spoil(1))
    path = Path(run(COPY).evidence[0], name)
    content = damage(path.read_bytes())
    path.unlink() if content is None else path.write_bytes(content)
    done = cli("replay", path.parent)
    assert (done.status, cause in done.err) == (2, True), done.err
