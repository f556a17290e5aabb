"""Matmuls whose cores hold code, described by nothing but their shape and type."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest

import npubench
from npubench.matrix.plan import plan
from npubench.npu.access import Write
from npubench.npu.device import Tile
from npubench.npu.dtypes import DType
from npubench.npu.locks import set_lock
from npubench.simulator.load import running
from npubench.simulator.processor.core import Core
from npubench.simulator.profile import load_profile
from npubench.simulator.sampling import rehearsal
from npubench.toolchains.builtin import Builtin
from tests.simulator.programmed import ENDLESS, OWN, save_matmul, take
from tests.toolchains.test_prebuilt import FILES, save

pytestmark = pytest.mark.slow  # the interpreter has to be compiled

LAST = Tile(1, 3)
# The kernel's bundles: 2 and 8 loads; 1, twice a loop of 28; 8 stores; the return.
KERNEL_CYCLES = 10 + 1 + 2 * 28 + 8 + 6


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(keys, **flags):
    return npubench.run({"workload": [keys]}, backend="sim", **flags).iloc[0]


def in_last_core(old, new, count=1):
    def edit(tile, text):
        assert old in text
        return text.replace(old, new, count) if tile == LAST else text

    return edit


@pytest.mark.parametrize("dtype", [DType.I8, DType.BF16])
@pytest.mark.parametrize("inline", [False, True])
def test_sampling_agrees_with_execution(tmp_path, dtype, inline):
    keys = save_matmul(tmp_path, dtype, inline=inline)
    sampled, executed = run(keys), run(keys, execute_cores=True)
    assert (sampled.status, sampled.core_check, sampled.detail) == ("ok", "sampled", "")
    assert (executed.status, executed.core_check, executed.cached) == ("ok", "executed", False)
    assert sampled.kernel_cycles == executed.kernel_cycles
    clock_mhz = load_profile(sampled.timing_profile).clock_mhz
    assert abs(sampled.latency_us - executed.latency_us) * clock_mhz < 700  # cycles
    assert "--execute-cores" in shlex.split(executed.command)
    assert run(keys, timing_only=True).latency_us == sampled.latency_us


@pytest.mark.parametrize("ours", [False, True])
def test_the_kernels_cycles_are_counted_and_set_the_time(tmp_path, ours):
    plain = run(save_matmul(tmp_path, ours=ours))
    slower = run(save_matmul(tmp_path, ours=ours, edit=in_last_core("ret lr", "wait 5000\nret lr")))
    assert (plain.kernel_cycles, slower.kernel_cycles) == (KERNEL_CYCLES, KERNEL_CYCLES + 5000)
    assert slower.core_check == "sampled"
    assert slower.latency_us - plain.latency_us > 25  # 16 calls take 50 us; some overlap other work


@pytest.mark.parametrize("repeats", [0, 3, 200, 2**32 - 1])
def test_our_own_kernel_is_sampled_however_often_it_is_repeated(repeats):
    keys = {"shape": "32x32x64", "dtype": "i8", "tile": "16x16x16", "kernel": "native"}
    once, repeated = (run({**keys, "grid": "1x1", "kernel_repeats": n}) for n in (1, repeats))
    assert (once.status, once.core_check, repeated.core_check) == ("ok", "sampled", "sampled")
    assert (
        repeated.kernel_cycles is pd.NA
        if repeats == 0
        else repeated.kernel_cycles == once.kernel_cycles
    )


@pytest.mark.parametrize(("device", "dtype"), [("npu1", "i8"), ("npu4", "bf16")])
def test_repeats_that_are_left_out_take_as_long_as_those_that_run(device, dtype, monkeypatch):
    keys = {"shape": "32x32x64", "tile": "16x16x16", "grid": "1x1", "kernel_repeats": 50}
    keys |= {"device": device, "dtype": dtype}
    shortened = run(keys, cache=False)
    monkeypatch.setattr(rehearsal.Rehearsal, "_end_repeats", lambda *moments: None)
    figures = ["status", "core_check", "latency_us", "kernel_cycles", "bank_conflicts"]
    assert shortened[figures].tolist() == run(keys, cache=False)[figures].tolist()


def test_a_long_repeated_sum_in_bf16_is_sampled():
    keys = {"shape": "64x64x8192", "out_dtype": "bf16", "grid": "1x1", "kernel_repeats": 3}
    assert run(keys).core_check == "sampled"


@pytest.mark.parametrize("kernel", ["native", "native_bfp16"])
def test_the_code_says_whether_it_uses_block_floating_point(tmp_path, kernel):
    keys = {"shape": "32x32x64", "dtype": "bf16", "device": "npu4"}
    (case,) = plan({"workload": [{**keys, "grid": "1x1", "kernel": kernel}]}, {})[0].cases
    design = Builtin().build(case)
    save(tmp_path, design)  # as another compiler's
    row = run({**keys, **FILES}, execute_cores=True)
    is_coarse = kernel == "native_bfp16"
    assert (row.status, row.kernel.endswith("bfp16")) == ("ok", is_coarse)
    assert (row.max_abs_error > 0.01) == is_coarse
    assert run({**keys, **FILES}).core_check == "sampled"


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_extreme_inputs_are_executed_and_the_code_is_not_blamed(value):
    design = npubench.compile(shape="16x16x16", dtype="bf16", grid="1x1", device="npu1")
    a, b = (np.full((16, 16), each).astype(DType.BF16.numpy) for each in (value, 1.0))
    design(a, b, backend="sim")
    notes = design.last_launch.detail
    assert design.last_launch.core_check == "executed"
    assert "NaN, infinite, huge or tiny" in notes and "not the product" not in notes


def test_known_calls_are_passed_over(tmp_path, monkeypatch):
    skipped, skip_call = [], Core.skip_call
    monkeypatch.setattr(Core, "skip_call", lambda core: (skipped.append(1), skip_call(core)))
    assert run(save_matmul(tmp_path, shape=(64, 64, 64))).core_check == "sampled"
    assert 100 < len(skipped) < 2 * 16 * 4 + 8  # of one core, in two launches of 16 tiles


DAMAGE = {
    "a multiply's operand": ("cm1, x0, x2", "cm1, x0, x4", "mismatch"),
    "a multiply's signs": ("#776", "#264", "mismatch"),
    "the kernel's loop count": ("movxm r1, #2", "movxm r1, #1", "mismatch"),
    "the count of words cleared": ("movxm r11, #64", "movxm r11, #63", "mismatch"),
    "the count of trips": ("movxm r12, #2", "movxm r12, #3", "timeout"),
    "the count of outputs, in the first launch": (f"#{ENDLESS}", "#1", "timeout"),
    "the count of outputs, in the second launch": (f"#{ENDLESS}", "#3", "timeout"),
    "an acquired lock's id": ("acq #49", "acq #59", "timeout"),
    "a released lock's id": ("rel #48", "rel #58", "timeout"),
}


@pytest.mark.parametrize("ours", [False, True])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_one_core_is_caught(tmp_path, damage, ours):
    old, new, status = DAMAGE[damage]
    row = run(save_matmul(tmp_path, edit=in_last_core(old, new), ours=ours))
    assert row.status == status, row.detail
    assert row.core_check in ("sampled", "executed")


@pytest.mark.parametrize(("limit", "value"), [("_MOST_KERNEL_CALLS", 64), ("_LONGEST_WORK", 8192)])
def test_a_core_that_calls_its_kernel_for_ever_has_run_away(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(rehearsal, limit, value)
    monkeypatch.setattr(running, "RUNAWAY_BUNDLES", 1 << 14)
    label = in_last_core("movxm p0,", "spin: movxm p0,")
    jump = in_last_core("jl #kernel", "jl #kernel\nwait 5\nj #spin")
    row = run(save_matmul(tmp_path, edit=lambda tile, text: jump(tile, label(tile, text))))
    assert (row.status, row.core_check) == ("error", "executed")
    assert row.detail.startswith("tile (1,3): at 0x")
    assert "has run away" in row.detail


def test_a_huge_count_of_trips_is_not_rehearsed_to_its_end(tmp_path, monkeypatch):
    trips, trip = [], rehearsal.Rehearsal._trip
    monkeypatch.setattr(rehearsal.Rehearsal, "_trip", lambda self: trips.append(1) or trip(self))
    row = run(save_matmul(tmp_path, edit=in_last_core("movxm r12, #2", "movxm r12, #50000")))
    assert (row.status, row.core_check) == ("timeout", "executed")
    assert 4096 < len(trips) < 10_000


def test_a_fault_that_comes_late_is_caught(tmp_path):
    """Only the third lap of the outer loop, in the second launch, moves a pointer."""
    late = f"movxm r3, #{ENDLESS - 2}\nne r3, r3, r13\njnz r3, #fine\nwait 5\npaddb [p0], #32\n"
    edit = in_last_core("jl #kernel", f"{late}fine: jl #kernel")
    row = run(save_matmul(tmp_path, edit=edit))
    assert (row.status, row.core_check, row.failures) == ("mismatch", "executed", 1)


def test_a_fault_that_only_real_data_shows_is_caught(tmp_path):
    """It clears the low bits of A's first numbers, which leaves small whole ones as they are."""
    coarser = "lda r3, [p0, #0]\nmovxm r4, #-983056\nwait 7\nand r3, r3, r4\nst r3, [p0, #0]\n"
    edit = in_last_core("kernel: nop", f"kernel: {coarser}wait 7")
    row = run(save_matmul(tmp_path, DType.BF16, edit))
    assert (row.status, row.core_check) == ("mismatch", "executed")


