import platform
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import numpy as np
import pytest

import npubench
from npubench.backends.xrt import rounds
from npubench.backends.xrt.session import Session
from npubench.errors import UnavailableError
from npubench.npu import bd, txn
from npubench.npu.channels import Channel, Direction, push
from npubench.npu.device import Tile
from tests.xrt.faulty_npu import FIRMWARE_VERSION

COPY = {"op": "copy", "shape": 4096}
MATMUL = {"shape": "50x70x90", "dtype": ["bf16", "i8"]}
WITH_PEANO = {"shape": "32x32x32", "kernel": "vector"}
VARIANTS = {
    "op": ["pack", "unpack"],
    "shape": "128x256",
    "inner_tiles": "32x16",
    "pack_transpose": ["source", "target"],
    "unpack_transpose": ["source", "target"],
    "stride_transfer": [False, True],
    "subsumption": [False, True],
}
SIX_DESIGNS = {**COPY, "shape": 2**18, "columns": [1, 2, 4], "depth_ab": [1, 2]}


def turns(npu):
    return [design for design, _ in groupby(npu.firmware.log)]


@pytest.mark.parametrize("device", ["npu1", "npu4"])
def test_every_variant_is_measured(virtual_npu, run, tmp_path, device):
    rows = run(virtual_npu(device), VARIANTS, MATMUL)
    assert rows.status.tolist() == ["ok"] * 18
    same = {
        "backend": "xrt",
        "latency_source": "measured",
        "device": device,
        "xrt_version": rows.xrt_version[0],
        "driver_version": f"Linux {platform.release()}",
        "firmware_version": FIRMWARE_VERSION,
        "power_mode": "performance",
        "checks": 4,
    }
    assert rows[list(same)].drop_duplicates().to_dict("records") == [same]
    assert rows.xrt_version[0].startswith("2.")
    assert rows.model_error.isna().all()
    assert rows.latency_us.tolist() == [np.median(samples) for samples in rows.samples_us]

    matrix = {"workload": [VARIANTS, MATMUL]}
    model = npubench.run(matrix, backend="sim", set={"device": device}, results=tmp_path / "sim")
    assert rows.predicted_us.tolist() == pytest.approx(model.latency_us.tolist())


def test_the_default_device_is_the_one_present_and_no_part_of_the_id(virtual_npu, run):
    npu = virtual_npu("npu4")
    here, elsewhere = run(npu, COPY, backend="sim"), run(virtual_npu("npu1"), COPY, backend="sim")
    assert (here.device[0], elsewhere.device[0]) == ("npu4", "npu1")
    assert here.case_id[0] == elsewhere.case_id[0]
    assert not npu.firmware.log


def test_auto_simulates_what_the_npu_cannot_run_and_says_why(virtual_npu, run, no_peano, caplog):
    npu = virtual_npu()
    rows = run(npu, {**COPY, "device": ["npu1", "npu4"]}, WITH_PEANO, backend="auto")
    assert rows.status.tolist() == ["ok"] * 3
    assert rows.backend.tolist() == ["xrt", "sim", "sim"]
    assert rows.latency_source.tolist() == ["measured", "model", "model"]
    assert rows.xrt_version.notna().tolist() == [True, False, False]
    for index, reason in ((1, "the binary is for npu4"), (2, "PEANO_INSTALL_DIR")):
        assert reason in rows.detail[index]
        assert reason in caplog.text
    assert turns(npu) == [1]


def test_a_binary_compiled_without_programs_stays_off_the_npu(
    virtual_npu, run, no_peano, cli, tmp_path
):
    cli("compile", "none", "--set=shape=32x32x32", "--set=kernel=vector", "--out=built")
    (folder,) = (tmp_path / "built").iterdir()
    files = {"xclbin": str(folder / "design.xclbin"), "insts": str(folder / "insts.bin")}
    row = run(virtual_npu(), {"shape": "32x32x32", **files}, backend="auto").iloc[0]
    assert (row.status, row.backend) == ("ok", "sim")
    assert "no program" in row.simulated_because


def test_xrt_never_simulates(virtual_npu, run, no_peano, results):
    npu = virtual_npu()
    with pytest.raises(UnavailableError, match="needs Peano"):
        run(npu, COPY, WITH_PEANO)
    assert not results.exists()
    rows = run(npu, COPY, MATMUL, set={"device": "npu4"})
    assert set(zip(rows.status, rows.backend, strict=True)) == {("skipped", "xrt")}
    assert not npu.firmware.log


