"""What a host must know about a design, read from the compiler's IR.

The IR is searched as text: it holds dialects that IREE's wheels cannot parse.
"""

import re

from npubench.matrix.binaries import Argument, Unused
from npubench.npu.xclbin import BUFFER_ARGUMENTS
from npubench.toolchains.interface import UnsupportedError
from npubench.workloads.storage import Storage
from npubench.workloads.workload import Workload

Sizes = tuple[int, int, int]

_IMPORT = re.compile(r"(%\w+) = stream\.tensor\.import\b[^%]*%arg(\d+) :")
_CAPTURE = re.compile(r"(%\w+) as (%\w+):")
_BINDING = re.compile(r"^\s*(ro|wo|rw) (%\w+)\[", re.MULTILINE)


def require_one_dispatch(configured: str) -> None:
    dispatches = configured.count("stream.cmd.dispatch ")
    if dispatches > 1 or (not dispatches and "stream.tensor.export " in configured):
        raise UnsupportedError(f"IREE makes {dispatches} dispatches of it, and npubench runs one")
    if other := re.search(r"stream\.cmd\.(copy|fill)\b", configured):
        raise UnsupportedError(f"IREE needs a {other[1]} beside the dispatch, which npubench lacks")


def kernel_arguments(configured: str, workload: Workload) -> tuple[Argument, ...]:
    """A dispatch takes its buffers in the order of their use, whatever the function's order."""
    output = len(workload.operation.input_shapes)
    imported = {value: workload.arguments[int(at)] for value, at in _IMPORT.findall(configured)}
    outside = {inner: outer for outer, inner in _CAPTURE.findall(configured)}
    found: list[Argument] = []
    for access, value in _BINDING.findall(configured):
        argument = imported.get(outside.get(value, value))
        if access == "wo":
            found.append(output)
        elif access == "rw":
            raise UnsupportedError("the dispatch reads its output: start it from a linalg.fill")
        elif argument is None:
            raise UnsupportedError("the dispatch reads a constant tensor: make that an argument")
        elif argument.input_index is None:
            found.append(Unused(Storage(argument.dtype, argument.shape, argument.shape).nbytes))
        else:
            found.append(argument.input_index)
    arguments = tuple(found or range(output + 1))
    if len(arguments) > BUFFER_ARGUMENTS:
        raise UnsupportedError(
            f"the dispatch takes {len(arguments)} buffers, and a launch has {BUFFER_ARGUMENTS}"
        )
    return arguments


def tile_and_block(ir: str) -> tuple[Sizes, Sizes] | None:
    """A matmul is packed twice, into tiles and those into blocks. Other loops have size 0."""
    levels = [
        [size for size in map(int, re.findall(r"\d+", sizes)) if size]
        for sizes in re.findall(r"packedSizes = \[([\d, ]*)\]", ir)
    ]
    match levels:
        case [[m, n, k], [m0, n0, k0], *_]:
            return (m, n, k), (m0, n0, k0)
    return None


def grid(configured: str) -> tuple[int, int] | None:
    rows, columns = (re.search(rf"\bnum_{axis} = (\d+)", configured) for axis in ("rows", "cols"))
    return (int(rows[1]), int(columns[1])) if rows and columns else None
