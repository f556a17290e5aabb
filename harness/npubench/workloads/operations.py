"""The operations that npubench runs, as read from MLIR."""

from dataclasses import dataclass
from math import prod
from typing import Literal

from npubench.npu.dtypes import DType

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Matmul:
    """C[m, n] = A[m, k] @ B[k, n]. A transposed operand has its last two axes swapped."""

    m: int
    n: int
    k: int
    dtype: DType
    out_dtype: DType
    batch: int | None = None
    a_transposed: bool = False
    b_transposed: bool = False

    @property
    def op(self) -> Literal["matmul"]:
        return "matmul"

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
    def operation_count(self) -> int | None:
        return 2 * prod(self.shape)

    @property
    def input_names(self) -> tuple[str, ...]:
        return "a", "b"

    @property
    def tensor_bytes(self) -> list[int]:
        return _tensor_bytes(self)

    def _batched(self, *sizes: int) -> Shape:
        return sizes if self.batch is None else (self.batch, *sizes)


@dataclass(frozen=True)
class Pack:
    """`linalg.pack`, `linalg.unpack` or a copy. `shape` is that of the plain tensor."""

    op: Literal["pack", "unpack", "copy"]
    shape: Shape
    dtype: DType
    inner_tiles: Shape = ()
    inner_dims_pos: Shape = ()
    outer_dims_perm: Shape = ()  # empty is the identity

    @property
    def out_dtype(self) -> DType:
        return self.dtype

    @property
    def packed_shape(self) -> Shape:
        tiles = dict(zip(self.inner_dims_pos, self.inner_tiles, strict=True))
        order = self.outer_dims_perm or range(len(self.shape))
        return (*(-(-self.shape[d] // tiles.get(d, 1)) for d in order), *self.inner_tiles)

    @property
    def input_shapes(self) -> tuple[Shape, ...]:
        return (self.packed_shape if self.op == "unpack" else self.shape,)

    @property
    def output_shape(self) -> Shape:
        return self.shape if self.op == "unpack" else self.packed_shape

    @property
    def operation_count(self) -> int | None:
        return None

    @property
    def input_names(self) -> tuple[str, ...]:
        return ("input",)

    @property
    def tensor_bytes(self) -> list[int]:
        return _tensor_bytes(self)


@dataclass(frozen=True)
class Dispatch:
    """Any other function of tensors, such as a matmul with a bias. Only iree-amd-aie takes it."""

    input_shapes: tuple[Shape, ...]
    input_dtypes: tuple[DType, ...]
    output_shape: Shape
    out_dtype: DType
    precision: DType | None  # the narrowest float that it computes in
    digest: str  # of its text
    unread: str  # why it is no single operation

    @property
    def op(self) -> Literal["dispatch"]:
        return "dispatch"

    @property
    def shape(self) -> Shape:
        return self.output_shape

    @property
    def dtype(self) -> DType:
        return self.input_dtypes[0]

    @property
    def operation_count(self) -> int | None:
        return None

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(f"input{index}" for index in range(len(self.input_shapes)))

    @property
    def tensor_bytes(self) -> list[int]:
        return _tensor_bytes(self)


Operation = Matmul | Pack
Computation = Operation | Dispatch


def _tensor_bytes(operation: Computation) -> list[int]:
    inputs = [prod(shape) * dtype.bytes for shape, dtype in input_tensors(operation)]
    return [*inputs, prod(operation.output_shape) * operation.out_dtype.bytes]


def input_tensors(computation: Computation) -> list[tuple[Shape, DType]]:
    if isinstance(computation, Dispatch):
        return list(zip(computation.input_shapes, computation.input_dtypes, strict=True))
    return [(shape, computation.dtype) for shape in computation.input_shapes]
