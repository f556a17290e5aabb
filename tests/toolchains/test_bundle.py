"""The manifest, and the Python host with the simulator in the place of pyxrt.

tests/xrt runs both hosts on the real XRT.
"""

import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import npubench
from npubench.npu.dtypes import DType
from npubench.simulator.machine import Machine
from tests.simulator.handmade import through_l2
from tests.test_docs import ROOT, blocks

FILES = {"design.xclbin", "insts.bin", "case.json", "manifest.json", "host.py", "host.cpp"}
RAGGED = {"shape": "2x17x20x40", "tile": "8x16x16", "grid": "1x2"}
DESIGNS = {
    "tiled": {**RAGGED, "a_layout": "tiled", "b_layout": "tiled", "c_layout": "tiled"},
    "col": {**RAGGED, "a_layout": "col", "b_layout": "col", "dtype": "i8", "out_dtype": "i8"},
    "bfp16": {"shape": "8x8x4000", "out_dtype": "bf16", "device": "npu4", "grid": "1x1"},
    "i16": {"shape": "1x7x3", "dtype": "i16"},
    "pack": {"shape": "30x50", "inner_tiles": "8x16", "dtype": "bf16", "padding_value": "-inf"},
    "pack of zeros": {"shape": "6x4x10", "inner_tiles": "4x4", "inner_dims_pos": "2,0"},
    "unpack": {"op": "unpack", "shape": "9x7", "inner_tiles": "4x4", "dtype": "i8"},
    "permuted": {"op": "unpack", "shape": "2x4x8", "inner_tiles": "4", "outer_dims_perm": "2,0,1"},
    "copy": {"op": "copy", "shape": "64", "dtype": "f32"},
    "read": {"pattern": "[1,0] [8,24] [16,1]", "l2_pattern": "[2,3,8] [1,16,2]"},
    "write": {"pattern": "[8,24] [32,1]", "l2_pattern": "[2,3,8] [1,16,2]", "direction": "write"},
    "overlapping write": {"pattern": "[4,8] [4,1]", "direction": "write"},
}


@pytest.fixture
def host(monkeypatch):
    """Loads a folder's host.py. `spoil` may then change the buffers after each launch."""

    def load(folder, spoil=lambda buffers: None):
        machine = Machine(*((folder / n).read_bytes() for n in ("design.xclbin", "insts.bin")))
        directions = SimpleNamespace(XCL_BO_SYNC_BO_TO_DEVICE=0, XCL_BO_SYNC_BO_FROM_DEVICE=1)
        monkeypatch.setitem(sys.modules, "pyxrt", SimpleNamespace(xclBOSyncDirection=directions))
        program, buffers = runpy.run_path(str(folder / "host.py")), {}

        def write(number, content):
            assert len(content) == program["BUFFER_BYTES"][number]
            buffers[number] = np.frombuffer(content, np.uint8).copy()

        def launch():
            machine.launch([buffers[number] for number in sorted(buffers)])
            spoil(buffers)

        npu = SimpleNamespace(write=write, launch=launch, read=lambda n: buffers[n].tobytes())
        return lambda: program["check"](npu)

    return load


@pytest.mark.parametrize("name", DESIGNS)
def test_the_host_passes_a_right_output_and_fails_one_wrong_bit(name, host, tmp_path):
    def flip_a_bit(buffers):
        buffers[max(buffers)][output_bytes - 1] ^= 0x40

    design = npubench.compile(**DESIGNS[name])
    design.save(tmp_path)
    output_bytes = DType(design.manifest["arguments"][-1]["dtype"]).bytes
    host(tmp_path)()
    with pytest.raises(RuntimeError, match=r"^(row 0 of C|element 0 of the output.*) is wrong"):
        host(tmp_path, flip_a_bit)()


@pytest.mark.parametrize(
    "other", [{"b_layout": "col"}, {"c_layout": "tiled"}, {"kernel_repeats": 0}]
)
def test_the_host_fails_the_binaries_of_another_design(other, host, tmp_path):
    keys = {"shape": "32x32x32", "tile": "16x16x16", "grid": "1x1"}
    npubench.compile(**keys).save(tmp_path / "right")
    npubench.compile(**keys, **other).save(tmp_path / "other")
    (tmp_path / "right/host.py").replace(tmp_path / "other/host.py")
    with pytest.raises(RuntimeError, match="of C is wrong"):
        host(tmp_path / "other")()


