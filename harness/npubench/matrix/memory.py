"""The memory that a checked case takes, from the sizes of its tensors and of its host buffers."""

from math import prod
from typing import NamedTuple

from npubench.workloads.trials import repeat_bytes, trial_bytes
from npubench.workloads.workload import Workload

# For each element of a float's inputs and output: f32 magnitudes, bounds and errors.
_BOUND_BYTES_IN, _BOUND_BYTES_OUT = 8, 16


class Footprint(NamedTuple):
    """In bytes."""

    trials: int  # held until the workload's last variant is done
    working: int  # while a reference is computed, or while one variant is launched and checked

    @property
    def total(self) -> int:
        return self.trials + self.working


def footprint(workload: Workload, buffer_bytes: int, repeats: int) -> Footprint:
    """`buffer_bytes` is the size of all host buffers, with their padding."""
    operation = workload.operation
    inputs, outputs = (
        [(prod(shape), dtype) for shape, dtype in tensors]
        for tensors in (operation.input_tensors, operation.output_tensors)
    )
    output_bytes = sum(count * dtype.bytes for count, dtype in outputs)
    checking = output_bytes  # the poison, or a copy of it
    if operation.uses_cores:
        checking += sum(_BOUND_BYTES_IN * count for count, dtype in inputs if dtype.is_float)
        checking += sum(_BOUND_BYTES_OUT * count for count, dtype in outputs if dtype.is_float)
    trials = trial_bytes(workload) + repeat_bytes(workload, repeats)
    return Footprint(trials, max(buffer_bytes, sum(operation.tensor_bytes)) + checking)
