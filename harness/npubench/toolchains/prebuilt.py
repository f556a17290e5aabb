"""Binaries that are built already, as a toolchain that compiles nothing."""

import logging
from collections import defaultdict
from dataclasses import replace
from operator import lt
from typing import Any

from npubench.matrix.binaries import arguments_of
from npubench.matrix.case import Case
from npubench.npu import dpu_sequence, txn
from npubench.npu.device import WORD
from npubench.npu.dtypes import DType
from npubench.npu.extents import extents
from npubench.npu.kernels import Kernel
from npubench.npu.parameters import CoreParameters
from npubench.simulator.binding import CopyBinding, MatmulBinding, uses_block_float
from npubench.toolchains.interface import Artifact, Toolchain, arithmetic_of
from npubench.workloads.operations import Computation, Matmul, Pack
from npubench.workloads.storage import Storage, plain_buffers

_log = logging.getLogger(__name__)


class Prebuilt(Toolchain):
    label = "prebuilt"
    commit = None

    def why_not_runnable(self, case: Case) -> str | None:
        return case.binaries.why_not_runnable if case.binaries else None

    def build(self, case: Case) -> Artifact:
        assert case.binaries
        operation = case.workload.operation
        keys: dict[str, Any] = dict(case.keys)
        is_checked = bool(operation.output_tensors)
        artifact = Artifact(
            xclbin=case.binaries.xclbin,
            insts=case.binaries.insts,
            buffers=tuple(map(_in_whole_words, plain_buffers(operation))),
            arguments=arguments_of(keys.get("args"), operation),
            arithmetic=arithmetic_of(keys.get("kernel"), None) if is_checked else None,
            keys=keys,
            padded_shape=operation.shape,
            not_runnable=self.why_not_runnable(case),
            note=dpu_sequence.NOTICE if case.binaries.is_translated else "",
        )
        if case.binaries.core and isinstance(operation, Matmul):
            return _as_compiled(artifact, operation, case.binaries.core)
        if isinstance(operation, Pack) and operation.padded_shape != operation.shape:
            artifact = _with_host_padding(artifact, operation)
        return with_cores_bound(artifact, operation)


def _in_whole_words(storage: Storage) -> Storage:
    """No DMA moves less than a word, so a short vector, such as one sum of bf16, is padded."""
    if len(storage.shape) > 1:
        return storage
    spare = -storage.nbytes % WORD // storage.dtype.bytes
    return replace(storage, padded_shape=(storage.shape[0] + spare,))


def with_cores_bound(artifact: Artifact, operation: Computation) -> Artifact:
    """Tells the simulator what the cores are meant to do, and the check how they compute."""
    if not operation.uses_cores:
        return replace(artifact, binding=CopyBinding())
    keys: dict[str, Any] = dict(artifact.keys)
    block_float = in_code = uses_block_float(artifact.xclbin, artifact.insts)
    if block_float is None:  # their code does not say
        block_float = bool(artifact.arithmetic and artifact.arithmetic.block_float)
        block_float |= arithmetic_of(keys.get("kernel"), None).block_float
    elif "kernel" in keys and keys["kernel"].is_block_float != block_float:
        verb = "uses" if block_float else "does not use"
        _log.warning("The code %s block floating point, unlike kernel %s", verb, keys.pop("kernel"))
    if not isinstance(operation, Matmul):  # only their machine code can say what they do
        if block_float:  # the kernel's name is what tells a reader of the row
            keys.setdefault("kernel", Kernel.IRON_PEANO_BFP16)
        arithmetic = artifact.arithmetic and replace(artifact.arithmetic, block_float=block_float)
        return replace(artifact, keys=keys, arithmetic=arithmetic)
    # Most public binaries hold mlir-aie's stock kernel.
    is_scalar = keys.get("block") == (1, 1, 1) or operation.dtype in (DType.F32, DType.I32)
    stock = Kernel.SCALAR if is_scalar else Kernel.IRON_PEANO
    binding = MatmulBinding(
        k=operation.k,
        dtype=operation.dtype,
        out_dtype=operation.out_dtype,
        kernel=keys.setdefault("kernel", Kernel.IRON_PEANO_BFP16 if in_code else stock),
        tile=keys.get("tile"),
        block=keys.get("block"),
        blocks_by_column=keys["block_order"] == "col",
        a_transposed=operation.a_transposed,
        b_transposed=operation.b_transposed,
    )
    arithmetic = replace(arithmetic_of(binding.kernel, binding.tile), block_float=block_float)
    return replace(artifact, keys=keys, binding=binding, arithmetic=arithmetic)


def _as_compiled(artifact: Artifact, matmul: Matmul, core: CoreParameters) -> Artifact:
    """A matmul of our own says its tile, kernel and padding itself."""
    keys: dict[str, Any] = {"tile": core.tile, "block": core.block, **artifact.keys}
    if keys.get("kernel", core.kernel) != core.kernel:
        _log.warning("%s holds the kernel %s, not %s", keys["xclbin"], core.kernel, keys["kernel"])
    keys |= {"kernel": core.kernel, "kernel_repeats": core.repeats}
    keys["block_order"] = "col" if core.blocks_by_column else "row"
    padded = _padded(artifact, matmul, core)
    layouts = keys["a_layout"], keys["b_layout"], keys.get("c_layout")
    buffers = matmul.storage(padded, core.tile, layouts)
    artifact = replace(artifact, keys=keys, buffers=buffers, padded_shape=padded.shape)
    artifact = with_cores_bound(artifact, matmul)
    return artifact if core.repeats == 1 else replace(artifact, arithmetic=None)


def _with_host_padding(artifact: Artifact, pack: Pack) -> Artifact:
    """A design that reaches the end of the last tile in both buffers leaves padding to the host."""
    buffers, reach = pack.padded_by_host(), _reach(artifact.insts)
    if any(reach[artifact.arguments.index(i)] != each.nbytes for i, each in enumerate(buffers)):
        return artifact
    return replace(artifact, buffers=buffers, padded_shape=pack.padded_shape)


def _padded(artifact: Artifact, matmul: Matmul, core: CoreParameters) -> Matmul:
    """The cores know K. M and N follow from how much of A and B the control stream reads."""
    reach = _reach(artifact.insts)
    sizes = [reach[artifact.arguments.index(operand)] for operand in range(3)]
    k = core.trips * core.tile[2]
    m, n = (size // ((matmul.batch or 1) * k * matmul.dtype.bytes) for size in sizes[:2])
    padded = replace(matmul, m=m, n=n, k=k)
    if padded.tensor_bytes != sizes or any(map(lt, padded.shape, matmul.shape)):
        # The binary is not for this workload, which the launch will show.
        m, n, k = (s + -s % unit for s, unit in zip(matmul.shape[-3:], core.tile, strict=True))
        padded = replace(matmul, m=m, n=n, k=k)
    padded.validate()
    return padded


def _reach(insts: bytes) -> dict[int, int]:
    """The bytes that each argument must have."""
    found = extents(txn.decode(insts).operations)
    return defaultdict(int, {argument: extent.nbytes for argument, extent in found.items()})
