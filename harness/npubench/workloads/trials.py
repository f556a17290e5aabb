"""The launches that check a workload: inputs, and the output that they should give."""

from dataclasses import dataclass, field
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


@dataclass(frozen=True, eq=False)
class Trial:
    """Arrays are unpadded, laid out as stored, and read-only because all variants share them."""

    operation: Computation
    inputs: Operands = field(repr=False)
    expected: NDArray[Any] = field(repr=False)
    exact: bool  # otherwise the output may differ by a bound


def make_trials(workload: Workload, seed: int) -> list[Trial]:
    """Two trials, to be launched in this order. They depend on nothing but the arguments."""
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
