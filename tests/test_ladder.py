"""Bringing up a machine: each rung needs all before it, and one thing more."""

import pytest

from npubench.npu.device import CORE_ROWS, DEVICES
from npubench.toolchains.peano import HOW_TO_INSTALL, find_peano

TILED = {"shape": "128x256", "inner_tiles": "32x16", "dtype": "i32"}
ENDS = ["source", "target"]
TYPES = ["i8", "bf16"]


@pytest.fixture
def cores(pytestconfig):
    if pytestconfig.getoption("require_hw") and not find_peano():
        pytest.skip(f"this rung needs Peano: {HOW_TO_INSTALL}")


def assert_right(row):
    assert row.status == "ok", row.detail
    assert row.checks >= 2


def test_copy(npu_run):
    assert_right(npu_run(op="copy", shape=4096, columns=1))


@pytest.mark.npu_matrix(
    {"workload": [{"op": ["pack", "unpack"], **TILED}]}, pack_transpose=ENDS, unpack_transpose=ENDS
)
def test_pack(npu_row):
    assert_right(npu_row)


@pytest.mark.parametrize("dtype", TYPES)
def test_one_core(npu_run, cores, dtype):
    assert_right(npu_run(shape="64x64x128", dtype=dtype, grid="1x1", tile="32x32x32"))


@pytest.mark.parametrize("dtype", TYPES)
def test_whole_array(npu_run, cores, dtype):
    row = npu_run(shape="256x512x256", dtype=dtype, tile="32x32x32")
    assert_right(row)
    assert row.grid == f"{CORE_ROWS}x{DEVICES[row.device].columns}"
