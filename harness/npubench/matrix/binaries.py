"""A design that was built elsewhere, and the order of its buffers."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import mod
from pathlib import Path
from typing import Any, TypeVar

from npubench.errors import InputError
from npubench.matrix.keys import cells
from npubench.npu import cdo, pdi, txn, xclbin
from npubench.npu.errors import FormatError
from npubench.npu.stream_files import control_stream
from npubench.npu.xclbin import Partition

MAX_FILE_BYTES = 4 * txn.MAX_BYTES  # room for the longest control stream, as hex text
MAX_UNUSED_BYTES = 2**30

_Parsed = TypeVar("_Parsed")
_MATMUL_NAMES = {"a": 0, "b": 1, "c": 2}
_PACK_NAMES = {"input": 0, "in": 0, "a": 0, "output": 1, "out": 1, "b": 1, "c": 1}


@dataclass(frozen=True)
class Binaries:
    xclbin: bytes
    insts: bytes
    device: str


@dataclass(frozen=True)
class Unused:
    """A kernel argument that holds no operand."""

    nbytes: int


Argument = int | Unused  # a number counts the operands: the inputs, and then the output


def read_binaries(xclbin_path: str, insts_path: str) -> Binaries:
    """`xclbin_path` may name a bare PDI."""
    insts = read_binary(insts_path, _for_a_known_device)
    device = txn.decode_header(insts).device

    def checked(data: bytes) -> bytes:
        if data.startswith(pdi.MAGIC):
            data = xclbin.encode(Partition(data, device.columns, (device.first_column,)))
        design = xclbin.decode(data)
        cdo.decode(pdi.unwrap(design.pdi))
        if design.columns > device.columns:
            raise FormatError(
                f"it needs {design.columns} columns, and {insts_path} is for {device.name}, "
                f"which has {device.columns}"
            )
        return data

    return Binaries(read_binary(xclbin_path, checked), insts, device.name)


def _for_a_known_device(data: bytes) -> bytes:
    stream = control_stream(data)
    _ = txn.decode_header(stream).device
    return stream


def read_binary(path: str | Path, parse: Callable[[bytes], _Parsed]) -> _Parsed:
    """Whatever goes wrong is bad input, and names the file."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"{path}: the limit for a binary is {MAX_FILE_BYTES >> 20} MiB")
        return parse(data)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None
    except FormatError as error:
        raise InputError(f"{path}: {error}") from None


def check_description(keys: Mapping[str, Any]) -> None:
    """Refuses keys that cannot describe any binary."""
    arguments_of(keys.get("args"), keys["op"])
    if "tiled" in (keys.get("a_layout"), keys.get("b_layout")):
        raise InputError("a prebuilt design's operands are stored as row or col, not tiled")
    if "tile" in keys and any(map(mod, keys["tile"], keys.get("block", (1, 1, 1)))):
        spelled = cells(keys)
        raise InputError(f"block {spelled['block']} does not divide tile {spelled['tile']}")


def arguments_of(args: str | None, op: str) -> tuple[Argument, ...]:
    """The kernel's buffers in order. `args` is spelled canonically."""
    names, spelled = (
        (_MATMUL_NAMES, "A, B and C") if op == "matmul" else (_PACK_NAMES, "input and output")
    )
    operands = sorted(set(names.values()))
    if args is None:
        return tuple(operands)
    found: list[Argument] = []
    for word in args.lower().split(","):
        if word in names:
            found.append(names[word])
        elif re.fullmatch("[0-9]{1,10}", word) and 0 < int(word) <= MAX_UNUSED_BYTES:
            found.append(Unused(int(word)))
        else:
            raise InputError(
                f"args '{args}': '{word}' is none of {spelled}, "
                f"and no size of an unused buffer (1 to {MAX_UNUSED_BYTES:,} bytes)"
            )
    if sorted(argument for argument in found if isinstance(argument, int)) != operands:
        raise InputError(f"args '{args}' must name {spelled} once each")
    return tuple(found)
