"""npubench's own compiler as a toolchain."""

import subprocess
import time
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from npubench.cases.case import Case
from npubench.cases.keys import COMPILER_KEYS
from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.toolchains.interface import Artifact
from npubench.workloads.check import Arithmetic
from npubench.workloads.operations import Operation


class Builtin:
    label = "builtin"

    @cached_property
    def commit(self) -> str:
        """The checkout's commit, or the release if npubench is installed without one."""
        repository = Path(__file__).parents[3] / ".git"
        command = ["git", f"--git-dir={repository}", "rev-parse", "HEAD"]
        try:
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout[:12]
        except (OSError, subprocess.CalledProcessError):
            return f"v{version('npubench')}"

    def build(self, case: Case) -> Artifact:
        operation = case.workload.operation
        asked: dict[str, Any] = {k: v for k, v in case.keys.items() if k in COMPILER_KEYS}
        start = time.perf_counter()
        design = compile_design(operation, Options(**asked))
        compile_s = time.perf_counter() - start
        resolved = {
            name: value
            for name, key in COMPILER_KEYS.items()
            if operation.op in key.ops and (value := getattr(design.options, name)) is not None
        }
        return Artifact(
            xclbin=design.xclbin,
            insts=design.insts,
            buffers=design.buffers,
            arithmetic=_arithmetic(operation, design.options),
            runnable=design.runnable,
            keys={**case.keys, **resolved},
            padded_shape=design.padded_shape,
            block=design.block,
            rewrites=design.rewrites,
            compile_s=compile_s,
        )


def _arithmetic(operation: Operation, options: Options) -> Arithmetic | None:
    if operation.op != "matmul":
        return Arithmetic()
    if options.kernel_repeats != 1:
        return None
    assert options.tile and options.kernel
    m, n, k = options.tile
    return Arithmetic(block_float=options.kernel.is_block_float, k_tile=k, output_tile=(m, n))
