"""The engine's other two ways to run: as plain Python, and compiled with bounds checks."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.npu.dtypes import DType
from npubench.simulator.engine import loop, state
from npubench.simulator.machine import Machine
from npubench.workloads.operations import Matmul, Pack

DESIGNS = [
    (Matmul(32, 32, 64, DType.I8, DType.I32), Options(grid=(2, 2), tile=(16, 16, 16))),
    (Pack("pack", (32, 32), DType.I32, inner_tiles=(8, 4), inner_dims_pos=(0, 1)), Options()),
]


def results():
    """The output's digest and the latency of each design, in two launches."""
    random, found = np.random.default_rng(0), []
    for operation, options in DESIGNS:
        design = compile_design(operation, options)
        machine = Machine(design.xclbin, design.insts)
        for _ in range(2):
            buffers = [random.integers(256, size=b.nbytes, dtype=np.uint8) for b in design.buffers]
            buffers[-1][:] = 0
            latency_us = machine.launch(buffers).latency_us
            assert buffers[-1].any()
            found.append([hashlib.sha256(buffers[-1]).hexdigest(), latency_us])
    return found


@pytest.mark.slow
def test_interpreted_it_gives_the_same_output_and_latency():
    child = subprocess.run(
        [sys.executable, "-W", "error", "-m", "tests.simulator.test_engine"],
        env={**os.environ, "NUMBA_DISABLE_JIT": "1"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert child.returncode == 0, child.stderr
    assert json.loads(child.stdout) == results()


@pytest.mark.skipif("NUMBA_BOUNDSCHECK" not in os.environ, reason="for `make test-bounds`")
@pytest.mark.parametrize(
    ("step", "word"), [(0, state.MEMORY_WORDS), (2, 0)], ids=["in a record", "in an array"]
)
def test_with_bounds_checks_an_index_past_the_end_is_caught(step, word):
    states, steps = np.zeros(1, state.STATE), np.zeros(2, state.STEP)
    states["event_count"], states["events"]["agent"] = 1, state.CONTROL
    states["dram"]["next_end"], states["step"] = np.inf, step
    steps["kind"], steps["target"] = (state.Step.STORE, state.Step.END), word
    nothing = np.zeros(0, np.uint32)
    work = state.Work(
        steps, np.zeros(0, state.DESCRIPTOR), nothing, nothing, np.zeros(0, state.SPAN)
    )
    with pytest.raises(IndexError):
        loop.run(states, *work)


if __name__ == "__main__":
    assert loop.run.load().__wrapped__ is loop.run.function
    print(json.dumps(results()))
