"""From keys to the operation that they describe, and back."""

from math import prod
from typing import Any

from npubench.errors import InputError
from npubench.matrix.keys import Keys, cells
from npubench.matrix.spelling import Value
from npubench.npu.dtypes import DType
from npubench.workloads.operations import (
    Computation,
    Dispatch,
    Matmul,
    Operation,
    Pack,
    input_tensors,
)


def operation_of(keys: Keys) -> Operation:
    """`keys` holds `op` and `shape`, and nothing that means nothing to that op."""
    return _matmul(dict(keys)) if keys["op"] == "matmul" else _pack(dict(keys))


def _matmul(keys: dict[str, Any]) -> Matmul:
    if len(keys["shape"]) not in (3, 4):
        raise InputError(f"a matmul's shape is MxNxK or BxMxNxK, not '{cells(keys)['shape']}'")
    *batch, m, n, k = keys["shape"]
    dtype = keys.get("dtype", DType.BF16)
    return Matmul(
        m,
        n,
        k,
        dtype,
        keys.get("out_dtype", dtype.accumulator),
        batch=batch[0] if batch else None,
        a_transposed=keys.get("a_layout") == "col",
        b_transposed=keys.get("b_layout") == "col",
    )


def _pack(keys: dict[str, Any]) -> Pack:
    op, shape = keys["op"], keys["shape"]
    if op != "copy" and not keys.keys() & {"inner_tiles", "outer_dims_perm"}:
        raise InputError(f'op = "{op}" needs inner_tiles, such as "32x16"')
    dimensions = tuple(range(len(shape)))
    tiles = keys.get("inner_tiles", ())
    if len(tiles) > len(shape):
        raise InputError(f"inner_tiles has {len(tiles)} sizes, but shape has only {len(shape)}")
    order = keys.get("outer_dims_perm", dimensions)
    return Pack(
        op,
        shape,
        keys.get("dtype", DType.I32),
        inner_tiles=tiles,
        inner_dims_pos=keys.get("inner_dims_pos", dimensions[len(shape) - len(tiles) :]),
        outer_dims_perm=() if order == dimensions else order,
    )


def keys_of(operation: Computation) -> dict[str, Value]:
    """Every key that an operation settles."""
    keys: dict[str, Value] = {
        "op": operation.op,
        "shape": operation.shape,
        "dtype": operation.dtype,
    }
    if isinstance(operation, Matmul):
        keys["out_dtype"] = operation.out_dtype
        keys["a_layout"] = "col" if operation.a_transposed else "row"
        keys["b_layout"] = "col" if operation.b_transposed else "row"
    elif isinstance(operation, Dispatch):
        keys["out_dtype"] = operation.out_dtype
    elif operation.op != "copy":
        keys["inner_tiles"] = operation.inner_tiles
        keys["inner_dims_pos"] = operation.inner_dims_pos
        keys["outer_dims_perm"] = operation.outer_dims_perm or tuple(range(len(operation.shape)))
    return keys


def describe(operation: Computation) -> str:
    """A short title, different for every operation."""
    spelled = cells(keys_of(operation))
    title = f"{operation.op} {spelled['shape']} {operation.dtype}"
    if isinstance(operation, Dispatch):
        return f"{title} to {operation.out_dtype}, text {operation.digest}"
    if isinstance(operation, Matmul):
        title += f" to {operation.out_dtype}"
        shown = [key for key in ("a_layout", "b_layout") if spelled[key] == "col"]
    else:
        rank, tiled = len(operation.shape), len(operation.inner_tiles)
        usual = {
            "inner_tiles": (),
            "inner_dims_pos": tuple(range(rank - tiled, rank)),
            "outer_dims_perm": tuple(range(rank)),
        }
        shown = [key for key, cell in cells(usual).items() if spelled.get(key, cell) != cell]
    return ", ".join([title, *(f"{key} {spelled[key]}" for key in shown)])


def tensor_bytes(operation: Computation) -> list[int]:
    """The size of each input and then of the output, before any padding."""
    inputs = [prod(shape) * dtype.bytes for shape, dtype in input_tensors(operation)]
    return [*inputs, prod(operation.output_shape) * operation.out_dtype.bytes]
