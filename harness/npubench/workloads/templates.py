"""The MLIR text of an operation, from the templates in `npubench.kernels`."""

from importlib.resources import files
from string import Template

from npubench.npu.dtypes import DType
from npubench.workloads.operations import Matmul, Operation, Pack, Shape


def to_mlir(operation: Operation) -> str:
    return _matmul(operation) if isinstance(operation, Matmul) else _pack(operation)


def matmul_maps(*, batched: bool, a_transposed: bool, b_transposed: bool) -> str:
    """The value of `indexing_maps`."""
    batch = "b, " if batched else ""
    operands = ("k, m" if a_transposed else "m, k", "n, k" if b_transposed else "k, n", "m, n")
    maps = (f"affine_map<({batch}m, n, k) -> ({batch}{indices})>" for indices in operands)
    return f"[{', '.join(maps)}]"


def _matmul(matmul: Matmul) -> str:
    a, b = (_tensor(shape, matmul.dtype) for shape in matmul.input_shapes)
    sum_type = matmul.dtype.accumulator
    batched = matmul.batch is not None
    return _fill(
        "matmul" if matmul.out_dtype == sum_type else "matmul_narrow",
        op="batch_matmul" if batched else "matmul",
        maps=matmul_maps(
            batched=batched, a_transposed=matmul.a_transposed, b_transposed=matmul.b_transposed
        ),
        a=a,
        b=b,
        zero=_zero(sum_type),
        sum_type=sum_type,
        sums=_tensor(matmul.output_shape, sum_type),
        narrow="truncf" if sum_type.is_float else "trunci",
        result=_tensor(matmul.output_shape, matmul.out_dtype),
    )


def _pack(pack: Pack) -> str:
    tiling = f"inner_dims_pos = {list(pack.inner_dims_pos)} inner_tiles = {list(pack.inner_tiles)}"
    if pack.outer_dims_perm:
        tiling = f"outer_dims_perm = {list(pack.outer_dims_perm)} {tiling}"
    tiles = zip(pack.inner_dims_pos, pack.inner_tiles, strict=True)
    padded = any(pack.shape[dim] % tile for dim, tile in tiles)
    return _fill(
        pack.op,
        source=_tensor(pack.input_shapes[0], pack.dtype),
        result=_tensor(pack.output_shape, pack.dtype),
        dtype=pack.dtype,
        zero=_zero(pack.dtype),
        padding=f"padding_value(%zero : {pack.dtype})" if padded else "",
        tiling=tiling,
    )


def _fill(template: str, **fields: str) -> str:
    text = files("npubench.kernels").joinpath(f"{template}.mlir").read_text(encoding="utf-8")
    return Template(text).substitute(fields)


def _tensor(shape: Shape, dtype: DType) -> str:
    return f"tensor<{'x'.join(map(str, shape))}x{dtype}>"


def _zero(dtype: DType) -> str:
    return "0.0" if dtype.is_float else "0"
