"""npubench's own compiler as a toolchain."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

from npubench.compiler.cores.program import native_program
from npubench.compiler.options import Options
from npubench.errors import UnavailableError
from npubench.matrix.case import Case
from npubench.matrix.keys import COMPILER_KEYS
from npubench.npu.core import CoreProgram
from npubench.npu.device import DEVICES
from npubench.npu.kernels import Kernel, default_kernel
from npubench.npu.parameters import CoreParameters
from npubench.toolchains.defaults.choice import compile_with_defaults
from npubench.toolchains.fingerprints import revision_of
from npubench.toolchains.interface import Artifact, CompileError, UnsupportedError, arithmetic_of
from npubench.toolchains.peano import HOW_TO_INSTALL, Peano, core_program, find_peano, one_block
from npubench.workloads.operations import Operation


class Builtin:
    label = "builtin"

    def __init__(self) -> None:
        self._obstacles: dict[object, str | None] = {}

    @cached_property
    def commit(self) -> str:
        return revision_of(Path(__file__).parents[3])

    def require_for_npu(self, case: Case) -> None:
        """Raises UnavailableError if the case needs Peano, and there is none."""
        if _peano_kernel(case):
            _ = self._peano

    def inputs(self, case: Case) -> dict[str, str]:
        return {"Peano": self._peano_digest} if _peano_kernel(case) else {}

    def why_not_runnable(self, case: Case) -> str | None:
        """Peano is tried on a tile of one block, since the case's own is not chosen yet."""
        operation, device = case.workload.operation, str(case.keys["device"])
        if not (kernel := _peano_kernel(case)):
            return None
        wanted = device, operation.dtype, operation.out_dtype, kernel
        if wanted not in self._obstacles:
            try:
                core_program(self._peano, device, one_block(*wanted))
                self._obstacles[wanted] = None
            except UnavailableError as error:
                self._obstacles[wanted] = str(error)
        return self._obstacles[wanted]

    def build(self, case: Case) -> Artifact:
        if reason := case.workload.operation.why_unsupported:
            raise UnsupportedError(reason)
        operation = cast(Operation, case.workload.operation)
        options = _options(case)
        not_runnable = self.why_not_runnable(case)
        code = None if not_runnable else partial(self._program, options.device)
        with _collector_paused():
            start = time.perf_counter()
            design = compile_with_defaults(operation, options, code)
            compile_s = time.perf_counter() - start
        resolved = {
            name: value
            for name, key in COMPILER_KEYS.items()
            if operation.op in key.ops and (value := getattr(design.options, name)) is not None
        }
        if design.block:
            resolved |= {"block": design.block, "block_order": "col"}
        arithmetic = arithmetic_of(design.options.kernel, design.options.tile)
        return Artifact(
            xclbin=design.xclbin,
            insts=design.insts,
            buffers=design.buffers,
            arguments=tuple(range(len(design.buffers))),
            arithmetic=arithmetic if options.kernel_repeats == 1 else None,
            not_runnable=not_runnable,
            keys={**case.keys, **resolved},
            padded_shape=design.padded_shape,
            rewrites=design.rewrites,
            compile_s=compile_s,
            stages=design.stages,
            note=design.note,
        )

    def _program(self, device: str, core: CoreParameters) -> CoreProgram:
        if core.kernel.is_native:
            return native_program(DEVICES[device], core)
        try:
            return core_program(self._peano, device, core)
        except UnavailableError as error:
            raise CompileError(str(error)) from None

    @cached_property
    def _peano_digest(self) -> str:
        with suppress(UnavailableError):  # without it, such a kernel is still simulated
            return self._peano.digest + self._peano.version
        return ""

    @cached_property
    def _peano(self) -> Peano:
        peano = find_peano()
        if peano is None:
            raise UnavailableError(f"this kernel needs Peano: {HOW_TO_INSTALL}")
        return peano


def _peano_kernel(case: Case) -> Kernel | None:
    """The case's kernel, unless it has none or we write its code ourselves."""
    operation, options = case.workload.operation, _options(case)
    if not operation.uses_cores or operation.why_unsupported:
        return None
    kernel = options.kernel or default_kernel(options.device, operation.dtype)
    return None if kernel.is_native else kernel


def _options(case: Case) -> Options:
    asked: dict[str, Any] = {k: v for k, v in case.keys.items() if k in COMPILER_KEYS}
    return Options(**asked)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """One collection over pandas' objects takes longer than a whole compile."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
