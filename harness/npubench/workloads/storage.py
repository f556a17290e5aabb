"""How an operand lies in its host buffer: padded, and perhaps tile by tile."""

from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npubench.npu.dtypes import DType
from npubench.workloads.interface import BaseOperation, Shape
from npubench.workloads.places import Axis, Places, dense_strides


@dataclass(frozen=True)
class Storage:
    """With `tile`, the last two axes are stored as row-major tiles in row-major order."""

    dtype: DType
    shape: Shape
    padded_shape: Shape
    tile: tuple[int, int] | None = None
    padding_value: float = field(default=0.0, repr=False)  # launch hashes rest on the repr

    @property
    def nbytes(self) -> int:
        return prod(self.padded_shape) * self.dtype.bytes

    @property
    def places(self) -> Places:
        axes = list(map(Axis, self.shape, dense_strides(self.padded_shape)))
        if self.tile:
            (height, width), (rows, columns) = self.tile, self.shape[-2:]
            axes[-2] = Axis(rows, height * self.padded_shape[-1], height, width)
            axes[-1] = Axis(columns, height * width, width, 1)
        return Places(tuple(axes))

    def to_buffer(
        self, operand: NDArray[Any], zeros: NDArray[np.uint8] | None = None
    ) -> NDArray[np.uint8]:
        """Fills `zeros`, if it is given. Padding that is never touched takes no memory."""
        buffer = np.zeros(self.nbytes, np.uint8) if zeros is None else zeros
        stored = buffer.view(self.dtype.numpy)
        padded = np.zeros_like(stored) if self.tile else stored
        if any(np.array(self.padding_value).astype(stored.dtype).tobytes()):
            padded[:] = self.padding_value
        padded.reshape(self.padded_shape)[self._true_part] = operand
        if self.tile:
            (height, width), columns = self.tile, self.padded_shape[-1]
            in_rows = padded.reshape(-1, height, columns // width, width)
            stored.reshape(-1, columns // width, height, width)[:] = in_rows.swapaxes(1, 2)
        return buffer

    def from_buffer(self, buffer: NDArray[np.uint8]) -> NDArray[Any]:
        stored = buffer.view(self.dtype.numpy)
        if self.tile:
            height, width = self.tile
            stored = stored.reshape(-1, self.padded_shape[-1] // width, height, width)
            stored = stored.swapaxes(1, 2)
        return stored.reshape(self.padded_shape)[self._true_part]

    @property
    def _true_part(self) -> tuple[slice, ...]:
        return tuple(slice(size) for size in self.shape)


def plain_buffers(operation: BaseOperation) -> tuple[Storage, ...]:
    """The inputs and then the outputs, each just as MLIR has it."""
    return tuple(Storage(dtype, shape, shape) for shape, dtype in operation.tensors)
