"""The flags that iree-compile gets for a case, and what they say about its cores."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from npubench.matrix.case import Case
from npubench.npu.device import DEVICES
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel, peano_kernel
from npubench.toolchains.iree_amd_aie.installation import TARGET
from npubench.toolchains.peano import find_peano

FlagValues = dict[str, str]  # by name; a flag without a value has "true"

PEANO = "iree-amd-aie-peano-install-dir"

_ALWAYS = {
    # Each tensor keeps a buffer of its own, as in iree-amd-aie's own tests.
    "iree-scheduling-optimize-bindings": "false",
    "iree-hal-memoization": "false",
    "iree-hal-indirect-command-buffers": "false",
    # Otherwise the cores run once, and a second launch hangs.
    "iree-amdaie-enable-infinite-loop-around-core-block": "true",
}
_MICROKERNELS, _BY_CHESS = "iree-amdaie-enable-ukernels", "iree-amd-aie-enable-chess-for-ukernel"
_VECTORISE = "iree-amdaie-enable-vectorization-passes"
# As in its own CI. For npu4 it vectorises only i8, and has microkernels for bf16.
_FOR_BF16_ON_NPU4 = {_MICROKERNELS: "all", _BY_CHESS: "0", "iree-amdaie-stack-size": "3072"}
_MISSING_MICROKERNEL = re.compile(r"undefined symbol: ((?:matmul|zero_fill|trunci)_\w+)")  # lld's


def flags_for(case: Case, root: Path) -> tuple[str, ...]:
    """The user's come last, and replace any of ours with the same name."""
    keys: dict[str, Any] = dict(case.keys)
    theirs = shlex.split(keys["flags"])
    given = by_name(theirs)
    ours = {
        "iree-hal-target-backends": TARGET,
        "iree-amdaie-target-device": DEVICES[keys["device"]].iree_target,
        "iree-amd-aie-install-dir": str(root),
        **_ALWAYS,
    }
    if _left_to_us(case, DType.BF16):
        ours |= _FOR_BF16_ON_NPU4
    if PEANO not in given and (peano := find_peano()):
        ours[PEANO] = str(peano.clang.parents[1])
    if "grid" in keys:
        ours["iree-amdaie-num-rows"], ours["iree-amdaie-num-cols"] = map(str, keys["grid"])
    return (*(f"--{name}={value}" for name, value in ours.items() if name not in given), *theirs)


def why_no_core_code(case: Case) -> str | None:
    is_transposed = "col" in (case.keys.get("a_layout"), case.keys.get("b_layout"))
    if _left_to_us(case, DType.I16):
        lack = "neither vector code nor a microkernel for i16"
    elif _left_to_us(case, DType.BF16) and is_transposed:
        lack = "no vector code for bf16, and its microkernels take no transposed operand"
    else:
        return None
    return (
        f"for {case.keys['device']}, iree-amd-aie has {lack}. "
        f"The key flags can ask for scalar code, with --{_VECTORISE}=false"
    )


def missing_microkernel(log: str) -> str | None:
    """They exist for a few tile sizes, and the compiler chooses its tile without asking which."""
    found = _MISSING_MICROKERNEL.search(log)
    return found[1] if found else None


def _left_to_us(case: Case, dtype: DType) -> bool:
    """A matmul of this type for npu4's cores, whose flags do not say how to compile those."""
    operation, given = case.workload.operation, by_name(shlex.split(str(case.keys["flags"])))
    multiplies = operation.op == "matmul" or re.search(r"linalg\.\w*matmul", case.workload.mlir)
    return (
        DEVICES[str(case.keys["device"])].has_bfp16
        and operation.dtype == dtype
        and bool(multiplies)
        and not given.keys() & {_MICROKERNELS, _VECTORISE}
    )


def by_name(words: list[str] | tuple[str, ...]) -> FlagValues:
    """A value follows its flag after `=`, or as the next word."""
    flags, name = {}, ""
    for word in words:
        if word.startswith("-"):
            name, equals, value = word.lstrip("-").partition("=")
            flags[name] = value if equals else "true"
        else:
            flags[name] = word
    return flags


def files_named(flags: FlagValues) -> Iterator[Path]:
    """Peano's programs and libraries, and any file that a flag names."""
    yield from (Path(value) for value in flags.values() if value.startswith("/"))
    if PEANO in flags:
        yield from Path(flags[PEANO]).glob("bin/*")
        yield from Path(flags[PEANO]).glob("lib*/**/*")


def uses_microkernels(flags: FlagValues) -> bool:
    return flags.get(_MICROKERNELS, "none") != "none"


def modelled_kernel(flags: FlagValues, device: str, dtype: DType) -> Kernel:
    def is_off(name: str) -> bool:
        return flags.get(name, "true").lower() in ("false", "0")

    if uses_microkernels(flags):
        by_peano = is_off(_BY_CHESS)
        return Kernel.IREE_PEANO_UKERNEL if by_peano else Kernel.IREE_CHESS_UKERNEL
    # It vectorises the types that we do, except where that takes block floating point.
    vectorised = peano_kernel(device, dtype) == Kernel.VECTOR
    if vectorised and not is_off(_VECTORISE):
        return Kernel.IREE_PEANO
    return Kernel.SCALAR
