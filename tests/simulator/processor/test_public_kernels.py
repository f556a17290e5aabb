"""Other compilers' matmul kernels, on one core. They belong to others, so a setting finds them.

NPUBENCH_PUBLIC_BINARIES names the folder that `tests/toolchains/test_public_binaries.py` describes.
Its `kernels/` holds one more file, from `ggml/src/ggml-xdna/build/` of Soket1/llama.cpp-xdna.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

from npubench.npu import cdo, pdi, xclbin
from npubench.npu.device import DEVICES, Tile
from npubench.npu.isa import instruction_set
from npubench.simulator.load.register_file import RegisterFile
from npubench.simulator.processor.core import Kind
from tests.simulator.processor.rig import Rig

FOLDER = Path(os.environ.get("NPUBENCH_PUBLIC_BINARIES", ""))
if not (FOLDER / "public-binaries.json").is_file():
    pytest.skip("NPUBENCH_PUBLIC_BINARIES names no folder of binaries", allow_module_level=True)

# The files, the device, the types, the tile, its blocks, and the bundles of one call.
KERNELS = {
    "i16": (
        "npu1-gemm-i16-512-16core/*",
        "npu1",
        np.int16,
        np.int32,
        (64, 64, 32),
        (4, 4, 4),
        3038,
    ),
    "i8": ("*-128x2048x1024-32core/*", "npu4", np.int8, np.int32, (32, 64, 128), (8, 8, 8), 1227),
    "bf16": ("npu4-gemm-bf16-256*/*", "npu4", bfloat16, np.float32, (64, 64, 64), (4, 8, 8), 10259),
    "bfp16": ("kernels/*_K2048_N512_*", "npu4", bfloat16, bfloat16, (64, 64, 64), (8, 8, 8), 1700),
}


def blocked(matrix, rows, columns):
    return matrix.reshape(-1, rows, matrix.shape[1] // columns, columns).swapaxes(1, 2).copy()


@pytest.mark.parametrize("name", KERNELS)
def test_a_public_kernel_gives_numpys_product_in_its_known_cycles(name):
    pattern, device, dtype, out_dtype, (m, k, n), (r, s, t), cycles = KERNELS[name]
    design = xclbin.decode(next(FOLDER.glob(f"{pattern}.xclbin")).read_bytes())
    loaded = RegisterFile(DEVICES[device], design.columns, cdo.decode(pdi.unwrap(design.pdi)))
    rig = Rig(instruction_set(DEVICES[device]), loaded.program(Tile(0, 2)))
    rig.memory[:] = 1  # two of the programs read their trip counts from memory
    core = rig.core
    core.watch_calls = True
    random = np.random.default_rng(0)
    most = 1 if dtype is bfloat16 else np.iinfo(dtype).max // 8
    a, b, c = (random.integers(-most, most + 1, shape) for shape in ((m, k), (k, n), (m, n)))

    while not core.multiplies:
        event = core.run(100_000)
        assert event.kind in (Kind.ACQUIRE, Kind.CALL, Kind.RETURN)
        if event.kind is Kind.CALL:
            at_call = core.copy(rig.memory, rig.written)
    core = at_call
    rig.put(core.register("p0"), blocked(a, r, s).astype(dtype))
    rig.put(core.register("p1"), blocked(b, s, t).astype(dtype))
    rig.put(output := core.register("p2"), blocked(c, r, t).astype(out_dtype))
    start = core.bundles

    assert core.run(100_000).kind is Kind.RETURN
    assert core.bundles - start == cycles
    expected = blocked(c + a @ b, r, t).astype(out_dtype).ravel()
    np.testing.assert_array_equal(rig.get(output, out_dtype, m * n), expected)
