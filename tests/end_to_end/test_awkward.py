"""Shapes and keys at the edges of the hardware's fields and memories."""

import pytest

from npubench.npu.dtypes import DType
from npubench.workloads.operations import Matmul, Pack
from tests.end_to_end.oracle import right_design

BF16, F32, I8, I16, I32 = DType
SMALL = {"grid": (2, 2), "tile": (8, 8, 8)}


def bf16(m, n, k, **more):
    return Matmul(m, n, k, BF16, F32, **more)


def transposition(*shape):
    return Pack("pack", shape, I32, outer_dims_perm=tuple(reversed(range(len(shape)))))


CASES = {
    "one element": (bf16(1, 1, 1), {}),
    "smaller than the grid": (bf16(3, 5, 1), {"device": "npu4", "grid": (4, 8)}),
    "one core": (bf16(100, 70, 90), {"grid": (1, 1)}),
    "a prime K above 1023 trips": (bf16(8, 16, 8 * 1031), {**SMALL, "l2_k": 8}),
    "more than 256 repeats": (bf16(8, 8 * 300, 8), {"grid": (1, 1), "tile": (8, 8, 8)}),
    "a batch above 64": (bf16(32, 32, 16, batch=67), SMALL),
    "rows over 2^20 words apart": (
        Matmul(4, 4, 2**20 + 1024, I32, I32),
        {"tile": (4, 4, 512), "l2_k": 1024},
    ),
    "rounds along M alone": (bf16(100, 40, 24), {**SMALL, "l2_m": 48}),
    "rounds along N alone": (bf16(40, 100, 24), {**SMALL, "l2_n": 48}),
    "rounds both ways": (bf16(70, 70, 24), {**SMALL, "l2_m": 32, "l2_n": 48}),
    "blocked rounds": (
        bf16(70, 70, 24),
        {**SMALL, "l2_m": 32, "l2_n": 48, "distribution": "blocked"},
    ),
    "the most rounds": (bf16(8, 200, 8), {"grid": (1, 1), "tile": (8, 8, 8), "l2_n": 192}),
    "deep outputs shrink an open tile": (bf16(256, 256, 64), {"depth_c": 4}),
    "deeper ones shrink an open grid": (bf16(256, 256, 64), {"depth_c": 14}),
    "the deepest inputs": (bf16(64, 64, 512), {"depth_ab": 7}),
    "a long fill shrinks an open tile": (bf16(256, 256, 64), {"l2_k": 4096}),
    "a core's buffer in several BDs": (
        bf16(4, 1028, 8),
        {"tile": (4, 1028, 8), "unpack_transpose": "target"},
    ),
    "xor with an open tile": (bf16(128, 128, 128), {"l2_layout": "xor"}),
    "xor with operands by column": (
        Matmul(64, 64, 64, I8, I32, a_transposed=True, b_transposed=True),
        {"l2_layout": "xor"},
    ),
    "chains": (bf16(96, 96, 96), {**SMALL, "subsumption": False, "chain_bds": True}),
    "chains with every wait": (
        bf16(96, 96, 96),
        {**SMALL, "subsumption": False, "chain_bds": True, "fold_waits": False},
    ),
    "a copy of one word": (Pack("copy", (2, 2), I8), {}),
    "a copy of a prime length": (Pack("copy", (1000003,), I32), {}),
    "the deepest copy": (Pack("copy", (1 << 18,), I32), {"depth_ab": 24, "columns": 1}),
    "a transposition of primes": (transposition(1031, 1033), {}),
    "a stride above 2^20 words": (transposition(2, 2**20 + 8), {"pack_transpose": "source"}),
    "eight axes": (
        Pack("unpack", (8, 8, 12, 8), I16, (2, 4, 3, 2), (1, 0, 2, 3), (2, 0, 3, 1)),
        {},
    ),
    "larger than L2": (Pack("pack", (1024, 1024), I32, (32, 16), (0, 1)), {"columns": 1}),
}
SLOW = {"rows over 2^20 words apart"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow if name in SLOW else ()) for name in CASES]
)
def test_is_right(name):
    operation, keys = CASES[name]
    right_design(operation, **keys)
