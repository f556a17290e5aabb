"""The plain arrays of an operation, and the buffers in which a design wants them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npubench.errors import InputError
from npubench.npu.dtypes import DType
from npubench.toolchains.building import Built
from npubench.workloads.interface import Shape
from npubench.workloads.places import Places
from npubench.workloads.storage import Storage


@dataclass(frozen=True)
class Operand:
    name: str
    is_input: bool
    shape: Shape  # of the plain array
    is_transposed: bool
    storage: Storage

    @property
    def layout(self) -> str:
        return "tiled" if self.storage.tile else "col" if self.is_transposed else "row"

    @property
    def padded_shape(self) -> Shape:
        """With its axes in the order of `shape`."""
        padded = self.storage.padded_shape
        if padded == self.storage.shape:
            return self.shape
        return (*padded[:-2], *padded[:-3:-1]) if self.is_transposed else padded

    @property
    def places(self) -> Places:
        axes = self.storage.places.axes
        return Places((*axes[:-2], *axes[:-3:-1]) if self.is_transposed else axes)

    @property
    def form(self) -> str:
        return f"shape {self.shape}, type {self.storage.dtype.numpy}"

    def to_buffer(self, array: object) -> NDArray[np.uint8]:
        """Nothing is converted or broadcast, since either would change the result in silence."""
        expected, dtype = f"{self.name} must be a numpy array of {self.form}", self.storage.dtype
        if not isinstance(array, np.ndarray) or isinstance(array, np.ma.MaskedArray):
            raise InputError(f"{expected}, not a {type(array).__name__}")
        if (array.shape, array.dtype) != (self.shape, dtype.numpy):
            message = f"{expected}, not of shape {array.shape}, type {array.dtype}"
            if array.dtype != dtype.numpy:
                module = "ml_dtypes" if dtype is DType.BF16 else "np"
                message += f". To convert it: {self.name}.astype({module}.{dtype.numpy})"
            elif self.is_transposed and array.shape == self.storage.shape:
                message += f". The design transposes it itself, so give {self.name}.mT"
            raise InputError(message)
        plain = np.asarray(array)
        turned = plain.mT if self.is_transposed else plain
        return self.storage.to_buffer(turned.reshape(self.storage.shape))

    def from_buffer(self, buffer: NDArray[np.uint8]) -> NDArray[Any]:
        """No output is transposed."""
        return np.ascontiguousarray(self.storage.from_buffer(buffer)).reshape(self.shape)


def operands_of(built: Built) -> list[Operand]:
    """The inputs and then the outputs."""
    operation = built.case.workload.operation
    described = operation.argument_names, operation.plain_shapes, operation.transposed
    return [
        Operand(names[0].lower(), number < len(operation.input_shapes), shape, turned, storage)
        for number, (names, shape, turned, storage) in enumerate(
            zip(*described, built.artifact.buffers, strict=True)
        )
    ]


def why_no_result(built: Built) -> str | None:
    """Why nobody can say what a launch leaves in the buffers."""
    if not built.artifact.buffers:
        return "nothing says what it computes"
    if built.artifact.arithmetic is None:
        return "unless kernel_repeats is 1, the output is not the workload's result"
    return None
