import json
import re
from collections import defaultdict
from itertools import pairwise

import pytest

import npubench
from npubench.backends.simulated import Simulator
from npubench.explanation.bottleneck import SECTIONS, stretched
from npubench.explanation.explain import explain_cases
from npubench.matrix.plan import cases_of, plan
from npubench.simulator.machine import Machine

SMALL = {"shape": "64x64x128", "grid": "2x2", "tile": "32x32x32", "l2_k": 64}
# Each is built so that one resource must be the limit.
BOUND_BY = {
    "cores": {"shape": "128x128x256", "kernel_repeats": 100},
    "control code": {"shape": "32x32x256", "tile": "8x8x8", "l2_k": 8, "subsumption": False},
    "DRAM": {"shape": "256x1024", "inner_tiles": "64x2", "pack_transpose": "source"},
    "streams": {
        "shape": "256x256x1024",
        "grid": "1x1",
        "kernel_repeats": 0,
        "a_layout": "tiled",
        "b_layout": "tiled",
    },
}


def explained(keys):
    (result,) = explain_cases(cases_of(plan({"workload": [keys]}, {})), Simulator(), None)
    return result


def explain(cli, keys, *flags):
    return cli("explain", "none", *(f"--set={key}={value}" for key, value in keys.items()), *flags)


@pytest.mark.parametrize("resource", BOUND_BY)
def test_it_finds_the_bound(resource):
    bounds = explained(BOUND_BY[resource]).bottleneck
    assert bounds.bound == resource
    assert bounds.dispatch + sum(bounds.shares.values()) == pytest.approx(1)


def test_a_small_case_is_bound_by_the_largest_line_of_its_table(cli):
    out = explain(cli, {"op": "copy", "shape": 1024}).out
    shares = {name: int(share) for name, share in re.findall(r"  (\w[\w ]*?) +(\d+)%", out)}
    assert max(shares, key=shares.get) == "dispatch" and "bound by dispatch" in out


def test_a_case_past_the_drivers_limit_says_so(cli):
    slow = {"shape": "256x256x256", "dtype": "i32", "grid": "1x1", "kernel_repeats": 1000}
    note = "the driver ends a launch at 2 s"
    assert note in explain(cli, slow).out and note not in explain(cli, SMALL).out
    rows = npubench.run({"workload": [slow, SMALL]}, backend="sim", timing_only=True)
    assert list(rows.status) == ["ok", "ok"]
    assert [note in text for text in rows.detail] == [True, False]


def test_the_four_resources_are_all_that_takes_time():
    result = explained({"shape": "256x256x512", "tile": "32x32x32"})
    profile, artifact = result.profile, result.built.artifact
    for section in SECTIONS.values():
        profile = stretched(profile, section, 2)
    slow = Machine(artifact.xclbin, artifact.insts, profile).time(artifact.argument_bytes)
    dispatch = profile.firmware.dispatch_us
    on_device = result.bottleneck.launch.latency_us - dispatch
    assert slow.latency_us - dispatch == pytest.approx(2 * on_device, rel=0.1)


def test_one_case_shows_each_pass(cli):
    out = explain(cli, {**SMALL, "pack_transpose": "source", "stride_transfer": "on"}).out
    before, after = out.split("After canonicalize:")[1].split("After stride_transfer:")
    assert "A0.fill source [0,0,0] [2,32,32] [32,128,1]" in before
    assert "A0.fill source [0,0] [32,64] [128,1]" in after
    assert "After subsumption:" in after
    assert "Modelled latency" in out


def test_two_cases_show_their_difference(cli):
    out = explain(cli, {**SMALL, "pack_transpose": "source,target"}).out
    assert "pack_transpose: source -> target" in out
    assert "-A0.fill target ring [0] [2048] [1]" in out
    assert "+A0.fill target ring [0,0,0] [32,2,32] [32,1024,1]" in out
    assert "the same bytes" in explain(cli, {**SMALL, "stride_transfer": "on,off"}).out


def test_many_cases_are_summarised_and_have_no_timeline(cli):
    keys = {**SMALL, "tile": "32x32x32,16x16x16,30x30x30"}
    finished = explain(cli, keys)
    assert (finished.status, finished.out.count("bound by")) == (0, 2)
    assert "illegal: tile 30x30x30" in finished.out
    assert explain(cli, keys, "--timeline=t.json").status == 2


def test_the_timeline_holds_all_the_work(cli, tmp_path):
    assert explain(cli, SMALL, "--timeline=t.json").status == 0
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks = defaultdict(list)
    for event in (event for event in events if event["ph"] == "X"):
        tracks[names[event["tid"]]].append(event)
    cores = [spans for name, spans in tracks.items() if name.endswith("core")]
    assert [sum(span["name"] == "work" for span in spans) for spans in cores] == [4] * 4
    assert cores[0][0]["name"].startswith("waits for lock")
    stalls = explained(SMALL).bottleneck.launch.stalls
    waited_us = sum(span["dur"] for spans in cores for span in spans if span["name"] != "work")
    assert waited_us == pytest.approx(sum(s.locks for s in stalls.values()) / 1000, abs=0.02)
    row = npubench.run({"workload": [SMALL]}, backend="sim", timing_only=True).iloc[0]
    from_dram = (spans for name, spans in tracks.items() if ",0) MM2S" in name)
    assert sum(span["args"]["bytes"] for spans in from_dram for span in spans) == row.bytes_read
    for spans in tracks.values():
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in pairwise(spans))
