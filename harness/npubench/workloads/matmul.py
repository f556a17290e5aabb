"""The matmul. docs/numerics.md explains why its exact inputs are exact."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import isqrt, prod
from typing import Any, Self

import numpy as np

from npubench.errors import InputError
from npubench.npu.dtypes import DType
from npubench.npu.kernels import BFP_MANTISSA_BITS
from npubench.text import spell_shape
from npubench.workloads.error_bound import error_bound
from npubench.workloads.interface import (
    BaseOperation,
    Floats,
    Operands,
    Shape,
    Trial,
    nonzero,
    uniform,
)
from npubench.workloads.storage import Storage

MAX_FLOAT_K = 2**20  # the exact trial's sums must stay exact in f32

_F32_WHOLE_NUMBERS = 2**24  # f32 holds every whole number up to this
# The product of these three, 128, bounds each running sum. bf16 holds whole numbers up to 256.
_CHAINS, _LEVEL_LIMIT, _WEIGHT_LIMIT = 16, 4, 2


@dataclass(frozen=True)
class Matmul(BaseOperation):
    """C[m, n] = A[m, k] @ B[k, n]. A transposed operand has its last two axes swapped."""

    m: int
    n: int
    k: int
    dtype: DType
    out_dtype: DType
    batch: int | None = None
    a_transposed: bool = False
    b_transposed: bool = False

    op = "matmul"
    uses_cores = True
    input_names = "a", "b"
    argument_names = ("A",), ("B",), ("C",)

    @staticmethod
    def key_types(op: str) -> Mapping[str, object]:
        return {"out_dtype": DType}

    @classmethod
    def from_keys(cls, keys: Mapping[str, Any]) -> Self:
        if len(shape := keys["shape"]) not in (3, 4):
            raise InputError(f"a matmul's shape is MxNxK or BxMxNxK, not '{spell_shape(shape)}'")
        *batch, m, n, k = shape
        dtype = keys.get("dtype", DType.BF16)
        return cls(
            m,
            n,
            k,
            dtype,
            keys.get("out_dtype", dtype.accumulator),
            batch=batch[0] if batch else None,
            a_transposed=keys.get("a_layout") == "col",
            b_transposed=keys.get("b_layout") == "col",
        )

    @property
    def keys(self) -> dict[str, Any]:
        return super().keys | {
            "out_dtype": self.out_dtype,
            "a_layout": "col" if self.a_transposed else "row",
            "b_layout": "col" if self.b_transposed else "row",
        }

    @property
    def title(self) -> str:
        layouts = spell_layouts(self.a_transposed, self.b_transposed)
        return f"{super().title} to {self.out_dtype}{layouts}"

    @property
    def shape(self) -> Shape:
        return self._batched(self.m, self.n, self.k)

    @property
    def input_shapes(self) -> tuple[Shape, ...]:
        """The shapes of A and B as they are stored."""
        a = (self.k, self.m) if self.a_transposed else (self.m, self.k)
        b = (self.n, self.k) if self.b_transposed else (self.k, self.n)
        return self._batched(*a), self._batched(*b)

    @property
    def output_shape(self) -> Shape:
        return self._batched(self.m, self.n)

    @property
    def plain_shapes(self) -> list[Shape]:
        return [self._batched(self.m, self.k), self._batched(self.k, self.n), self.output_shape]

    @property
    def transposed(self) -> list[bool]:
        return [self.a_transposed, self.b_transposed, False]

    @property
    def operation_count(self) -> int:
        return 2 * prod(self.shape)

    @property
    def mlir(self) -> str:
        sum_type = self.dtype.accumulator
        batched = self.batch is not None
        return self._fill(
            "matmul" if self.out_dtype == sum_type else "matmul_narrow",
            self.input_names,
            op="batch_matmul" if batched else "matmul",
            maps=matmul_maps(
                batched=batched, a_transposed=self.a_transposed, b_transposed=self.b_transposed
            ),
            sum_type=sum_type,
            sums=f"tensor<{spell_shape(self.output_shape)}x{sum_type}>",
            narrow="truncf" if sum_type.is_float else "trunci",
        )

    def storage(
        self, padded: Self, tile: tuple[int, int, int], layouts: Sequence[str | None]
    ) -> tuple[Storage, ...]:
        """A, B and C as they lie in the host buffers of a design that computes `padded`."""
        m, n, k = tile
        tiles = replace(self, m=m, n=n, k=k, batch=None).tensors
        return tuple(
            Storage(dtype, shape, whole, (part[0], part[1]) if layout == "tiled" else None)
            for (shape, dtype), (whole, _), (part, _), layout in zip(
                self.tensors, padded.tensors, tiles, layouts, strict=True
            )
        )

    def validate(self) -> None:
        if self.dtype.is_float != self.out_dtype.is_float:
            allowed = ", ".join(dtype for dtype in DType if dtype.is_float == self.dtype.is_float)
            raise InputError(
                f"a matmul of {self.dtype} cannot give {self.out_dtype}; use one of {allowed}"
            )
        if self.dtype.is_float and self.k > MAX_FLOAT_K:
            raise InputError(f"K = {self.k:,} is over the limit of {MAX_FLOAT_K:,} for floats")
        super().validate()

    def draw_inputs(self, rng: np.random.Generator, *, first: bool) -> tuple[Operands, bool]:
        if not self.dtype.is_float:
            return super().draw_inputs(rng, first=first)
        if first:
            return _exact_floats(self, rng), True
        return tuple(uniform(rng, shape, self.dtype) for shape in self.input_shapes), False

    def tolerance(self, trial: Trial, *, block_float: bool, k_tile: int | None) -> Floats:
        a, b = trial.inputs
        k_last = a.mT if self.a_transposed else a, b if self.b_transposed else b.mT
        return error_bound(trial, k_last, block_float=block_float, k_tile=k_tile)

    def compares_numbers(self, trial: Trial) -> bool:
        return self.dtype.is_float

    def mismatch_tile(self, core_tile: tuple[int, int] | None) -> Shape:
        return core_tile or (32, 32)

    def _place(self, ranges: list[str]) -> str:
        axes = ("batch", "rows", "columns")[-len(ranges) :]
        return ", ".join(f"{axis} {span}" for axis, span in zip(axes, ranges, strict=True))

    def _batched(self, *sizes: int) -> Shape:
        return sizes if self.batch is None else (self.batch, *sizes)


def spell_layouts(a_transposed: bool, b_transposed: bool) -> str:
    """The part of a title in which the layouts of one matmul differ."""
    return ", a_layout col" * a_transposed + ", b_layout col" * b_transposed


def matmul_maps(*, batched: bool, a_transposed: bool, b_transposed: bool) -> str:
    """The value of `indexing_maps`."""
    batch = "b, " if batched else ""
    operands = ("k, m" if a_transposed else "m, k", "n, k" if b_transposed else "k, n", "m, n")
    maps = (f"affine_map<({batch}m, n, k) -> ({batch}{indices})>" for indices in operands)
    return f"[{', '.join(maps)}]"


def _exact_floats(matmul: Matmul, rng: np.random.Generator) -> Operands:
    """Whole numbers that no kernel and no K tile has to round."""
    if matmul.out_dtype == DType.BF16:
        operands = _telescoping(matmul, rng)
    else:
        limit = min(2**BFP_MANTISSA_BITS - 1, isqrt(_F32_WHOLE_NUMBERS // matmul.k))
        operands = tuple(nonzero(rng, limit, shape) for shape in matmul.input_shapes)
    return tuple(operand.astype(matmul.dtype.numpy, order="C") for operand in operands)


def _telescoping(matmul: Matmul, rng: np.random.Generator) -> Operands:
    """Dense operands whose running sums stay small at any K.

    Steps of K that are `_CHAINS` apart form a chain. A holds the differences between random levels
    along a chain and B one weight for all of it, so a chain's sum is its last level times that.
    """
    batch = matmul.output_shape[:-2]
    levels = nonzero(rng, _LEVEL_LIMIT, (*batch, matmul.m, matmul.k))
    a = levels.copy()
    a[..., _CHAINS:] -= levels[..., :-_CHAINS]
    weights = nonzero(rng, _WEIGHT_LIMIT, (*batch, _CHAINS, matmul.n))
    b = weights[..., np.arange(matmul.k) % _CHAINS, :]
    # These cancel in each product, unless a tile of A meets the wrong tile of B.
    signs = nonzero(rng, 1, (matmul.k,))
    a *= signs
    b *= signs[:, None]
    return a.mT if matmul.a_transposed else a, b.mT if matmul.b_transposed else b
