"""Our own machine code on one simulated core, with this module as its locks and its DMA."""

import random
import struct
from itertools import cycle, product

import numpy as np
import pytest

from npubench.compiler.cores.program import native_program
from npubench.npu.device import DEVICES, L1_BYTES
from npubench.npu.dtypes import DType
from npubench.npu.isa import instruction_set
from npubench.npu.kernels import Kernel, block_shape
from npubench.simulator.processor.core import Core, Kind
from npubench.simulator.processor.program import Program
from npubench.simulator.profile import default_profile
from tests.core.placement import KINDS, placed
from tests.core.tiles import l1_tiles, numpy_product, random_tiles

OWN_LOCKS = 48
JUNK = 0x7B


def run(device, core, trips):
    """Gives each C tile, and the cycles of the last call. Buffers hold junk unless it owns them."""
    words = native_program(DEVICES[device], core).code
    program = Program(instruction_set(DEVICES[device]), struct.pack(f"<{len(words)}I", *words))
    memory = np.full(L1_BYTES, JUNK, np.uint8)
    processor = Core(
        program, memory.view(np.uint32), np.ones(L1_BYTES // 4, np.uint8), [-1, -1, -1, 0]
    )
    processor.watch_calls, calls = True, []
    a_buffers, b_buffers, c_buffers = (
        cycle([slice(start, start + size) for start in operand.addresses])
        for operand, size in zip(core.operands, core.operand_bytes, strict=True)
    )

    def run_until(kind, lock, value, writable=slice(0)):
        before = memory.copy()
        while (event := processor.run(10**6)).kind in (Kind.CALL, Kind.RETURN):
            calls.append(processor.bundles)
        assert event[:3] == (kind, OWN_LOCKS + lock, value)
        before[writable] = memory[writable]
        assert (before == memory).all(), "the core wrote outside its C buffer"

    results = []
    for first in range(0, len(trips), core.trips):
        c = next(c_buffers)
        run_until(Kind.ACQUIRE, core.c.acquire, -1)
        for a_tile, b_tile in trips[first : first + core.trips]:
            a, b = next(a_buffers), next(b_buffers)
            run_until(Kind.ACQUIRE, core.a.acquire, -1, c)
            memory[a] = np.frombuffer(a_tile, np.uint8)
            run_until(Kind.ACQUIRE, core.b.acquire, -1)
            memory[b] = np.frombuffer(b_tile, np.uint8)
            run_until(Kind.RELEASE, core.a.release, 1, c)
            memory[a] = JUNK
            run_until(Kind.RELEASE, core.b.release, 1)
            memory[b] = JUNK
        run_until(Kind.RELEASE, core.c.release, 1)
        results.append(memory[c].tobytes())
        memory[c] = JUNK
    return results, calls[-1] - calls[-2]


def cycles_if_right(device, core, outputs=1):
    # Block floating point holds these exactly, and how it rounds is no part of our code.
    a, b = random_tiles(core, outputs, largest_float=127)
    results, cycles = run(device, core, l1_tiles(core, a, b))
    assert results == [numpy_product(core, *tiles) for tiles in zip(a, b, strict=True)], core
    return cycles


@pytest.mark.slow
@pytest.mark.parametrize(("device", "kernel", "dtype"), KINDS)
def test_random_tiles_types_transpositions_and_depths(device, kernel, dtype):
    chance = random.Random(0)
    outputs = cycle(each for each in DType if each.is_float == dtype.is_float)
    for a_transposed, b_transposed in [*product([False, True], repeat=2)] * 2:
        blocks = chance.randint(1, 6), chance.randint(1, 5), chance.choice([1, 2, 3, 8, 11, 35])
        blocks = blocks if blocks[2] < 35 else (min(blocks[0], 2), min(blocks[1], 2), 35)
        core = placed(
            *(device, kernel, dtype, next(outputs)),
            tuple(np.multiply(blocks, block_shape(device, dtype)).tolist()),
            [chance.randint(1, 3) for _ in "ABC"],
            trips=chance.randint(1, 3),
            repeats=chance.choice([1, 1, 1, 0, 2]),
            a_transposed=a_transposed,
            b_transposed=b_transposed,
        )
        cycles_if_right(device, core, outputs=4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("device", "kernel", "dtype", "most_cycles"),
    [
        ("npu1", Kernel.NATIVE, DType.BF16, 64**3 / 128 / 0.8),
        ("npu1", Kernel.NATIVE, DType.I8, 64**3 / 256 / 0.8),
        ("npu1", Kernel.NATIVE, DType.I16, 64**3 / 64 / 0.8),
        ("npu4", Kernel.NATIVE, DType.I8, 64**3 / 512 / 0.8),
        ("npu4", Kernel.NATIVE, DType.I16, 64**3 / 32),  # twice what 16 lanes could give
        ("npu4", Kernel.NATIVE_BFP16, DType.BF16, 1700),  # mlir-aie's, as Peano builds it
    ],
)
def test_a_tile_of_64_cubed_is_near_the_peak(device, kernel, dtype, most_cycles):
    out_dtype = DType.F32 if dtype.is_float else DType.I32
    cycles = cycles_if_right(device, placed(device, kernel, dtype, out_dtype, (64, 64, 64)))
    assert cycles <= most_cycles


@pytest.mark.slow
@pytest.mark.parametrize(("device", "kernel", "dtype"), KINDS)
def test_the_rate_that_chooses_defaults_is_that_of_the_code(device, kernel, dtype):
    cycles = cycles_if_right(device, placed(device, kernel, dtype, dtype.accumulator, (64, 64, 64)))
    costs = default_profile(device).core
    assert costs.call_cycles + 64**3 / costs.rate(kernel, dtype) == pytest.approx(cycles, rel=0.08)
