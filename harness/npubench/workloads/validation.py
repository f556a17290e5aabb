"""Which operations make sense, whether they come from matrix keys or from a file."""

from math import prod

from npubench.errors import InputError
from npubench.npu.dtypes import DType
from npubench.workloads.operations import Matmul, Operation, Pack, Shape

MAX_RANK = 4
MAX_ELEMENTS = 2**28  # in one tensor
MAX_FLOAT_K = 2**20  # the exact trial's sums must stay exact in f32


def validate(operation: Operation) -> None:
    """Raise InputError with the cause. The caller adds where the operation came from."""
    if min(operation.shape, default=1) < 1:
        raise InputError(f"every size must be at least 1, but the shape is {_x(operation.shape)}")
    if isinstance(operation, Matmul):
        _validate_matmul(operation)
    else:
        _validate_pack(operation)
    for shape in (*operation.input_shapes, operation.output_shape):
        if prod(shape) > MAX_ELEMENTS:
            raise InputError(
                f"a tensor of {_x(shape)} is over the limit of {MAX_ELEMENTS:,} elements"
            )


def _validate_matmul(matmul: Matmul) -> None:
    if matmul.dtype.is_float != matmul.out_dtype.is_float:
        allowed = ", ".join(dtype for dtype in DType if dtype.is_float == matmul.dtype.is_float)
        raise InputError(
            f"a matmul of {matmul.dtype} cannot give {matmul.out_dtype}; use one of {allowed}"
        )
    if matmul.dtype.is_float and matmul.k > MAX_FLOAT_K:
        raise InputError(f"K = {matmul.k:,} is over the limit of {MAX_FLOAT_K:,} for floats")


def _validate_pack(pack: Pack) -> None:
    rank = len(pack.shape)
    if not 1 <= rank <= MAX_RANK:
        raise InputError(f"the plain tensor has rank {rank}; ranks 1 to {MAX_RANK} are supported")
    tiles, positions, order = pack.inner_tiles, pack.inner_dims_pos, pack.outer_dims_perm
    if pack.op == "copy" and (tiles or positions or order):
        raise InputError("a copy takes no inner_tiles, inner_dims_pos or outer_dims_perm")
    if len(tiles) != len(positions):
        raise InputError(
            f"inner_tiles {list(tiles)} and inner_dims_pos {list(positions)} differ in length; "
            "give one tile size for each tiled dimension"
        )
    if min(tiles, default=1) < 1:
        raise InputError(f"inner_tiles {list(tiles)} must all be at least 1")
    if len(set(positions) & set(range(rank))) != len(positions):
        raise InputError(
            f"inner_dims_pos {list(positions)} must name different dimensions from 0 to {rank - 1}"
        )
    if order and sorted(order) != list(range(rank)):
        raise InputError(f"outer_dims_perm {list(order)} is not a permutation of 0 to {rank - 1}")


def _x(shape: Shape) -> str:
    return "x".join(map(str, shape))
