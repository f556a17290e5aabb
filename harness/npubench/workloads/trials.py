"""The launches that check a workload: inputs, and the output that they should give."""

import platform
from importlib.metadata import version
from itertools import cycle, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npubench.cache import cached
from npubench.errors import InputError
from npubench.workloads.interface import Operands, Trial
from npubench.workloads.workload import FunctionArgument, Workload

__all__ = ["TRIALS_A_SEED", "Trial", "make_trials", "repeat_bytes", "trial_bytes"]

_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)
TRIALS_A_SEED = 2
_SEED_STEP = 2**40  # far from the seeds that people choose
# References are computed before the first launch. Beyond this size, the inputs come round again.
_MOST_REPEAT_BYTES = 2**29


def make_trials(workload: Workload, seed: int, repeats: int = 0) -> list[Trial]:
    """Two trials and `repeats` more, in launch order. They depend on nothing but the arguments."""
    seeds = (seed + _SEED_STEP * (i + 1) for i in range(_repeat_seeds(workload, repeats)))
    fresh = [trial for other in seeds for trial in _trials_of_seed(workload, other)]
    return [*_trials_of_seed(workload, seed), *islice(cycle(fresh), repeats)]


def trial_bytes(workload: Workload) -> int:
    """The memory that the first two trials take."""
    return TRIALS_A_SEED * workload.operation.trial_bytes


def repeat_bytes(workload: Workload, repeats: int) -> int:
    """The memory that the trials after the first two take."""
    return _repeat_seeds(workload, repeats) * trial_bytes(workload)


def _repeat_seeds(workload: Workload, repeats: int) -> int:
    affordable = max(
        1, _MOST_REPEAT_BYTES // (TRIALS_A_SEED * sum(workload.operation.tensor_bytes))
    )
    return min(-(-repeats // TRIALS_A_SEED), affordable)


def _trials_of_seed(workload: Workload, seed: int) -> list[Trial]:
    if not workload.operation.output_tensors:
        return [Trial(workload.operation, (), np.empty(0), exact=True)] * TRIALS_A_SEED
    rng = np.random.default_rng(seed % 2**64)
    trials = []
    for first in (True, False):
        inputs, exact = workload.operation.draw_inputs(rng, first=first)
        expected, *others = _expected_outputs(workload.reference or workload, inputs)
        for array in (*inputs, expected, *others):
            array.setflags(write=False)
        trials.append(Trial(workload.operation, inputs, expected, exact, tuple(others)))
    return trials


def _expected_outputs(workload: Workload, inputs: Operands) -> list[NDArray[Any]]:
    """From the workload's MLIR, compiled by IREE for the CPU. Threads may call this at once."""
    from iree import runtime  # a run that the cache answers needs none

    arguments = [_value_of(argument, inputs) for argument in workload.arguments]
    # A context serves one thread at a time, so each call has its own.
    context = runtime.SystemContext(config=runtime.Config("local-sync"))
    module = runtime.VmModule.copy_buffer(context.instance, _compiled(workload))
    context.add_vm_module(module)
    returned = context.modules[module.name][workload.function_name](*arguments)
    results = returned if isinstance(returned, tuple) else (returned,)
    on_host = (r.to_host() if isinstance(r, runtime.DeviceArray) else r for r in results)
    return [
        _kept(np.asarray(result).astype(dtype.numpy, copy=False).reshape(shape), inputs)
        for result, (shape, dtype) in zip(on_host, workload.operation.output_tensors, strict=True)
    ]


def _kept(result: NDArray[Any], inputs: Operands) -> NDArray[Any]:
    """It must outlive IREE's context. One that equals an input, bit for bit, takes no memory."""
    bits = f"u{result.itemsize}"
    for each in inputs:
        is_alike = (each.shape, each.dtype) == (result.shape, result.dtype)
        if is_alike and np.array_equal(each.view(bits), result.view(bits)):
            return each
    return result.copy()


def _value_of(argument: FunctionArgument, inputs: Operands) -> object:
    if argument.input_index is None:
        return np.zeros(argument.shape, argument.dtype.numpy)
    value = inputs[argument.input_index]
    return value.item() if argument.is_scalar else value.reshape(argument.shape)


def _compiled(workload: Workload) -> bytes:
    # The code is for this processor, and a cache directory may be shared between machines.
    processor = str(np.show_config(mode="dicts").get("SIMD Extensions"))
    flags = (*_FLAGS, *workload.operation.reference_flags)
    key = (workload.mlir, *flags, version("iree-base-compiler"), platform.node(), processor)
    return cached("reference", key, lambda: _compile(workload, flags))


def _compile(workload: Workload, flags: tuple[str, ...]) -> bytes:
    from iree.compiler import CompilerToolError, compile_str

    try:
        return bytes(compile_str(workload.mlir, extra_args=flags))
    except CompilerToolError as error:
        lines = str(error).splitlines()
        cause = next((line for line in lines if "error:" in line), lines[0])
        raise InputError(
            f"{workload.origin}: IREE cannot compile it for the CPU: {cause}"
        ) from error
