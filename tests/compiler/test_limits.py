"""A request that the device cannot express is refused, with the limit named."""

import pytest

from npubench.compiler.errors import IllegalError
from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.npu.core import CoreProgram
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel
from npubench.workloads.operations import Matmul, Pack

MATMUL = Matmul(512, 512, 512, DType.BF16, DType.F32)
COPY = Pack("copy", (4096,), DType.I32)
FIXED = {"grid": (4, 4), "tile": (32, 32, 32)}


@pytest.mark.parametrize(
    ("operation", "keys", "limit"),
    [
        (MATMUL, {"grid": (4, 8)}, "larger than npu1's 4x4 cores"),
        (MATMUL, {"tile": (30, 32, 32)}, "whole 4x4x8 blocks"),
        (MATMUL, {"tile": (128, 128, 32)}, r"L1 \(beside the stack\) memory holds 64512"),
        (MATMUL, {"l2_k": 1 << 40}, "L2 memory holds 524288"),
        (MATMUL, {"depth_ab": 10**9}, "memory holds"),
        (MATMUL, {**FIXED, "depth_ab": 8}, "has 16 BDs"),
        (MATMUL, {**FIXED, "depth_c": 6}, "has 48 BDs"),
        (MATMUL, {**FIXED, "l2_m": 200}, "not a multiple of grid times tile"),
        (MATMUL, {**FIXED, "l2_k": 48}, "not a multiple of the tile's K"),
        (MATMUL, {**FIXED, "l2_m": 256, "l2_n": 256, "l2_k": 32}, "keeps all of K"),
        (MATMUL, {"l2_m": 1 << 40}, "rounds a core"),
        (MATMUL, {**FIXED, "l2_layout": "xor"}, "more than a memory-tile channel's 24 BDs"),
        (MATMUL, {"kernel": Kernel.VECTOR_BFP16}, "needs bf16 inputs on npu4"),
        (MATMUL, {"kernel_repeats": 1 << 32}, "32-bit count"),
        (Matmul(2**28, 1, 1, DType.I32, DType.I32), {}, "an address patch reaches 4 GiB"),
        (Matmul(*[2**14] * 3, DType.I8, DType.I32), {**FIXED, "subsumption": False}, "64 MiB"),
        (COPY, {"columns": 5}, "npu1 has 4"),
        (COPY, {"depth_ab": 25}, "has 48 BDs"),
        (Pack("copy", (3,), DType.I16), {}, "whole 32-bit words"),
        (Pack("pack", (8, 8), DType.BF16, (), (), (1, 0)), {}, "cannot transpose 2-byte elements"),
        (Pack("pack", (8, 24), DType.I32, (12,), (1,), (1, 0)), {"l2_layout": "xor"}, "48 bytes"),
    ],
)
def test_is_refused(operation, keys, limit):
    with pytest.raises(IllegalError, match=limit):
        compile_design(operation, Options(**keys))


def test_open_keys_give_way_to_the_cores_stack():
    def hungry(core):
        return CoreProgram(code=(0,), stack_bytes=30 << 10)

    assert (
        compile_design(MATMUL, Options(), hungry).options
        != compile_design(MATMUL, Options()).options
    )
    with pytest.raises(IllegalError, match="30720 bytes of stack"):
        compile_design(MATMUL, Options(tile=(64, 64, 32), depth_ab=2, depth_c=2), hungry)


def test_buffers_leave_their_banks_to_make_room_for_a_stack():
    options = Options(grid=(1, 1), tile=(24, 32, 256), depth_ab=2, depth_c=1)
    matmul = Matmul(48, 64, 512, DType.BF16, DType.F32)
    assert compile_design(matmul, options, lambda _: CoreProgram((0,), stack_bytes=4992)).xclbin
    with pytest.raises(IllegalError, match="leave 4992 of L1"):
        compile_design(matmul, options, lambda _: CoreProgram((0,), stack_bytes=4993))