@pytest.mark.parametrize("name", ["tiled", "col", "i16"])
def test_the_manifest_and_the_documented_layouts_suffice_to_launch(name):
    (definition,), names = blocks(ROOT / "docs/bundle.md", "python"), {}
    exec(definition, names)
    design, rng = npubench.compile(**DESIGNS[name]), np.random.default_rng(0)
    arguments = design.manifest["arguments"]
    a, b = (rng.integers(-2, 3, argument["shape"]) for argument in arguments[:2])
    *inputs, expected = buffers = [
        names["to_buffer"](plain.astype(DType(argument["dtype"]).numpy), argument)
        for plain, argument in zip((a, b, a @ b), arguments, strict=True)
    ]
    assert [buffer.nbytes for buffer in buffers] == [argument["bytes"] for argument in arguments]
    output = np.ones_like(expected)
    design.launch(*inputs, output)
    assert np.array_equal(output, expected)


def test_the_manifest_names_the_kernel_its_arguments_and_the_arithmetic(tmp_path):
    keys = {"shape": "20x30x40", "tile": "8x16x32", "grid": "1x1", "device": "npu4"}
    design = npubench.compile(**keys, out_dtype="bf16", b_layout="tiled", l2_m=8, l2_n=16, l2_k=32)
    design.save(tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest == design.manifest
    assert f'name="{manifest["kernel_name"]}"'.encode() in (tmp_path / "design.xclbin").read_bytes()
    assert manifest["insts_words"] * 4 == (tmp_path / "insts.bin").stat().st_size
    assert manifest["arithmetic"] == {"products": "bfp16", "sums": "f32", "narrowed_every": 32}
    assert manifest["arguments"][1] == {
        **{"index": 4, "bytes": 64 * 32 * 2, "role": "input", "name": "b", "dtype": "bf16"},
        **{"shape": [40, 30], "padded_shape": [64, 32], "padding_value": 0},
        **{"layout": "tiled", "tile": [32, 16]},
    }
    page = (ROOT / "docs/bundle.md").read_text()
    fields = [*manifest, *manifest["arguments"][0], *manifest["arithmetic"]]
    assert [field for field in fields if f"`{field}`" not in page] == []


def test_compile_writes_what_save_does_and_says_what_is_not_runnable(cli, monkeypatch):
    monkeypatch.setattr("npubench.toolchains.builtin.find_peano", lambda: None)
    done = cli("compile", "none", "--set", "shape=8x8x8", "--set", "dtype=i8,f32", "--out", "out")
    runnable, other, total = done.out.splitlines()
    assert "not runnable on an NPU: this kernel needs Peano" in other and "not" not in runnable
    assert (done.status, total) == (0, "out: 2 written, 1 of them not runnable")
    npubench.compile(shape="8x8x8", dtype="i8").save("saved")
    written, saved = Path("out", runnable.split()[0]), Path("saved")
    assert {path.name for path in saved.iterdir()} == FILES
    assert all((written / name).read_bytes() == (saved / name).read_bytes() for name in FILES)


def test_a_loaded_design_is_saved_with_a_host_that_claims_no_check(tmp_path):
    npubench.load(*through_l2().save(tmp_path)).save(tmp_path / "saved")
    manifest = json.loads((tmp_path / "saved/manifest.json").read_text())
    assert [(each["bytes"], each["role"]) for each in manifest["arguments"]] == [
        (256, "unknown")
    ] * 2
    for name in ("host.py", "host.cpp"):
        text = (tmp_path / "saved" / name).read_text()
        assert "NOT CHECKED" in text and "PASS" not in text


def test_saving_replaces_a_bundle_and_nothing_else(tmp_path):
    first, second = (npubench.compile(op="copy", shape=size) for size in (64, 128))
    (tmp_path / "host.py").write_text("mine")
    with pytest.raises(ValueError, match=r"host\.py would be overwritten"):
        first.save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    first.save(tmp_path / "bundle")
    second.save(tmp_path / "bundle")
    assert json.loads((tmp_path / "bundle/manifest.json").read_text()) == second.manifest
