"""The expected output: the workload's MLIR, compiled by IREE and run on the CPU."""

import platform
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
from iree import runtime
from iree.compiler import CompilerToolError, compile_str
from numpy.typing import NDArray

from npubench.cache import cached
from npubench.errors import InputError
from npubench.workloads.operations import Dispatch
from npubench.workloads.workload import Workload, from_operation

_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)


def expected_output(workload: Workload, inputs: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """`inputs` are A and B, or a pack's source, as stored. Threads may call this at once."""
    if not workload.function.is_reference:
        assert not isinstance(workload.operation, Dispatch)
        workload = from_operation(workload.operation)
    arguments = [
        np.zeros(argument.shape, argument.dtype.numpy)
        if argument.input_index is None
        else inputs[argument.input_index]
        for argument in workload.function.arguments
    ]
    # A context serves one thread at a time, so each call has its own.
    context = runtime.SystemContext(config=runtime.Config("local-sync"))
    module = runtime.VmModule.copy_buffer(context.instance, _compiled(workload))
    context.add_vm_module(module)
    result = context.modules[module.name][workload.function.name](*arguments)
    return np.array(result.to_host())  # a copy, which outlives the context


def _compiled(workload: Workload) -> bytes:
    # The code is for this processor, and a cache directory may be shared between machines.
    processor = str(np.show_config(mode="dicts").get("SIMD Extensions"))
    key = (workload.mlir, *_FLAGS, version("iree-base-compiler"), platform.node(), processor)
    try:
        return cached("reference", key, lambda: compile_str(workload.mlir, extra_args=_FLAGS))
    except CompilerToolError as error:
        lines = str(error).splitlines()
        cause = next((line for line in lines if "error:" in line), lines[0])
        raise InputError(
            f"{workload.origin}: IREE cannot compile it for the CPU: {cause}"
        ) from error
