"""The launches that check a workload: inputs, and the output that they should give."""

from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npubench.workloads.inputs import (
    Operands,
    dispatch_inputs,
    exact_floats,
    ordinary_floats,
    random_bits,
)
from npubench.workloads.operations import Computation, Dispatch, Matmul
from npubench.workloads.reference import expected_output
from npubench.workloads.workload import Workload

_TRIALS_A_SEED = 2
_SEED_STEP = 2**40  # far from the seeds that people choose
# References are computed before the first launch. Beyond this size, the inputs come round again.
_MOST_REPEAT_BYTES = 2**29


@dataclass(frozen=True, eq=False)
class Trial:
    """Arrays are unpadded, laid out as stored, and read-only because all variants share them."""

    operation: Computation
    inputs: Operands = field(repr=False)
    expected: NDArray[Any] = field(repr=False)
    exact: bool  # otherwise the output may differ by a bound


def make_trials(workload: Workload, seed: int, repeats: int = 0) -> list[Trial]:
    """Two trials and `repeats` more, in launch order. They depend on nothing but the arguments."""
    seeds = (seed + _SEED_STEP * (i + 1) for i in range(_repeat_seeds(workload, repeats)))
    fresh = [trial for other in seeds for trial in _trials_of_seed(workload, other)]
    return [*_trials_of_seed(workload, seed), *islice(cycle(fresh), repeats)]


def repeat_bytes(workload: Workload, repeats: int) -> int:
    """The memory that the trials after the first two take."""
    return _repeat_seeds(workload, repeats) * _bytes_a_seed(workload)


def _repeat_seeds(workload: Workload, repeats: int) -> int:
    affordable = max(1, _MOST_REPEAT_BYTES // _bytes_a_seed(workload))
    return min(-(-repeats // _TRIALS_A_SEED), affordable)


def _bytes_a_seed(workload: Workload) -> int:
    return _TRIALS_A_SEED * sum(workload.operation.tensor_bytes)


def _trials_of_seed(workload: Workload, seed: int) -> list[Trial]:
    operation = workload.operation
    rng = np.random.default_rng(seed % 2**64)
    if isinstance(operation, Dispatch):
        inputs = (dispatch_inputs(operation, rng, small=small) for small in (True, False))
        return [_trial(workload, each, exact=operation.precision is None) for each in inputs]
    if isinstance(operation, Matmul) and operation.dtype.is_float:
        return [
            _trial(workload, exact_floats(operation, rng), exact=True),
            _trial(workload, ordinary_floats(operation, rng), exact=False),
        ]
    return [_trial(workload, random_bits(operation, rng), exact=True) for _ in range(2)]


def _trial(workload: Workload, inputs: Operands, *, exact: bool) -> Trial:
    expected = expected_output(workload, inputs)
    for array in (*inputs, expected):
        array.setflags(write=False)
    return Trial(workload.operation, inputs, expected, exact)
