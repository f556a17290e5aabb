"""Other compilers' binaries on our simulator. They belong to others, so a setting finds them.

NPUBENCH_PUBLIC_BINARIES names a folder that holds `public-binaries.json`, and for each of its pairs
a folder named by the pair's id with the two files.
"""

import json
import os
from pathlib import Path

import pytest

import npubench

FOLDER = Path(os.environ.get("NPUBENCH_PUBLIC_BINARIES", ""))
INDEX = FOLDER / "public-binaries.json"
if not (FOLDER.name and INDEX.is_file()):
    pytest.skip("NPUBENCH_PUBLIC_BINARIES names no folder of binaries", allow_module_level=True)

PAIRS = {pair["id"]: pair for pair in json.loads(INDEX.read_text())["pairs"] if pair["insts"]}
MATMULS = [name for name, pair in PAIRS.items() if pair["computes"]["kind"] == "matmul"]
COPY_ARGS = {
    "npu1-dma-only-loopback": "4,36864,input,8,output",
    "npu1-core-copy-i32": "input,4,output",
    "npu4-core-copy-i8": "input,output",
}
COLUMNS = {
    "write32": "writes",
    "blockwrite": "block_writes",
    "maskwrite": "mask_writes",
    "ddr_patch": "patches",
    "tct_wait": "waits",
}


def files(name):
    return {
        key: str(FOLDER / name / Path(PAIRS[name][key]["path"]).name) for key in ("xclbin", "insts")
    }


def workload(name):
    computes = PAIRS[name]["computes"]
    if name in COPY_ARGS:
        keys = {"op": "copy", "shape": computes["elements"], "dtype": computes["dtype"]}
        return {**files(name), **keys, "args": COPY_ARGS[name]}
    (m, k, n), (r, s, t) = computes["tile_mkn"], computes["block_rst"]
    return {
        **files(name),
        "op": "matmul",
        "shape": "{M}x{N}x{K}".format(**computes),
        "dtype": computes["dtype_in"],
        "out_dtype": computes["dtype_out"],
        "tile": f"{m}x{n}x{k}",
        "block": f"{r}x{t}x{s}",
        "args": ",".join(computes["buffer_args"]),
    }


def run(keys, results):
    return npubench.run({"workload": [keys]}, backend="sim", results=results).iloc[0]


@pytest.mark.parametrize("name", [*MATMULS, *COPY_ARGS])
def test_it_is_ok_and_counted_as_in_the_index(name, tmp_path):
    row, indexed = run(workload(name), tmp_path), PAIRS[name]["txn"]
    assert (row.status, row.checks, row.device) == ("ok", 2, PAIRS[name]["device"]), row.detail
    assert row.instructions == indexed["ops"]
    assert {kind: row[column] for kind, column in COLUMNS.items()} == indexed["by_kind"]


@pytest.mark.parametrize("name", MATMULS)
def test_a_wrong_block_is_a_mismatch(name, tmp_path):
    row = run({**workload(name), "block": "2x1x4"}, tmp_path)
    assert row.status == "mismatch"


def test_a_stalled_transfer_means_a_reload(tmp_path):
    assert "loaded again" in run(workload("npu1-dma-only-loopback"), tmp_path).detail


def test_cores_that_share_memory_are_not_simulated(tmp_path):
    keys = {"op": "copy", "shape": 4096, "dtype": "bf16", "args": "input,8192,8192,output"}
    row = run({**files("npu1-add-add-bf16-2core"), **keys}, tmp_path)
    assert (row.status, row.instructions) == ("skipped", 14)
    assert "shared with a neighbour" in row.detail
