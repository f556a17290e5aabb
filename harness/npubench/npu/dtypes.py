"""The element types that cores compute on."""

from enum import StrEnum
from typing import Any

import ml_dtypes
import numpy as np


class DType(StrEnum):
    """An element type, spelled as in MLIR."""

    BF16 = "bf16"
    F32 = "f32"
    I8 = "i8"
    I16 = "i16"
    I32 = "i32"

    @property
    def numpy(self) -> np.dtype[Any]:
        return _NUMPY[self]

    @property
    def bytes(self) -> int:
        return self.numpy.itemsize

    @property
    def is_float(self) -> bool:
        return self in (DType.BF16, DType.F32)

    @property
    def accumulator(self) -> "DType":
        """The type in which products of this type are summed."""
        return DType.F32 if self.is_float else DType.I32


_NUMPY: dict[DType, np.dtype[Any]] = {
    DType.BF16: np.dtype(ml_dtypes.bfloat16),
    DType.F32: np.dtype(np.float32),
    DType.I8: np.dtype(np.int8),
    DType.I16: np.dtype(np.int16),
    DType.I32: np.dtype(np.int32),
}
