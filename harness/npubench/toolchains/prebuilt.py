"""Binaries from another compiler, as a toolchain that compiles nothing."""

from collections.abc import Mapping
from typing import Any

from npubench.matrix.binaries import arguments_of
from npubench.matrix.case import Case
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel
from npubench.simulator.binding import Binding, CopyBinding, MatmulBinding
from npubench.toolchains.interface import Artifact
from npubench.workloads.check import Arithmetic
from npubench.workloads.operations import Matmul
from npubench.workloads.storage import plain_buffers


class Prebuilt:
    label = "prebuilt"
    commit = None

    def inputs(self, case: Case) -> dict[str, str]:
        return {}

    def why_not_runnable(self, case: Case) -> None:
        return None

    def build(self, case: Case) -> Artifact:
        assert case.binaries
        operation = case.workload.operation
        keys: dict[str, Any] = dict(case.keys)
        tile = keys.get("tile")
        binding: Binding = CopyBinding()
        arithmetic = Arithmetic()
        if isinstance(operation, Matmul):
            kernel = keys.setdefault("kernel", _likely_kernel(operation, keys.get("block")))
            binding = matmul_binding(operation, keys)
            arithmetic = Arithmetic(kernel.is_block_float, tile and tile[2], tile and tile[:2])
        return Artifact(
            xclbin=case.binaries.xclbin,
            insts=case.binaries.insts,
            buffers=plain_buffers(operation),
            arguments=arguments_of(keys.get("args"), operation.op),
            arithmetic=arithmetic,
            binding=binding,
            keys=keys,
            padded_shape=operation.shape,
        )


def matmul_binding(matmul: Matmul, keys: Mapping[str, Any]) -> MatmulBinding:
    """Another compiler's cores, as the resolved keys describe them."""
    return MatmulBinding(
        k=matmul.k,
        dtype=matmul.dtype,
        out_dtype=matmul.out_dtype,
        kernel=keys["kernel"],
        tile=keys.get("tile"),
        block=keys.get("block"),
        blocks_by_column=keys["block_order"] == "col",
        a_transposed=matmul.a_transposed,
        b_transposed=matmul.b_transposed,
    )


def _likely_kernel(matmul: Matmul, block: tuple[int, ...] | None) -> Kernel:
    """Sets the modelled core rate. Most public binaries hold mlir-aie's stock kernel."""
    is_scalar = block == (1, 1, 1) or matmul.dtype in (DType.F32, DType.I32)
    return Kernel.SCALAR if is_scalar else Kernel.IRON_PEANO
