"""Whatever npubench compiles comes back `ok` as a prebuilt design."""

import json
import random
import shlex
from pathlib import Path

import pytest

import npubench
from npubench.compiler.errors import IllegalError
from npubench.matrix.plan import plan
from npubench.npu.device import DEVICES
from npubench.toolchains.builtin import Builtin
from npubench.toolchains.prebuilt import Prebuilt

# What a user has to say again. The tile, the kernel and the padding are in the binaries.
DESCRIBING = ("op", "shape", "dtype", "out_dtype", "inner_tiles", "outer_dims_perm")
DESCRIBING += ("a_layout", "b_layout", "c_layout")
BFP16 = {"device": "npu4", "shape": "70x50x90", "dtype": "bf16"}
TILED = {"a_layout": "tiled", "b_layout": "tiled", "c_layout": "tiled"}
TYPES = [("bf16", "f32"), ("bf16", "bf16"), ("f32", "f32"), ("i8", "i32"), ("i16", "i16")]
QUICK = [BFP16, BFP16 | {"b_layout": "tiled"}, BFP16 | TILED, BFP16 | {"device": "npu1"}]
ON_EACH_DEVICE = [
    *({"shape": "64x64x128", "dtype": dtype, "out_dtype": out} for dtype, out in TYPES),
    {"shape": "3x33x65x17", "dtype": "i8", **TILED},
    {"shape": "100x60x200", "a_layout": "col", "b_layout": "col", "kernel": "scalar"},
    {"op": "pack", "shape": "64x96", "inner_tiles": "8x16", "dtype": "bf16"},
    {"op": "unpack", "shape": "64x96", "inner_tiles": "16x8", "outer_dims_perm": "1,0"},
    {"op": "copy", "shape": "4096", "dtype": "i8"},
]
SLOW = [
    pytest.param({"device": device, **keys}, marks=pytest.mark.slow)
    for device in DEVICES
    for keys in ON_EACH_DEVICE
]


def described(keys, folder):
    files = {"xclbin": str(folder / "design.xclbin"), "insts": str(folder / "insts.bin")}
    return {key: keys[key] for key in DESCRIBING if key in keys} | files


@pytest.fixture
def compiled(cli):
    def compile_to_folder(keys):
        settings = (f"--set={key}={value}" for key, value in keys.items())
        assert cli("compile", "none", "--out", "out", *settings).status == 0
        (folder,) = Path("out").iterdir()
        return folder

    return compile_to_folder


def run(keys):
    (row,) = npubench.run({"workload": [keys]}, backend="sim").itertuples()
    return row


@pytest.mark.parametrize("keys", [*QUICK, *SLOW], ids=lambda keys: " ".join(keys.values()))
def test_it_is_ok_and_as_fast_as_when_compiled_in_the_run(compiled, keys):
    ours, back = run(keys), run(described(keys, compiled(keys)))
    assert (back.status, back.checks) == ("ok", 2)
    assert (back.latency_us, back.padded_shape) == (ours.latency_us, ours.padded_shape)


def test_every_key_of_case_json_may_be_given_back_and_the_command_repeats_it(compiled, cli):
    folder = compiled(BFP16 | TILED)
    written = json.loads((folder / "case.json").read_text())
    keys = {key: written[key] for key in ("tile", "block", "block_order", "kernel", "grid")}
    row = run(keys | described(written, folder))
    assert (row.status, row.kernel) == ("ok", "native_bfp16")
    assert cli(*shlex.split(row.command)[1:]).status == 0


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["native", "native_bfp16"])
def test_a_binary_that_nothing_describes_is_named_by_its_arithmetic(compiled, cli, kernel):
    folder = compiled(BFP16 | {"shape": "16x16x16", "tile": "16x16x16", "kernel": kernel})
    files = [f"--set={key}={value}" for key, value in described({}, folder).items()]
    for _ in "12":
        table = cli("run", "none", *files, "--set=args=512,512,1024")
    cli("compare", "previous", "latest", "--junit=j.xml")
    cli("report", "--out=r.html")
    shown = table.out, Path("j.xml").read_text(), Path("r.html").read_text()
    assert ["(as bfp16)" in text for text in shown] == [kernel == "native_bfp16"] * 3


def test_repeated_arithmetic_is_timed_and_says_that_it_is_not_checked(compiled):
    row = run(described(BFP16, compiled(BFP16 | {"kernel_repeats": 3})))
    assert (row.status, row.checks, row.kernel_repeats) == ("ok", 0, 3)


@pytest.mark.parametrize(
    "wrong", [{"b_layout": "row"}, {"c_layout": "row"}, {"shape": "700x50x90"}, {"dtype": "f32"}]
)
@pytest.mark.slow
def test_a_wrong_description_does_not_pass(compiled, wrong):
    keys = BFP16 | TILED | {"tile": "16x16x16"}
    assert run(described(keys, compiled(keys)) | wrong).status in ("mismatch", "error")


def test_the_row_names_the_kernel_that_the_binary_holds(compiled, caplog):
    row = run(described(BFP16, compiled(BFP16)) | {"kernel": "scalar"})
    assert (row.status, row.kernel) == ("ok", "native_bfp16")
    assert "not scalar" in caplog.text


@pytest.mark.parametrize("draws", [10, pytest.param(150, marks=pytest.mark.slow)])
def test_buffers_and_arithmetic_are_recovered_under_any_strategy(tmp_path, draws):
    rng, builtin, legal = random.Random(0), Builtin(), 0
    for _ in range(draws):
        sizes = [rng.randint(1, 3)] * rng.randint(0, 1) + [rng.randint(1, 600) for _ in "mnk"]
        keys = dict(zip(("dtype", "out_dtype"), rng.choice(TYPES), strict=True))
        keys |= {"shape": "x".join(map(str, sizes)), "device": rng.choice(list(DEVICES))}
        keys |= {key: rng.choice(["row", "col", "tiled"]) for key in ("a_layout", "b_layout")}
        keys |= {"c_layout": rng.choice(["row", "tiled"]), "kernel_repeats": rng.choice([0, 1, 1])}
        for switch in ("subsumption", "stride_transfer", "chain_bds", "fold_waits"):
            keys[switch] = rng.random() < 0.5
        try:
            ours = builtin.build(only_case(keys))
        except IllegalError:
            continue
        legal += 1
        (tmp_path / "design.xclbin").write_bytes(ours.xclbin)
        (tmp_path / "insts.bin").write_bytes(ours.insts)
        back = Prebuilt().build(only_case(described(keys, tmp_path)))
        assert (back.buffers, back.arithmetic) == (ours.buffers, ours.arithmetic), keys
    assert legal > draws / 2


def only_case(keys):
    return plan({"workload": [keys]}, {})[0].cases[0]
