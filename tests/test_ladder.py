"""Bringing up a machine: each rung needs all before it, and one thing more.

In a rung's advice, `{command}` stands for the command that repeats its case.
"""

import pytest

import npubench
from npubench.npu.device import CORE_ROWS, DEVICES
from npubench.npu.dtypes import DType
from npubench.npu.kernels import peano_kernel
from npubench.testing.plugin import _executor
from tests.bring_up import BugReport, copy_through_a_core, repeats_around_an_iteration

TILED = {"shape": "128x256", "inner_tiles": "32x16", "dtype": "i32"}
ONE_CORE = {"shape": "64x64x128", "grid": "1x1", "tile": "32x32x32"}
ONE_CORE |= {"l2_m": 32, "l2_n": 32, "l2_k": 128}  # some defaults need the BD of a later rung
UNTRIED = "docs/core-program.md#where-our-code-goes-beyond-public-programs"


@pytest.fixture(scope="session")
def bug_report(pytestconfig):
    return BugReport(pytestconfig)


@pytest.fixture
def climb(npu_run, bug_report, request):
    def rung(advice, checks=2, has_the_new_bd=False, **keys):
        row = npu_run(**keys)
        bug_report.require_ok(request.node.name, row, advice)
        assert row.checks >= checks
        # The compiler's defaults change, and could move this to a rung whose advice ignores it.
        insts = npubench.compile(row)._artifact.insts
        assert repeats_around_an_iteration(insts) == has_the_new_bd
        return row

    return rung


@pytest.fixture
def device(pytestconfig):
    return DEVICES[_executor(pytestconfig).default_device()]


@pytest.fixture
def on_one_core(climb, device):
    def rung(dtype, **keys):
        other = peano_kernel(device.name, DType(dtype))
        advice = (
            f"our machine code is the suspect, and {UNTRIED} lists what is new in it. "
            f"With Peano, another way to the result is `{{command}} --set kernel={other}`"
        )
        climb(advice, dtype=dtype, **ONE_CORE, **keys)

    return rung


def test_copy(climb):
    advice = "run `npubench doctor`, and read `sudo dmesg | grep amdxdna`"
    climb(advice, op="copy", shape=4096, columns=1)


@pytest.mark.parametrize("end", ["source", "target"])
@pytest.mark.parametrize("op", ["pack", "unpack"])
def test_pack(climb, op, end):
    advice = "run `{command} --set fold_waits=false`, then `{command} --set columns=1`"
    climb(advice, op=op, **TILED, **{f"{op}_transpose": end})


def test_a_core_that_only_takes_and_gives_locks(climb):
    advice = (
        "run `pytest --hw -k copy_through_a_core`. If that passes, cores start and locks work, "
        "and the suspects are our calls and the vector stores that zero the output"
    )
    climb(advice, checks=0, dtype="i8", kernel_repeats=0, **ONE_CORE)


def test_a_copy_through_a_core(climb, device, tmp_path):
    advice = (
        "this program has no timing to get wrong, so suspect the core's start, addresses or "
        "routes. Compare its design.xclbin with one that works here: `npubench inspect OURS THEIRS`"
    )
    climb(advice, **copy_through_a_core(device.name, tmp_path))


@pytest.mark.parametrize(
    ("dtype", "kernel"),
    [*((dtype, "native") for dtype in ("i8", "i16", "i32", "bf16")), ("bf16", "native_bfp16")],
)
def test_each_kernel_on_one_core(on_one_core, device, dtype, kernel):
    if kernel == "native_bfp16" and not device.has_bfp16:
        pytest.skip(f"{device.name} has no block floating point")
    on_one_core(dtype, kernel=kernel)


@pytest.mark.parametrize(("dtype", "out_dtype"), [("i8", "i16"), ("i8", "i8"), ("bf16", "bf16")])
def test_a_narrow_output(on_one_core, dtype, out_dtype):
    on_one_core(dtype, out_dtype=out_dtype)


@pytest.mark.parametrize("dtype", ["i8", "bf16"])
def test_transposed_operands(on_one_core, dtype):
    on_one_core(dtype, a_layout="col", b_layout="col")


@pytest.mark.parametrize("dtype", ["i8", "bf16"])
def test_whole_array(climb, device, dtype):
    advice = "run `{command} --set grid=4x1 --set grid=1x4`, which has each multicast by itself"
    row = climb(advice, shape="128x512x256", dtype=dtype, tile="32x32x32", l2_k=256)
    assert row.grid == f"{CORE_ROWS}x{device.columns}"


def test_a_repeat_around_an_iteration(climb):
    """Many default designs of this size have such a BD, and no public binary does."""
    advice = "run `{command} --set subsumption=false`, which writes no such BD"
    keys = {"shape": "1024x1024x1024", "dtype": "i8", "tile": "64x64x64", "l2_k": 256}
    climb(advice, has_the_new_bd=True, **keys)
