"""Writes the two host programs. They compute their own reference, so a bundle holds no data."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from npubench.npu.dtypes import DType
from npubench.npu.xclbin import KERNEL_NAME
from npubench.toolchains.building import Built
from npubench.toolchains.bundle.operands import Operand, operands_of, why_no_result
from npubench.workloads.places import Axis, Places

_UNWRITTEN = 0x7F  # in every byte of an output: beyond any sum of the programs' inputs


class _Tensor(NamedTuple):
    name: str
    dtype: str
    elements: int  # of the buffer
    axes: tuple[Axis, ...]
    start: int = 0
    rest: int = 0


def host_programs(built: Built, manifest: Mapping[str, Any]) -> dict[str, bytes]:
    operation, operands = built.case.workload.operation, operands_of(built)
    unchecked = why_no_result(built)
    if operation.why_unsupported and not unchecked:
        unchecked = "its function is the user's own, and only `npubench run` has the reference"
    if unchecked:
        check, tensors = None, []
    elif operation.uses_cores:
        check, tensors = "product", list(map(_as_numbers, operands))
    else:
        moves = operation.moves(*(operand.places for operand in operands))
        check, tensors = "move", list(map(_as_bits, operands, moves))
    facts = {
        **manifest,
        "kernel_name": manifest["kernel_name"] or KERNEL_NAME,
        "check": check,
        "unchecked": unchecked,
        "tensors": tensors,
        "unwritten": hex(_UNWRITTEN),
        "output": next(
            (n for n, each in enumerate(manifest["arguments"]) if each["role"] == "output"), None
        ),
    }
    return {
        name: _templates().get_template(f"{name}.jinja").render(facts).encode()
        for name in ("host.py", "host.cpp")
    }


def _as_numbers(operand: Operand) -> _Tensor:
    """A matmul's operand always gets a batch axis."""
    dtype, axes = operand.storage.dtype, operand.places.axes
    count = operand.storage.nbytes // dtype.bytes
    return _Tensor(operand.name, dtype.value, count, (Axis(1, 0), *axes)[-3:])


def _as_bits(operand: Operand, places: Places) -> _Tensor:
    """What is only moved is held as integers of its width, so that a NaN equals itself."""
    width = operand.storage.dtype.bytes
    bits = bytes([_UNWRITTEN] * width) if places.rest is None else places.rest.to_bytes(width)
    dtype, rest = DType(f"i{8 * width}"), int.from_bytes(bits, signed=True)
    count = operand.storage.nbytes // width
    return _Tensor(operand.name, dtype.value, count, places.axes, places.start, rest)


@cache
def _templates() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined  # most runs write no bundle

    environment = Environment(
        loader=PackageLoader(__package__, "assets"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"python_text": ascii, "cpp_text": _cpp_text}
    return environment


def _cpp_text(text: str) -> str:
    """A name from someone's xclbin, or a tool's message, stays text."""
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in text.encode())
    return f'"{"".join(plain)}"'
