"""Packs and unpacks whose tiles do not divide the tensor."""

from dataclasses import replace
from math import inf, prod
from random import Random

import numpy as np
import pytest

import npubench
from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.errors import InputError
from npubench.matrix.plan import plan
from npubench.npu.dtypes import DType
from npubench.workloads.operations import Pack
from npubench.workloads.trials import make_trials
from npubench.workloads.workload import from_operation
from tests.end_to_end.draws import draw_pack
from tests.end_to_end.legality import pack_is_legal
from tests.end_to_end.oracle import assert_right, numpy_pack, right_design, whole_tiles
from tests.end_to_end.test_random import design_if_legal

RAGGED = Pack("pack", (30, 20), DType.I32, (8, 8), (0, 1))


@pytest.mark.parametrize(
    "pack",
    [
        RAGGED,
        replace(RAGGED, op="unpack"),
        replace(RAGGED, dtype=DType.I8, outer_dims_perm=(1, 0)),
        replace(RAGGED, shape=(1, 197), inner_tiles=(32, 64)),
        replace(RAGGED, shape=(13, 15), inner_tiles=(8, 2), inner_dims_pos=(1, 0)),
    ],
    ids=lambda pack: pack.title,
)
def test_the_npu_does_the_edges_where_it_can(pack):
    design = compile_design(pack, Options())
    assert (design.note, design.padded_shape) == ("", pack.shape)
    assert assert_right(pack, design).bytes_read == prod(pack.shape) * pack.dtype.bytes


@pytest.mark.parametrize(
    ("pack", "keys", "reason"),
    [
        (replace(RAGGED, padding_value=-1), {}, "only with zeros"),
        (replace(RAGGED, dtype=DType.BF16, padding_value=-0.0), {}, "only with zeros"),
        (replace(RAGGED, dtype=DType.I8, shape=(30, 19)), {}, "32-bit words"),
        (replace(RAGGED, op="unpack", dtype=DType.BF16, shape=(30, 19)), {}, "32-bit words"),
        (replace(RAGGED, shape=(8, 129), inner_tiles=(8, 128)), {}, "cannot pad"),
        (RAGGED, {"columns": 2}, "a column each"),
        (RAGGED, {"l2_layout": "padded"}, "linear"),
    ],
)
def test_the_host_does_the_rest_and_says_why(pack, keys, reason):
    design = right_design(pack, **keys)
    assert design.padded_shape == whole_tiles(pack)
    assert design.note.startswith("the host") and reason in design.note


@pytest.mark.slow
def test_random_ragged_packs():
    on_the_npu = 0
    for seed in range(150):
        pack, options = draw_pack(random := Random(seed))
        shape, word = list(pack.shape), 4 // pack.dtype.bytes
        for d, tile in zip(pack.inner_dims_pos, pack.inner_tiles, strict=True):
            shape[d] = max(1, shape[d] - random.randrange(0, tile, word))
        pack = replace(pack, shape=tuple(shape))
        if seed % 3:
            options = replace(options, l2_layout="linear", columns=None)
        if whole_tiles(pack) != pack.shape and (
            design := design_if_legal(pack, options, pack_is_legal)
        ):
            assert_right(pack, design, jitter=seed)
            on_the_npu += not design.note
    assert on_the_npu > 15


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "value", "tiles"),
    [(DType.I8, -7, (8, 8)), (DType.BF16, -inf, (128, 128)), (DType.F32, 0.5, (128, 64))],
)
def test_the_reference_pads_and_takes_large_tiles(dtype, value, tiles):
    pack = Pack("pack", (250, 130), dtype, tiles, (0, 1), (1, 0), value)
    for trial in make_trials(from_operation(pack), seed=0):
        filled = np.full(whole_tiles(pack), value, dtype.numpy)
        filled[:250, :130] = trial.inputs[0]
        assert trial.expected.tobytes() == numpy_pack(filled, tiles, (0, 1), (1, 0)).tobytes()


@pytest.mark.slow
def test_rows_are_ok_and_say_who_padded(tmp_path):
    large = {"op": ["pack", "unpack"], "shape": "256x256", "inner_tiles": "128x64"}
    ragged = {"shape": "30x20", "inner_tiles": "8x8", "padding_value": [0, 7]}
    rows = npubench.run({"workload": [large, ragged]}, backend="sim", results=tmp_path)
    assert list(rows.status) == ["ok"] * 4
    assert list(rows.padded_shape[2:]) == ["30x20", "32x24"]
    assert ["the host pads" in detail for detail in rows.detail] == [False, False, False, True]


@pytest.mark.slow
@pytest.mark.parametrize("value", [0, 7])
def test_what_was_compiled_comes_back_ok(cli, tmp_path, value):
    keys = "--set=shape=30x20", "--set=inner_tiles=8x8", f"--set=padding_value={value}"
    cli("compile", "none", *keys, "--out=built")
    (folder,) = (tmp_path / "built").iterdir()
    files = f"--set=xclbin={folder}/design.xclbin", f"--set=insts={folder}/insts.bin"
    assert "1 ok." in cli("run", "none", *keys, *files).out


@pytest.mark.parametrize(
    ("dtype", "value", "cause"),
    [("i8", 128, "from -128 to 127"), ("i32", 0.5, "is no i32"), ("bf16", 1e39, "too large")],
)
def test_a_value_that_the_type_cannot_hold_is_refused(dtype, value, cause):
    keys = {"shape": "30x20", "inner_tiles": "8x8", "dtype": dtype, "padding_value": value}
    with pytest.raises(InputError, match=cause):
        plan({"workload": [keys]}, {})
