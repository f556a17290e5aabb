"""Bringing up a machine: each rung needs all before it, and one thing more."""

import pytest

from npubench.npu.device import CORE_ROWS, DEVICES
from npubench.testing.plugin import _executor
from tests.bring_up import copy_through_a_core, require_ok

TILED = {"shape": "128x256", "inner_tiles": "32x16", "dtype": "i32"}
ONE_CORE = {"shape": "64x64x128", "grid": "1x1", "tile": "32x32x32"}
WITH_PEANO = "add `kernel=scalar` or `kernel=vector` to the row's command, which needs Peano"


@pytest.fixture
def climb(npu_run, pytestconfig):
    def rung(advice, checks=2, **keys):
        row = npu_run(**keys)
        require_ok(pytestconfig, row, advice)
        assert row.checks >= checks
        return row

    return rung


@pytest.fixture
def device(pytestconfig):
    return DEVICES[_executor(pytestconfig).default_device()]


def test_copy(climb):
    advice = "run `npubench doctor`, and read `sudo dmesg | grep amdxdna`"
    climb(advice, op="copy", shape=4096, columns=1)


@pytest.mark.parametrize("end", ["source", "target"])
@pytest.mark.parametrize("op", ["pack", "unpack"])
def test_pack(climb, op, end):
    advice = "run the row's command with `--set fold_waits=false`, then with `--set columns=1`"
    climb(advice, op=op, **TILED, **{f"{op}_transpose": end})


def test_a_core_that_only_takes_and_gives_locks(climb):
    advice = f"the core may not start, or its locks may be wrong. To tell which, {WITH_PEANO}"
    climb(advice, checks=0, dtype="i8", kernel_repeats=0, **ONE_CORE)


def test_a_copy_through_a_core(climb, device, tmp_path):
    advice = "this program has no timing to get wrong, so suspect the core's addresses or routes"
    climb(advice, **copy_through_a_core(device.name, tmp_path))


@pytest.mark.parametrize(
    ("dtype", "kernel"),
    [*((dtype, "native") for dtype in ("i8", "i16", "i32", "bf16")), ("bf16", "native_bfp16")],
)
def test_each_kernel_on_one_core(climb, device, dtype, kernel):
    if kernel == "native_bfp16" and not device.has_bfp16:
        pytest.skip(f"{device.name} has no block floating point")
    advice = f"our machine code is the suspect. For another way to the same result, {WITH_PEANO}"
    climb(advice, dtype=dtype, kernel=kernel, **ONE_CORE)


@pytest.mark.parametrize("dtype", ["i8", "bf16"])
def test_whole_array(climb, device, dtype):
    advice = "run the row's command with `--set grid=4x1` and `--set grid=1x4`, for each multicast"
    row = climb(advice, shape="256x512x256", dtype=dtype, tile="32x32x32")
    assert row.grid == f"{CORE_ROWS}x{device.columns}"


def test_a_repeat_around_an_iteration(climb):
    """The first default design to have one, which no public binary does."""
    advice = "run the row's command with `--set subsumption=false`, which writes no such BD"
    climb(advice, shape="1024x1024x1024", dtype="i8")
