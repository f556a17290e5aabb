"""A function that is no single known operation, such as a matmul with a bias."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from string import ascii_lowercase
from typing import Any

import numpy as np

from npubench.npu.dtypes import DType
from npubench.text import spell_shape
from npubench.workloads.interface import (
    BaseOperation,
    Floats,
    Operands,
    Shape,
    Trial,
    nonzero,
    uniform,
)

_TOLERANCE = {DType.F32: 2.0**-12, DType.BF16: 2.0**-5}
_BLOCK_FLOAT_TOLERANCE = 2.0**-3


@dataclass(frozen=True)
class Dispatch(BaseOperation):
    """It comes only from a file, and is known by its signature. Our compiler does not take it."""

    input_shapes: tuple[Shape, ...]
    input_dtypes: tuple[DType, ...]
    output_shape: Shape
    out_dtype: DType
    precision: DType | None  # the narrowest float that it computes in
    digest: str  # of its text
    why_unsupported: str
    other_outputs: tuple[tuple[Shape, DType], ...] = ()

    op = "dispatch"
    uses_cores = True

    @property
    def shape(self) -> Shape:
        return self.output_shape

    @property
    def dtype(self) -> DType:
        return self.input_dtypes[0] if self.input_dtypes else self.out_dtype

    @property
    def keys(self) -> dict[str, Any]:
        return super().keys | {"out_dtype": self.out_dtype}

    @property
    def identity(self) -> Mapping[str, str]:
        return self.keys | {"shape": spell_shape(self.shape), "text": self.digest}

    @property
    def title(self) -> str:
        return f"{super().title} to {self.out_dtype}, text {self.digest}"

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(f"input{index}" for index in range(len(self.input_shapes)))

    @property
    def argument_names(self) -> Sequence[Sequence[str]]:
        """An operand also answers to the letter of its place, as those of a matmul do."""
        names = [
            *_numbered(("input", "in"), len(self.input_shapes)),
            *_numbered(("output", "out"), len(self.output_tensors)),
        ]
        return [(*known, *ascii_lowercase[place : place + 1]) for place, known in enumerate(names)]

    @property
    def output_tensors(self) -> list[tuple[Shape, DType]]:
        return [(self.output_shape, self.out_dtype), *self.other_outputs]

    @property
    def by_output(self) -> Sequence[BaseOperation]:
        return [
            replace(self, output_shape=shape, out_dtype=dtype, other_outputs=())
            for shape, dtype in self.output_tensors
        ]

    @property
    def input_tensors(self) -> list[tuple[Shape, DType]]:
        return list(zip(self.input_shapes, self.input_dtypes, strict=True))

    def draw_inputs(self, rng: np.random.Generator, *, first: bool) -> tuple[Operands, bool]:
        """The first are small, to saturate no clamp. No integer is 0, which may be a divisor."""
        inputs = tuple(
            uniform(rng, shape, dtype)
            if dtype.is_float and not first
            else nonzero(rng, 2 if first else 127, shape).astype(dtype.numpy)
            for shape, dtype in self.input_tensors
        )
        return inputs, self.precision is None

    def tolerance(self, trial: Trial, *, block_float: bool, k_tile: int | None) -> Floats:
        """A rule of thumb and no bound, since nothing is known of the function's sums."""
        assert self.precision
        tolerance = _TOLERANCE[self.precision]
        if block_float and not all(np.array_equal(x, np.round(x)) for x in trial.inputs):
            tolerance = _BLOCK_FLOAT_TOLERANCE
        size = np.nan_to_num(np.abs(trial.expected.astype(np.float64)), posinf=0)
        # Terms can cancel, so the error of a small element follows the size of the others.
        bound = tolerance * (size + np.sqrt(np.mean(size**2)))
        return np.asarray(bound if self.out_dtype.is_float else np.ceil(bound), np.float32)

    def compares_numbers(self, trial: Trial) -> bool:
        return self.out_dtype.is_float and not trial.exact

    def mismatch_tile(self, core_tile: tuple[int, int] | None) -> Shape:
        return (32, 32)[-len(self.shape) :]


def _numbered(words: tuple[str, ...], count: int) -> list[tuple[str, ...]]:
    """The only one of its kind needs no number."""
    bare = words if count == 1 else ()
    return [(*bare, *(f"{word}{number}" for word in words)) for number in range(count)]
