"""A row's `command` gives the same row again, on any machine and from any folder."""

import shlex
import shutil
from importlib.resources import files

import pytest

import npubench
from npubench.backends import simulated
from npubench.backends.choice import Backends

PACK = {"workload": [{"op": "pack", "shape": "64x64", "inner_tiles": "8x4"}]}
SAME = ["case_id", "device", "timing_profile", "latency_us", "checks", "seed", "command"]


@pytest.fixture
def again(cli, tmp_path, monkeypatch):
    def run(row):
        (tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir(tmp_path / "elsewhere")
        assert cli(*shlex.split(row.command)[1:]).status == 0
        return npubench.load_results().iloc[0]

    return run


@pytest.mark.parametrize(
    "flags",
    [
        {"timing_only": True},
        {"jitter": 3, "repeat_check": 2, "seed": 7},
        {"device": "Strix"},
        {"profile": "my profile.toml"},
    ],
    ids=str,
)
def test_flags(again, flags):
    shutil.copy(files("npubench.simulator") / "profiles" / "npu1.toml", "my profile.toml")
    row = npubench.run(PACK, backend="sim", **flags).iloc[0]
    assert again(row)[SAME].tolist() == row[SAME].tolist()


def test_the_device_and_profile_that_another_machine_chose(again):
    with pytest.MonkeyPatch.context() as laptop:
        laptop.setattr(Backends, "default_device", lambda self: "npu4")
        laptop.setattr(simulated, "processor", lambda: "AMD Ryzen AI 7 350")
        row = npubench.run(PACK, backend="sim").iloc[0]
    plain = npubench.run(PACK, backend="sim", device="npu4").iloc[0]
    assert (row.device, row.case_id) == ("npu4", plain.case_id)
    assert row.latency_us != plain.latency_us
    assert again(row)[SAME].tolist() == row[SAME].tolist()


def test_the_key_wins_over_the_flag(tmp_path):
    row = npubench.run(PACK, set={"device": "npu1"}, device="npu4", results=tmp_path).iloc[0]
    assert row.device == "npu1"


def test_an_unknown_device_is_bad_input(cli):
    done = cli("run", "--device", "npu9")
    assert (done.status, done.err.startswith("error: --device: ")) == (2, True)