LATE_TILE = f"movxm r3, #{ENDLESS - 2}\neq r5, r3, r13\n"  # r5 is 1 in the third lap alone
SCRATCH = f"movxm p3, #{OWN + 0x200}\n"
COUNTER = f"{SCRATCH}lda r5, [p3, #0]\nwait 7\nadd r5, r5, #1\nst r5, [p3, #0]\nmova r3, #20\n"


@pytest.mark.parametrize(
    ("caller", "callee"),
    [
        (LATE_TILE, ""),
        (f"{LATE_TILE}mov r18, r5\nmova r5, #0\n", "add r5, r18, #0\n"),
        (f"{LATE_TILE}{SCRATCH}st r5, [p3, #0]\n", f"{SCRATCH}lda r5, [p3, #0]\nwait 7\n"),
        ("", f"{COUNTER}eq r5, r5, r3\n"),
    ],
    ids=["an argument", "another register", "the caller's memory", "its own memory"],
)
def test_a_call_is_distinct_by_all_that_the_kernel_reads(tmp_path, caller, callee):
    """As a kernel that masks some tiles: it does nothing if r5 is set."""
    masked = f"kernel: {callee}jz r5, #work\nwait 5\nret lr\nwait 5\nwork: nop"
    calls, kernel = in_last_core("jl #k", f"{caller}jl #k", -1), in_last_core("kernel: nop", masked)
    row = run(save_matmul(tmp_path, edit=lambda tile, text: kernel(tile, calls(tile, text))))
    assert (row.status, row.core_check) == ("mismatch", "executed")


