"""A design that was built elsewhere, and the order of its buffers."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from operator import mod
from pathlib import Path
from typing import Any, TypeVar

from npubench.errors import InputError, blame
from npubench.files import read_bounded
from npubench.matrix.keys import cells
from npubench.npu import cdo, parameters, pdi, txn, xclbin
from npubench.npu.access import BlockWrite
from npubench.npu.core import PROGRAM_OFFSET
from npubench.npu.device import split_address
from npubench.npu.errors import FormatError
from npubench.npu.parameters import CoreParameters
from npubench.npu.xclbin import Partition
from npubench.workloads.operations import Computation, Opaque

MAX_FILE_MIB = 4 * txn.MAX_BYTES >> 20  # room for the longest control stream, as hex text
MAX_UNUSED_BYTES = 2**30

_Parsed = TypeVar("_Parsed")


@dataclass(frozen=True)
class Binaries:
    xclbin: bytes
    insts: bytes
    device: str
    core: CoreParameters | None  # what the cores compute, if npubench compiled it
    has_programs: bool
    is_translated: bool  # `insts` was a DPU sequence

    @property
    def why_not_runnable(self) -> str | None:
        if self.is_translated:
            return "its control code is a DPU sequence, and npubench launches only TXN on an NPU"
        if self.core and not self.has_programs:
            return "it was compiled without Peano, so its cores have no program"
        return None


@dataclass(frozen=True)
class Unused:
    """A kernel argument that holds no operand."""

    nbytes: int


Argument = int | Unused  # a number counts the operands: the inputs, and then the outputs


def read_binaries(xclbin_path: str, insts_path: str) -> Binaries:
    """`xclbin_path` may name a bare PDI."""
    insts, is_translated = read_binary(insts_path, _for_a_known_device)
    device = txn.decode_header(insts).device

    def checked(data: bytes) -> Binaries:
        if data.startswith(pdi.MAGIC):
            data = xclbin.encode(Partition(data, device.columns, (device.first_column,)))
        design = xclbin.decode(data)
        commands = cdo.decode(pdi.unwrap(design.pdi))
        if design.columns > device.columns:
            raise FormatError(
                f"it needs {design.columns} columns, and {insts_path} is for {device.name}, "
                f"which has {device.columns}"
            )
        written = (split_address(c.address)[1] for c in commands if isinstance(c, BlockWrite))
        has_programs = PROGRAM_OFFSET in written
        core = _parameter_block(commands)
        return Binaries(data, insts, device.name, core, has_programs, is_translated)

    return read_binary(xclbin_path, checked)


def _for_a_known_device(data: bytes) -> tuple[bytes, bool]:
    from npubench.npu.stream_files import control_stream, holds_sequence  # elftools is slow

    stream = control_stream(data)
    _ = txn.decode_header(stream).device
    return stream, holds_sequence(data)


def read_binary(path: str | Path, parse: Callable[[bytes], _Parsed]) -> _Parsed:
    """Whatever goes wrong is bad input, and names the file."""
    try:
        with blame(path):
            return parse(read_bounded(Path(path), MAX_FILE_MIB))
    except FormatError as error:
        raise InputError(f"{path}: {error}") from None


def _parameter_block(commands: Iterable[cdo.Command]) -> CoreParameters | None:
    """Any one serves, since our cores all compute alike. The simulator names a damaged one."""
    for command in commands:
        if isinstance(command, BlockWrite) and command.data[:1] == (parameters.MAGIC,):
            with suppress(FormatError):
                return parameters.decode(command.data)
    return None


def check_description(keys: Mapping[str, Any], operation: Computation, binaries: Binaries) -> None:
    """Refuses keys that cannot describe these binaries."""
    arguments_of(keys.get("args"), operation)
    if not binaries.core and "tiled" in (keys.get("a_layout"), keys.get("b_layout")):
        raise InputError("another compiler's operands are stored as row or col, not tiled")
    if "tile" in keys and any(map(mod, keys["tile"], keys.get("block", (1, 1, 1)))):
        spelled = cells(keys)
        raise InputError(f"block {spelled['block']} does not divide tile {spelled['tile']}")


def arguments_of(args: str | None, operation: Computation) -> tuple[Argument, ...]:
    """The kernel's buffers in order. `args` is spelled canonically."""
    names = {n.lower(): i for i, known in enumerate(operation.argument_names) for n in known}
    listed = ", ".join(known[0] for known in operation.argument_names)
    spelled = " and ".join(listed.rsplit(", ", 1))
    operands = list(range(len(operation.argument_names)))
    if args is None:
        return tuple(operands)
    found: list[Argument] = []
    for word in args.lower().split(","):
        if word in names:
            found.append(names[word])
        elif _is_size(word):
            found.append(Unused(int(word)))
        else:
            raise InputError(
                f"args '{args}': '{word}' is none of {spelled}, "
                f"and no size of an unused buffer (1 to {MAX_UNUSED_BYTES:,} bytes)"
            )
    if sorted(argument for argument in found if isinstance(argument, int)) != operands:
        raise InputError(f"args '{args}' must name {spelled} once each")
    return tuple(found)


def known_by_sizes(args: str) -> Opaque:
    """The operation of a binary that has only `args` to describe it."""
    for word in args.split(","):
        if not _is_size(word):
            raise InputError(
                f"args '{args}': '{word}' is no size of a buffer (1 to {MAX_UNUSED_BYTES:,} "
                "bytes), and no shape or mlir says what else it could name"
            )
    return Opaque(tuple(map(int, args.split(","))))


def _is_size(word: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,10}", word)) and 0 < int(word) <= MAX_UNUSED_BYTES
