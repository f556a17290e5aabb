"""Each strategy changes the binary as it promises, and keeps the result."""

from contextlib import suppress
from itertools import combinations, product
from math import prod
from random import Random

import numpy as np
import pytest

from npubench.compiler.errors import IllegalError
from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.npu.counts import count
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel
from npubench.simulator.machine import Machine
from npubench.workloads.operations import Matmul, Pack
from tests.compiler.helpers import programs, streams
from tests.end_to_end.draws import draw_matmul, draw_pack, listed_keys
from tests.end_to_end.oracle import assert_right, right_design

SIDES = ("source", "target")
CORE_KEYS = {
    "pack_transpose": SIDES,
    "unpack_transpose": SIDES,
    "stride_transfer": (False, True),
    "subsumption": (False, True),
}
VARIANTS = [dict(zip(CORE_KEYS, values, strict=True)) for values in product(*CORE_KEYS.values())]
SHARED = Pack("pack", (16, 32, 16, 64), DType.I32, (8, 8, 8), (1, 2, 3))


def bf16(m, n, k):
    return Matmul(m, n, k, DType.BF16, DType.F32)


def words(operation, **keys):
    return count(compile_design(operation, Options(**keys)).insts).control_words


def binary(design):
    return design.xclbin, design.insts


def test_each_core_key_changes_the_bytes_of_the_smoke_matmul():
    built = [binary(compile_design(bf16(512, 512, 512), Options(**keys))) for keys in VARIANTS]
    changed = set()
    for (keys, bytes_), (other_keys, other_bytes) in combinations(
        zip(VARIANTS, built, strict=True), 2
    ):
        differing = [name for name in keys if keys[name] != other_keys[name]]
        if len(differing) == 1 and bytes_ != other_bytes:
            changed.update(differing)
    assert changed == set(CORE_KEYS)


def test_subsumption_shrinks_the_control_code_tenfold():
    matmul, keys = bf16(512, 512, 4096), {"tile": (32, 32, 32), "l2_k": 128}
    on, off = (compile_design(matmul, Options(**keys, subsumption=x)) for x in (True, False))
    assert 10 * count(on.insts).control_words <= count(off.insts).control_words
    assert on.rewrites["subsumption"] > off.rewrites["subsumption"] == 0


@pytest.mark.parametrize(
    ("shape", "published"),
    [((512, 512, 4096), 1096), ((512, 4096, 512), 736), ((4096, 512, 512), 4124)],
)
def test_the_default_control_code_is_no_larger_than_iree_amd_aies(shape, published):
    assert words(bf16(*shape), grid=(4, 4), tile=(32, 32, 32)) <= published


ROUNDS = {"grid": (2, 2), "tile": (16, 16, 16), "l2_m": 64}
MATTERS = {
    "pack_transpose": (SHARED, {}),
    "unpack_transpose": (Pack("unpack", SHARED.shape, DType.I32, (8, 8, 8), (1, 2, 3)), {}),
    "stride_transfer": (bf16(64, 64, 256), {"pack_transpose": "source"}),
    "chain_bds": (bf16(64, 64, 1024), {"subsumption": False}),
    "distribution": (bf16(64, 64, 16), ROUNDS),
    "l2_layout": (bf16(64, 64, 64), {"grid": (2, 2), "tile": (16, 16, 16), "l2_k": 16}),
}
VALUES = {
    **listed_keys("matmul"),
    "grid": [(1, 1), (2, 3), (4, 4)],
    "tile": [(8, 8, 8), (16, 8, 32)],
    "l2_m": [128, 256],
    "l2_n": [128, 256],
    "l2_k": [64, 128],
    "a_layout": ["row", "tiled"],
    "b_layout": ["row", "tiled"],
    "depth_ab": [1, 2, 3],
    "depth_c": [1, 2, 3],
    "kernel": [Kernel.SCALAR, Kernel.VECTOR],
    "kernel_repeats": [0, 1, 2],
}