def test_a_kernel_may_save_its_callers_counter(tmp_path, monkeypatch):
    skipped, skip_call = [], Core.skip_call
    monkeypatch.setattr(Core, "skip_call", lambda core: (skipped.append(1), skip_call(core)))

    def edit(tile, text):
        text = text.replace("kernel: nop", f"kernel: {SCRATCH}st r13, [p3, #0]")
        return text.replace("ret lr", "lda r13, [p3, #0]\nwait 7\nret lr")

    assert run(save_matmul(tmp_path, edit=edit, shape=(64, 64, 64))).core_check == "sampled"
    assert len(skipped) > 100


def test_a_core_is_followed_only_until_it_repeats_itself(monkeypatch):
    skipped, skip_call = [], Core.skip_call
    monkeypatch.setattr(Core, "skip_call", lambda core: (skipped.append(1), skip_call(core)))
    keys = {"shape": "128x128x64", "dtype": "i8", "tile": "16x16x16", "grid": "1x1"}
    assert run(keys).core_check == "sampled"
    assert len(skipped) < 40  # of 512


def test_a_slight_error_in_sums_that_need_no_rounding_is_caught(tmp_path):
    """It sets the last bit of C's first number if that is large, as in the first launch alone."""
    test = "lda r3, [p2, #0]\nmova r4, #1\nmovxm r6, #0x7f800000\nwait 7\nand r6, r6, r3\n"
    change = "movxm r7, #0x44000000\nltu r7, r7, r6\nor r3, r3, r7\nst r3, [p2, #0]\n"
    edit = in_last_core("ret lr", f"wait 7\n{test}{change}ret lr")
    row = run(save_matmul(tmp_path, DType.BF16, edit))
    assert (row.status, row.core_check) == ("mismatch", "executed")


