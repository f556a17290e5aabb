"""A device is its record: a new one needs no other change to the compiler."""

from dataclasses import replace

import pytest

import npubench
from npubench.compiler.errors import IllegalError
from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.npu import bd, cdo, pdi, txn, xclbin
from npubench.npu.access import BlockWrite
from npubench.npu.device import DEVICES, L2_BYTES, Kind
from npubench.npu.dtypes import DType
from npubench.npu.errors import FieldError
from npubench.npu.registers import Role, locate
from npubench.workloads.operations import Matmul, Pack
from tests.end_to_end.oracle import assert_right

MATMUL = Matmul(128, 160, 64, DType.BF16, DType.F32)
PACK = Pack("pack", (160, 128), DType.I32, (8, 8), (0, 1))


@pytest.fixture
def register(monkeypatch):
    def added(**changes):
        device = replace(DEVICES["npu1"], name="new", aliases=(), foreign_names=(), **changes)
        monkeypatch.setitem(DEVICES, device.name, device)
        return device.name

    return added


def columns_at_work(design):
    waits = (op for op in txn.decode(design.insts).operations if isinstance(op, txn.Wait))
    return {channel.tile.col for wait in waits for channel in wait.channels}


@pytest.mark.parametrize("generations", [(3,), (77,)], ids=["npu1's generation", "its own"])
def test_a_five_column_device_runs_a_matmul_and_a_pack(register, tmp_path, generations):
    device = register(columns=5, first_column=0, generations=generations)
    workloads = [
        {"shape": "128x160x64", "dtype": "bf16", "device": device, "tile": "32x32x32"},
        {"shape": "160x128", "dtype": "i32", "inner_tiles": "8x8", "device": device},
    ]
    rows = npubench.run({"workload": workloads}, backend="sim", results=tmp_path, jobs=1)
    assert list(rows.status) == ["ok", "ok"], list(rows.detail)
    assert list(rows.device) == [device, device]
    assert (rows.grid[0], rows["columns"][1]) == ("4x5", 5)
    for operation, words in zip((MATMUL, PACK), rows.control_words, strict=True):
        design = compile_design(operation, Options(device=device))
        assert len(design.insts) == 4 * words
        assert columns_at_work(design) == set(range(5))
        assert xclbin.decode(design.xclbin)[1:] == (5, (0,))
        assert txn.decode_header(design.insts).device.name == device


@pytest.mark.parametrize(
    ("changes", "grid"),
    [({"core_rows": 2}, (2, 4)), ({"columns": 3}, (3, 3)), ({"columns": 1}, (1, 1))],
)
def test_the_grid_keeps_to_the_array(register, changes, grid):
    device = register(**changes)
    design = compile_design(MATMUL, Options(device=device))
    assert design.options.grid == grid
    assert txn.decode_header(design.insts).device.name == device
    assert_right(MATMUL, design)
    with pytest.raises(IllegalError, match=f"new's {grid[0]}x{grid[1]} cores"):
        compile_design(MATMUL, Options(device=device, grid=(grid[0] + 1, 1)))


def test_buffers_keep_to_the_memories(register):
    sizes = {Kind.CORE: 8 << 10, Kind.MEM: 16 << 10}
    device = register(l1_bytes=sizes[Kind.CORE], l2_bytes=sizes[Kind.MEM])
    for operation in (MATMUL, replace(PACK, shape=(512, 256))):
        assert all(end > sizes[kind] for kind, end in ring_ends(operation, "npu1").items())
        assert all(end <= sizes[kind] for kind, end in ring_ends(operation, device).items())


def ring_ends(operation, device):
    """The highest byte that a BD's transfer reaches in each kind of memory."""
    design, ends = compile_design(operation, Options(device=device)), {}
    assert_right(operation, design)
    for command in cdo.decode(pdi.unwrap(xclbin.decode(design.xclbin).pdi)):
        tile, role, *_ = locate(command.address)
        if role is Role.BD:
            fields = bd.decode(tile.kind, command.data)
            end = 4 * fields.address % L2_BYTES + 4 * fields.length
            ends[tile.kind] = max(ends.get(tile.kind, 0), end)
    return ends


def test_shim_bds_take_the_longest_burst(register):
    design = compile_design(PACK, Options(device=register(burst_bytes=(64, 128))))
    writes = (op for op in txn.decode(design.insts).operations if isinstance(op, BlockWrite))
    assert {bd.decode(Kind.SHIM, write.data).burst for write in writes} == {1}


@pytest.mark.parametrize(
    "changes", [{"core_rows": 5}, {"l1_bytes": 1 << 17}, {"l2_bytes": 1 << 20}]
)
def test_a_device_that_the_register_map_cannot_address_is_refused(register, changes):
    with pytest.raises(FieldError, match="register map"):
        register(**changes)
