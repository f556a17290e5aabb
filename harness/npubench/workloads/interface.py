"""What every operation says about itself. The defaults suit one that only moves data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from math import prod
from string import Template
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from npubench.errors import InputError
from npubench.npu.dtypes import DType
from npubench.text import spell_shape
from npubench.workloads.places import Places

Shape = tuple[int, ...]
Axes = Annotated[Shape, "axes"]  # as the type of a key: positions from 0, and not sizes
Operands = tuple[NDArray[Any], ...]
Floats = NDArray[np.float32]

MAX_ELEMENTS = 2**28  # in one tensor that is filled with data
MAX_TIMED_ELEMENTS = 2**30


@dataclass(frozen=True, eq=False)
class Trial:
    """One checked launch. Arrays are unpadded, and read-only because all variants share them."""

    operation: "BaseOperation"
    inputs: Operands = field(repr=False)
    expected: NDArray[Any] = field(repr=False)
    exact: bool  # otherwise the output may differ by the operation's tolerance
    others: Operands = field(default=(), repr=False)  # expected too, if there are more outputs

    @property
    def by_output(self) -> list["Trial"]:
        """A trial of one output for each that the operation has."""
        outputs = zip(self.operation.by_output, (self.expected, *self.others), strict=False)
        return [Trial(operation, self.inputs, each, self.exact) for operation, each in outputs]


class BaseOperation:
    """A subclass is a frozen dataclass. One that a matrix can name is in `OPERATIONS`."""

    uses_cores: ClassVar[bool] = False
    needs_shape: ClassVar[bool] = True  # otherwise its other keys imply one
    why_unsupported: str | None = None  # if it is no operation that our compiler knows

    if TYPE_CHECKING:  # each subclass has these, as fields or as properties

        @property
        def op(self) -> str: ...
        @property
        def shape(self) -> Shape: ...
        @property
        def dtype(self) -> DType: ...
        @property
        def out_dtype(self) -> DType: ...
        @property
        def input_shapes(self) -> tuple[Shape, ...]: ...
        @property
        def output_shape(self) -> Shape: ...

    @property
    def keys(self) -> dict[str, Any]:
        """Every matrix key that the operation settles."""
        return {"op": self.op, "shape": self.shape, "dtype": self.dtype}

    @property
    def identity(self) -> Mapping[str, str]:
        """What a case's id needs beside the keys that were asked for."""
        return {}

    @property
    def title(self) -> str:
        """Short, and different for every operation."""
        return f"{self.op} {spell_shape(self.shape)} {self.dtype}"

    @property
    def input_names(self) -> tuple[str, ...]:
        return ("input",)

    @property
    def argument_names(self) -> Sequence[Sequence[str]]:
        """What the key `args` may call each input and output. Messages use the first of each."""
        return ("input", "in", "a"), ("output", "out", "b", "c")

    @property
    def input_tensors(self) -> list[tuple[Shape, DType]]:
        return [(shape, self.dtype) for shape in self.input_shapes]

    @property
    def output_tensors(self) -> list[tuple[Shape, DType]]:
        return [(self.output_shape, self.out_dtype)]

    @property
    def by_output(self) -> Sequence["BaseOperation"]:
        """For each output, an operation that has only that one."""
        return [self]

    @property
    def tensors(self) -> list[tuple[Shape, DType]]:
        """The inputs and then the outputs, before any padding."""
        return [*self.input_tensors, *self.output_tensors]

    @property
    def plain_shapes(self) -> list[Shape]:
        """Of `tensors`, as the arrays that a `Design` takes and returns."""
        return [shape for shape, _ in self.tensors]

    @property
    def transposed(self) -> list[bool]:
        """Whether each of `tensors` is the plain array with its last two axes swapped."""
        return [False] * len(self.tensors)

    def moves(self, source: Places, target: Places) -> tuple[Places, Places]:
        """From the places of the two tensors, those that it reads and writes, in step."""
        return source, target

    @property
    def tensor_bytes(self) -> list[int]:
        return [prod(shape) * dtype.bytes for shape, dtype in self.tensors]

    @property
    def trial_bytes(self) -> int:
        """The memory that one trial takes."""
        return sum(self.tensor_bytes)

    @property
    def moved_bytes(self) -> tuple[int, int]:
        """What one launch must read from DRAM, and write to it."""
        sizes, inputs = self.tensor_bytes, len(self.input_shapes)
        return sum(sizes[:inputs]), sum(sizes[inputs:])

    @property
    def untouched(self) -> NDArray[np.bool_] | None:
        """The elements of the output that a launch must leave as they are, if there are any."""
        return None

    @property
    def operation_count(self) -> int | None:
        """Multiplications and additions in one launch, where they are known."""
        return None

    @property
    def reference_flags(self) -> tuple[str, ...]:
        """What IREE needs, beside the usual flags, to compile it for the CPU."""
        return ()

    def validate(self) -> None:
        """Raises InputError with the cause. The caller adds where the operation came from."""
        if min(self.shape, default=1) < 1:
            raise InputError(
                f"every size must be at least 1, but the shape is {spell_shape(self.shape)}"
            )
        for shape, _ in self.tensors:
            if prod(shape) > MAX_TIMED_ELEMENTS:
                raise InputError(
                    f"a tensor of {spell_shape(shape)} is over the limit of "
                    f"{MAX_ELEMENTS:,} elements, or {MAX_TIMED_ELEMENTS:,} with --timing-only"
                )

    def require_checkable(self) -> None:
        """Raises InputError if its trials would take too much memory."""
        for shape, _ in self.tensors:
            if prod(shape) > MAX_ELEMENTS:
                raise InputError(
                    f"a tensor of {spell_shape(shape)} is over the limit of {MAX_ELEMENTS:,} "
                    "elements for a checked run. Add --timing-only"
                )

    def draw_inputs(self, rng: np.random.Generator, *, first: bool) -> tuple[Operands, bool]:
        """For the first or the second trial of a seed, and whether the output must be exact."""
        inputs = tuple(
            rng.integers(0, 256**dtype.bytes, shape, dtype=f"u{dtype.bytes}").view(dtype.numpy)
            for shape, dtype in self.input_tensors
        )
        return inputs, True

    def tolerance(self, trial: Trial, *, block_float: bool, k_tile: int | None) -> Floats:
        """The largest |actual - expected| of each element, in a trial that is not exact."""
        return np.zeros(self.output_shape, np.float32)

    def compares_numbers(self, trial: Trial) -> bool:
        """Whether the output holds float sums, in which either zero is right. Else bits count."""
        return False

    def mismatch_tile(self, core_tile: tuple[int, int] | None) -> Shape:
        """The part of the output, along its last axes, that a mismatch reports as one tile."""
        return (1024,)

    def name_tile(self, index: list[int], ranges: list[str]) -> str:
        return f"tile ({', '.join(map(str, index))}) at {self._place(ranges)}"

    def _place(self, ranges: list[str]) -> str:
        return f"[{', '.join(ranges)}]"

    def _fill(self, template: str, inputs: Sequence[str], **fields: str) -> str:
        """Fills a file of `npubench.kernels`. `inputs` are its names for the inputs' types."""
        for name, (shape, dtype) in zip((*inputs, "result"), self.tensors, strict=True):
            fields[name] = f"tensor<{spell_shape(shape)}x{dtype}>"
        return _template(template).substitute(fields, zero="0.0" if self.dtype.is_float else "0")


@cache
def _template(name: str) -> Template:
    return Template(files("npubench.kernels").joinpath(f"{name}.mlir").read_text("utf-8"))


def uniform(rng: np.random.Generator, shape: Shape, dtype: DType) -> NDArray[Any]:
    """From -1 to 1, with every bit of the mantissa in use."""
    return (rng.random(shape, np.float32) * 2 - 1).astype(dtype.numpy, copy=False)


def nonzero(rng: np.random.Generator, limit: int, shape: Shape) -> NDArray[np.int8]:
    """Whole numbers from -limit to limit, without zero."""
    values = rng.integers(-limit, limit, shape, dtype=np.int8)
    values += values >= 0
    return values
