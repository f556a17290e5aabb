"""The kinds of native kernel, and buffers for them."""

from npubench.compiler.cores.kernel import MULTIPLIERS
from npubench.npu.device import DEVICES, L1_BYTES
from npubench.npu.isa import instruction_set
from npubench.npu.kernels import block_shape
from npubench.npu.parameters import CoreOperand, CoreParameters

KINDS = [
    (name, kernel, dtype)
    for name, device in DEVICES.items()
    for architecture, kernel, dtype in MULTIPLIERS
    if architecture == instruction_set(device).name
]


def placed(device, kernel, dtype, out_dtype, tile, depths=(1, 1, 1), **others):
    m, n, k = tile
    sizes = m * k * dtype.bytes, k * n * dtype.bytes, m * n * out_dtype.bytes
    operands, start = [], 1024
    for lock, size, depth in zip((0, 7, 14), sizes, depths, strict=True):
        size += -size % 64
        operands.append(
            CoreOperand(lock, lock + 1, tuple(range(start, start + depth * size, size)))
        )
        start += depth * size
    assert start <= L1_BYTES
    block = block_shape(device, dtype)
    others = {"trips": 1, **dict(zip("abc", operands, strict=True)), **others}
    return CoreParameters(tile, block, dtype, out_dtype, kernel, **others)
