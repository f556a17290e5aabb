"""The core program's source, compiled for the host, against numpy and the simulator's core."""

import subprocess
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from npubench.npu.device import DEVICES, L1_BYTES
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel, block_shape, peano_kernel
from npubench.npu.parameters import CoreOperand, CoreParameters
from npubench.simulator.load.arithmetic import multiply
from tests.core import host_core
from tests.core.tiles import l1_tiles, numpy_product, random_tiles

pytestmark = host_core.needs_compiler

TYPES = [(a, c) for a, c in product(DType, DType) if a.is_float == c.is_float]
TRANSPOSITIONS = {
    **dict.fromkeys((DType.I32, DType.F32), (True, True)),
    **dict.fromkeys((DType.I16, DType.BF16), (False, True)),
    DType.I8: (True, False),
}
PROGRAMS = [
    (device, *types, peano_kernel(device, types[0])) for device in DEVICES for types in TYPES
]
PROGRAMS = [
    # Without an intrinsic the devices share one program.
    *(program for program in PROGRAMS if program[0] == "npu4" or program[3] != Kernel.SCALAR),
    ("npu1", DType.I16, DType.I32, Kernel.SCALAR),
    ("npu1", DType.I8, DType.I8, Kernel.SCALAR),
    ("npu4", DType.BF16, DType.BF16, Kernel.SCALAR),
]


@pytest.fixture(scope="module", params=PROGRAMS, ids="-".join)
def built(request, tmp_path_factory):
    """Programs and their parameters. Each kind gets a plain tile and a transposed one."""
    device, dtype, out_dtype, kernel = request.param
    m0, n0, k0 = block = block_shape(device, dtype)
    plain = CoreParameters(
        *((3 * m0, 4 * n0, 2 * k0), block, dtype, out_dtype, kernel),
        trips=2,
        a=CoreOperand(1, 0, (0x0440, 0x9000, 0x2000)),
        b=CoreOperand(7, 15, (0x3040,)),
        c=CoreOperand(4, 5, (0xE040, 0x5000)),
    )
    # Each input type meets several transpositions, one with each output type.
    a_transposed, b_transposed = TRANSPOSITIONS[out_dtype]
    tile = block if out_dtype == DType.I16 else (2 * m0, 3 * n0, 3 * k0)
    turned = replace(plain, tile=tile, a_transposed=a_transposed, b_transposed=b_transposed)
    return [
        (host_core.build(tmp_path_factory.mktemp("core"), device, core), core)
        for core in (plain, turned)
    ]


def variants(built):
    for program, core in built:
        for changes in ({}, {"trips": 1}, {"trips": 3}, {"repeats": 0}, {"repeats": 3}):
            yield program, replace(core, **changes)


@pytest.mark.slow
def test_against_numpy(built):
    for program, core in variants(built):
        a, b = random_tiles(core, outputs=3)
        expected = [numpy_product(core, *tiles) for tiles in zip(a, b, strict=True)]
        assert host_core.run(program, core, l1_tiles(core, a, b)) == expected, core


@pytest.mark.slow
def test_against_the_simulator(built):
    for program, core in variants(built):
        if core.repeats > 1 and core.out_dtype == DType.BF16:
            continue  # the core rounds after each repeat, and the simulator after the last
        tiles = l1_tiles(core, *random_tiles(core, outputs=1))
        a, b = (np.frombuffer(b"".join(side), np.uint8) for side in zip(*tiles, strict=True))
        assert host_core.run(program, core, tiles) == [multiply(core, a, b).tobytes()], core


@pytest.mark.slow
def test_without_a_parameter_block_the_core_takes_no_lock(built):
    finished = subprocess.run(built[0][0], input=bytes(L1_BYTES), capture_output=True)
    assert (finished.returncode, finished.stdout) == (1, b"")
