"""With one cost made to dominate, a latency can be worked out by hand."""

import numpy as np
import pytest

from npubench.calibration.constants import with_values
from npubench.calibration.subject import compile_keys
from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.matrix.keys import KEYS
from npubench.npu.dtypes import DType
from npubench.simulator.machine import Machine
from npubench.simulator.profile import load_profile
from npubench.workloads.operations import Matmul, Pack

BASE = load_profile("npu1-published")
SLOW_NS = 10_000


def build(n=1024, k=1024, b_transposed=False, grid=(1, 1), tile_k=64):
    matmul = Matmul(32, n, k, DType.I8, DType.I32, b_transposed=b_transposed)
    keys = {"grid": grid, "tile": (32, 32, tile_k), "l2_k": tile_k, "c_layout": "tiled"}
    return compile_design(matmul, Options(**keys, kernel_repeats=0))


def nanoseconds(design, constants):
    profile = with_values(BASE, {"firmware.dispatch_us": 0, **constants})
    sizes = [buffer.nbytes for buffer in design.buffers]
    return 1000 * Machine(design.xclbin, design.insts, profile).time(sizes).latency_us


@pytest.mark.parametrize(
    ("columns", "runs"), [(1, 32 * 1024 + 32 * 512), (2, 16 * 1024 + 16 * 512)]
)
def test_the_channels_of_one_shim_share_its_requests(columns, runs):
    """Column 0 reads A, in 512 runs for each tile of C, and its share of B, in 1024."""
    design = build(grid=(1, columns))
    assert nanoseconds(design, {"shim.run_ns": SLOW_NS}) == pytest.approx(runs * SLOW_NS, rel=0.02)


def test_all_columns_share_the_bandwidth_of_dram():
    design = compile_design(Pack("copy", (1 << 20,), DType.I32), Options(columns=4))
    slow = {"dram.one_way_gbps": 0.1, "dram.both_ways_gbps": 0.1}
    assert nanoseconds(design, slow) == pytest.approx(2 * (4 << 20) / 0.1, rel=0.01)


def test_a_busy_port_and_busy_dram_do_not_multiply():
    """Column 0's port carries A and B, and the other three only B. Both limits take as long."""
    design = build(grid=(1, 4), tile_k=32)
    port, dram = {"shim.run_ns": SLOW_NS}, {"dram.run_ns": 0.4 * SLOW_NS}
    each = [nanoseconds(design, constants) for constants in (port, dram)]
    assert each[0] == pytest.approx(each[1], rel=0.02)
    assert nanoseconds(design, port | dram) == pytest.approx(max(each), rel=0.15)


def test_a_walk_down_columns_pays_for_its_pages_each_time():
    passes, pages_of_b, pages_of_a, pages_of_c = 4096 // 32, 1024, 8, 128
    others = passes * pages_of_a + pages_of_c
    by_rows, by_columns = (
        nanoseconds(build(n=4096, b_transposed=transposed), {"dram.page_ns": SLOW_NS * 10})
        for transposed in (False, True)
    )
    assert by_rows == pytest.approx((passes * pages_of_b + others) * SLOW_NS * 10, rel=0.02)
    assert by_columns == pytest.approx((pages_of_b + others) * SLOW_NS * 10, rel=0.02)


@pytest.mark.parametrize(
    ("run", "pitch", "apart", "channels"),
    [
        (128, 4096, 0, 1),
        (256, 8192, 0, 1),
        (512, 4096, 0, 2),
        (256, 2048, 0, 2),
        (128, 4096, 128, 2),
        (256, 4096, 1024, 4),
        (256, 4096 + 256, 0, 16),
        (256, 4096 + 64, 0, 16),
    ],
)
def test_strided_runs_get_the_rate_of_the_dram_channels_that_they_reach(
    run, pitch, apart, channels
):
    """Four columns read 256 runs each, and start `apart` bytes from one another within a row."""
    pattern = f"[4,256,{run}] [{256 * pitch + apart},{pitch},1]"
    keys = {"op": "transfer", "dtype": DType.I8, "columns": 4, "device": "npu1"}
    artifact = compile_keys({**keys, "pattern": KEYS["pattern"].kind.parse(pattern)})
    slow = {"dram.channel_gbps": 0.001, "dram.both_ways_gbps": 1000, "firmware.dispatch_us": 0}
    machine = Machine(artifact.xclbin, artifact.insts, with_values(BASE, slow))
    reading, writing = (4 * 256 * run / count for count in (channels, 16))
    assert reading <= machine.time(artifact.argument_bytes).latency_us <= 1.01 * (reading + writing)


def test_timing_alone_agrees_exactly_with_the_full_run():
    design = compile_design(Matmul(256, 256, 256, DType.I8, DType.I32), Options())
    buffers = [np.ones(buffer.nbytes, np.uint8) for buffer in design.buffers]
    full = Machine(design.xclbin, design.insts).launch(buffers)
    timed = Machine(design.xclbin, design.insts).time([buffer.size for buffer in buffers])
    assert timed.latency_us == full.latency_us


def test_bytes_interpreted_once_are_timed_as_if_afresh():
    design = build(n=96, k=192)
    sizes = [buffer.nbytes for buffer in design.buffers]
    machine = Machine(design.xclbin, design.insts)
    first = machine.interpret(sizes)
    for profile in (BASE, load_profile("ryzen-7940hs"), BASE):
        afresh = Machine(design.xclbin, design.insts, profile).time(sizes)
        assert machine.time_under(first, profile).latency_us == afresh.latency_us