@pytest.mark.parametrize(("laps", "status"), [(2, "ok"), (1, "timeout")])
def test_the_control_code_may_give_counts_and_start_the_cores(tmp_path, laps, status):
    """Each core waits for lock 15, and then reads how many laps of C's ring to make."""

    def edit(tile, text):
        start = f"launch: {take(63)}movxm p3, #{OWN + 0x200}\nlda r13, [p3, #0]\nwait 7"
        return text.replace(f"movxm r13, #{ENDLESS}", start).replace("done", "j #launch")

    def setting(tile):
        return Write(tile.address(0x200), laps if tile == LAST else 2), set_lock(tile, 15, 1)

    row = run(save_matmul(tmp_path, edit=edit, setting=setting))
    assert row.status == status, row.detail
    assert status != "ok" or row.core_check == "sampled"


def test_what_cannot_be_sampled_is_executed(tmp_path):
    extra_lock = in_last_core("ret lr", "rel #60, r21\nwait 4\nacq #60, r20\nwait 4\nret lr")
    row = run(save_matmul(tmp_path, edit=extra_lock))
    assert (row.status, row.core_check) == ("ok", "executed")
    assert "tile (1,3): it releases lock id 60" in row.detail
    assert row.kernel_cycles > 0


def test_keys_stand_in_only_for_code_that_cannot_be_run(tmp_path):
    described = {"tile": "8x8x16", "block": "4x8x8", "block_order": "col"}
    wrong = run({**save_matmul(tmp_path), **described, "block": "4x4x8"})
    assert (wrong.status, wrong.core_check) == ("ok", "sampled")
    assert "passed over, since the code works on a tile of 8x8x16" in wrong.detail
    keys = save_matmul(tmp_path, edit=in_last_core("cm1, x0, x2", "cm1, x0, qx2"))
    assumed, unbound = run({**keys, **described}), run(keys)
    assert (assumed.status, assumed.core_check, unbound.status) == ("ok", "assumed", "skipped")
    assert "qx2" in assumed.detail
    assert "qx2" in unbound.detail
    forced = run({**keys, **described}, execute_cores=True)
    assert (forced.status, "qx2" in forced.detail) == ("skipped", True)


def test_our_own_program_is_never_assumed_when_it_cannot_be_run(tmp_path):
    row = run(save_matmul(tmp_path, edit=in_last_core("cm1, x0, x2", "cm1, x0, qx2"), ours=True))
    assert row.status == "error"
    assert "is damaged: tile (1,3): at 0x" in row.detail


def test_explain_shows_the_stalls_of_a_prebuilt_design(tmp_path, cli):
    slow = in_last_core("ret lr", "wait 2000\nret lr")
    flags = [f"--set={key}={value}" for key, value in save_matmul(tmp_path, edit=slow).items()]
    out = cli("explain", "none", *flags, "--timeline=t.json").out
    shares = {name: int(share) for name, share in re.findall(r"  (\w[\w ]*?) +(\d+)%", out)}
    assert max(("control code", "DRAM", "streams", "cores"), key=shares.get) == "cores"
    assert f"sampled, and a kernel takes {KERNEL_CYCLES + 2000:,} cycles" in out
    lines = (line.split() for line in out.splitlines() if line.startswith("  ("))
    *_, other, last = ([float(word) for word in words[-4:]] for words in lines)
    assert last[0] > 5 * other[0]  # it works, while the others wait for their locks
    assert other[1] > 2 * last[1]
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert any(event["name"].startswith("waits for lock") for event in events)