@pytest.mark.parametrize("key", VALUES)
@pytest.mark.slow
def test_each_value_has_its_own_bytes_and_the_right_result(key):
    operation, keys = MATTERS.get(key, (bf16(128, 96, 1024), {"subsumption": False}))
    built = {binary(right_design(operation, **keys | {key: value})) for value in VALUES[key]}
    assert len(built) == len(VALUES[key])


@pytest.mark.parametrize("distribution", ["round_robin", "blocked"])
@pytest.mark.parametrize("shape", [(8, 8), (48, 64), (96, 64), (100, 70)])
def test_every_output_tile_has_one_owner(distribution, shape):
    keys = {"grid": (3, 2), "tile": (8, 8, 8), "l2_m": 48, "l2_n": 64}
    design = compile_design(bf16(*shape, 8), Options(**keys, distribution=distribution))
    rows, columns = design.padded_shape[:2]
    found, owners = streams(programs(design)[-1][1]), {}
    for column in range(2):
        by_core = found[f"C{column}.drain", "target"].reshape(-1, 3, 8 * 8)
        for turn, row in np.ndindex(by_core.shape[:2]):
            ((tile_row, tile_column),) = {
                (at // columns // 8, at % columns // 8) for at in by_core[turn, row].tolist()
            }
            assert (tile_row, tile_column) not in owners
            owners[tile_row, tile_column] = row, column
    rounds = (2, 4) if distribution == "blocked" else (1, 1)
    assert owners == {
        (i, j): (i // rounds[0] % 3, j // rounds[1] % 2)
        for i, j in np.ndindex(rows // 8, columns // 8)
    }


def test_rounds_read_dram_fewer_times():
    matmul, keys = bf16(128, 128, 64), {"grid": (2, 2), "tile": (16, 16, 16)}
    operands = 2 * (128 * 64 * 2)
    for block, passes in ((32, 4), (64, 2), (128, 1)):
        design = compile_design(matmul, Options(**keys, l2_m=block, l2_n=block))
        assert assert_right(matmul, design).bytes_read == passes * operands


def test_a_second_buffer_overlaps_transfers_with_arithmetic():
    matmul, keys = bf16(256, 256, 256), {"tile": (32, 32, 32)}
    single, double = (
        assert_right(matmul, compile_design(matmul, Options(**keys, depth_ab=n, depth_c=n)))
        for n in (1, 2)
    )
    assert double.latency_us < single.latency_us


@pytest.mark.parametrize("draws", [8, pytest.param(60, marks=pytest.mark.slow)])
def test_auto_never_needs_more_control_words_than_a_fixed_side(draws):
    compared = 0
    for seed in range(draws):
        operation, options = (draw_pack if seed % 4 else draw_matmul)(Random(seed))
        sizes = {}
        for pack, unpack in [("auto", "auto"), *product(SIDES, SIDES)]:
            keys = vars(options) | {"pack_transpose": pack, "unpack_transpose": unpack}
            with suppress(IllegalError):
                sizes[pack, unpack] = words(operation, **keys)
        if sizes:
            assert sizes["auto", "auto"] == min(sizes.values()), seed
            compared += 1
    assert compared > 0.6 * draws


def test_sharing_a_transposition_saves_control_code():
    fixed = min(words(SHARED, pack_transpose=side) for side in SIDES)
    assert 2 * words(SHARED, pack_transpose="auto") < fixed


@pytest.mark.slow
def test_a_pack_that_only_auto_can_express():
    """The same pack is checked with data at a size that a test can afford."""
    keys = DType.I32, (2, 2, 2, 2), (0, 1, 2, 3), (1, 0, 2, 3)
    pack = Pack("pack", (64, 64, 1024, 32), *keys)
    for side in SIDES:
        with pytest.raises(IllegalError, match="at most 64 MiB of instructions"):
            compile_design(pack, Options(pack_transpose=side))
    design = compile_design(pack, Options(pack_transpose="auto"))
    launch = Machine(design.xclbin, design.insts).time([4 * prod(pack.shape)] * 2)
    assert (launch.bytes_written, launch.warnings) == (4 * prod(pack.shape), ())
    right_design(Pack("pack", (8, 8, 64, 32), *keys), pack_transpose="auto")
