"""The core programs that a design can name, and the arithmetic of each."""

from enum import StrEnum

from npubench.npu.device import DEVICES
from npubench.npu.dtypes import DType

BFP_GROUP = 8  # neighbours along K that share one exponent in block floating point
BFP_MANTISSA_BITS = 7  # beside the sign
AS_BFP16 = " (as bfp16)"


class Kernel(StrEnum):
    """npubench writes the native ones itself, and has Peano build the first three.

    The rest model other people's, on the simulator only.
    A parameter block stores the position in this list, so new members go at the end.
    """

    SCALAR = "scalar"
    VECTOR = "vector"
    VECTOR_BFP16 = "vector_bfp16"
    IRON_PEANO = "iron_peano"
    IRON_PEANO_BFP16 = "iron_peano_bfp16"
    IREE_PEANO = "iree_peano"
    IREE_PEANO_UKERNEL = "iree_peano_ukernel"
    IREE_CHESS_UKERNEL = "iree_chess_ukernel"
    TUNED_CHESS = "tuned_chess"
    TUNED_CHESS_BFP16 = "tuned_chess_bfp16"
    NATIVE = "native"
    NATIVE_BFP16 = "native_bfp16"

    @property
    def is_native(self) -> bool:
        return self in (Kernel.NATIVE, Kernel.NATIVE_BFP16)

    @property
    def is_block_float(self) -> bool:
        return self.endswith("_bfp16")


_BLOCK_FLOAT = {kernel.value for kernel in Kernel if kernel.is_block_float}
_SCALAR_BLOCK = (4, 4, 8)  # for a type that the device has no vector multiply for


def arithmetic_note(kernel: object) -> str:
    """Goes beside a latency whose products are coarser than the workload's type says."""
    return AS_BFP16 if kernel in _BLOCK_FLOAT else ""


def block_shape(device: str, dtype: DType) -> tuple[int, int, int]:
    """The m, n, k of the blocks in which a core wants its tiles."""
    return DEVICES[device].blocks.get(dtype, _SCALAR_BLOCK)


def default_kernel(device: str, dtype: DType) -> Kernel:
    if dtype is DType.F32:
        return Kernel.SCALAR
    return Kernel.NATIVE_BFP16 if peano_kernel(device, dtype).is_block_float else Kernel.NATIVE


def peano_kernel(device: str, dtype: DType) -> Kernel:
    """The fastest program that Peano builds from our source, for this device and input type."""
    if dtype not in DEVICES[device].blocks:
        return Kernel.SCALAR
    is_block_float = dtype is DType.BF16 and DEVICES[device].has_bfp16
    return Kernel.VECTOR_BFP16 if is_block_float else Kernel.VECTOR