def test_a_case_that_the_driver_would_end_is_skipped(virtual_npu, run):
    npu = virtual_npu()
    row = run(npu, {"shape": "256x256x256", "grid": "1x1", "kernel_repeats": 50_000}).iloc[0]
    assert (row.status, row.predicted_us > 1.5e6) == ("skipped", True)
    assert not npu.firmware.log


def test_a_prebuilt_binary_gets_its_buffers_in_its_own_order(virtual_npu, run, cli, tmp_path):
    cli("compile", "none", "--set=op=copy", "--set=shape=4096", "--out=built")
    (folder,) = (tmp_path / "built").iterdir()
    xclbin = folder / "design.xclbin"
    xclbin.write_bytes(xclbin.read_bytes().replace(b"MLIR_AIE", b"MyKernel"))
    files = {"xclbin": str(xclbin), "insts": str(folder / "insts.bin")}
    rows = run(virtual_npu(), {**COPY, **files, "args": ["in,out,64", "out,in", "in,out,4,4,4,4"]})
    assert rows.status.tolist() == ["ok", "mismatch", "error"]
    assert "takes 5 buffers" in rows.detail[2]


def test_a_binary_that_leaves_a_task_unfinished_is_loaded_for_each_launch(
    virtual_npu, run, cli, tmp_path, monkeypatch
):
    cli("compile", "none", "--set=op=copy", "--set=shape=4096", "--out=built")
    (folder,) = (tmp_path / "built").iterdir()
    header, operations = txn.decode((folder / "insts.bin").read_bytes())
    unrouted = Channel(Tile(0, 0), Direction.MM2S, 1)
    stalling = bd.write_bd(header.device, unrouted.tile, 15, bd.Bd(length=4, valid=1))
    extra = [stalling, txn.Patch(stalling.address + 4, 0, 0), push(unrouted, 15)]
    (folder / "insts.bin").write_bytes(txn.encode(header, [*extra, *operations]))
    loads, load = [], Session.load
    monkeypatch.setattr(Session, "load", lambda *arguments: loads.append(load(*arguments)))
    npu = virtual_npu()
    files = {"xclbin": str(folder / "design.xclbin"), "insts": str(folder / "insts.bin")}
    row = run(npu, {**COPY, **files}).iloc[0]
    assert (row.status, row.backend) == ("ok", "xrt")
    assert "loaded again before each launch" in row.detail
    assert len(loads) == len(npu.firmware.log) > len(row.samples_us)


@pytest.mark.parametrize(("device", "together"), [("npu1", 3), ("npu4", 6)])
def test_variants_take_turns_within_the_context_limit(virtual_npu, run, device, together):
    npu = virtual_npu(device)
    assert run(npu, SIX_DESIGNS).binary_hash.nunique() == 6
    assert turns(npu)[: 3 * together] == [*range(1, together + 1)] * 3
    assert npu.most_contexts == together


def test_contexts_that_other_programs_hold_cost_no_row(virtual_npu, run):
    npu = virtual_npu()
    npu.driver.most_contexts = 1
    assert run(npu, {**COPY, "columns": [1, 2, 4]}).status.tolist() == ["ok"] * 3
    npu.driver.most_contexts = 0
    row = run(npu, COPY).iloc[0]
    assert (row.status, "close other programs" in row.detail) == ("error", True)


@pytest.mark.parametrize(("cold_after_s", "warm_ups"), [(1000, 1), (0, 12)])
def test_only_a_cold_npu_is_warmed_up(virtual_npu, run, monkeypatch, cold_after_s, warm_ups):
    monkeypatch.setattr(rounds, "_COLD_AFTER_S", cold_after_s)
    real, asked = Session.launch, []
    monkeypatch.setattr(Session, "launch", lambda *a: asked.append(a[3:]) or real(*a))
    rows = run(virtual_npu(), {**COPY, "columns": [1, 2]}, warm_up=0.011)
    assert asked.count((0.011,)) == warm_ups
    assert rows.samples_us.map(len).tolist() == [6, 6]


def test_two_sweeps_never_share_the_npu(virtual_npu, run):
    npu = virtual_npu()
    with ThreadPoolExecutor(2) as pool:
        sweeps = pool.map(lambda n: run(npu, {**COPY, "columns": n}, warm_up=0.7), (1, 2))
        assert [rows.status[0] for rows in sweeps] == ["ok", "ok"]
    assert turns(npu) == [1, 2]
