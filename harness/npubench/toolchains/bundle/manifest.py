"""What a host must know to launch a design. docs/bundle.md describes each field."""

from math import isfinite
from typing import Any

from npubench.npu.device import WORD
from npubench.npu.xclbin import FIRST_BUFFER_ARGUMENT, TXN_OPCODE, kernel_name
from npubench.toolchains.building import Built
from npubench.toolchains.bundle.operands import Operand, operands_of

XCLBIN_FILE, INSTS_FILE = "design.xclbin", "insts.bin"

_VERSION = 1


def manifest_of(built: Built) -> dict[str, Any]:
    artifact, operands = built.artifact, operands_of(built)
    buffers = zip(artifact.arguments, artifact.argument_bytes, strict=True)
    return {
        "manifest_version": _VERSION,
        "workload": built.case.workload.operation.title,
        "left_out": list(built.case.left_out),
        "device": artifact.keys["device"],
        "runnable": artifact.runnable,
        "why_not_runnable": artifact.not_runnable,
        "xclbin": XCLBIN_FILE,
        "insts": INSTS_FILE,
        "kernel_name": kernel_name(artifact.xclbin),
        "opcode": TXN_OPCODE,
        "insts_words": len(artifact.insts) // WORD,
        "arguments": [
            {"index": index, "bytes": size}
            | (_described(operands[each]) if isinstance(each, int) else {"role": "unknown"})
            for index, (each, size) in enumerate(buffers, FIRST_BUFFER_ARGUMENT)
        ],
        "arithmetic": _arithmetic(built),
    }


def _described(operand: Operand) -> dict[str, Any]:
    storage, padding = operand.storage, operand.storage.padding_value
    return {
        "role": "input" if operand.is_input else "output",
        "name": operand.name,
        "dtype": storage.dtype.value,
        "shape": list(operand.shape),
        "padded_shape": list(operand.padded_shape),
        "padding_value": padding if isfinite(padding) else str(padding),  # JSON has no infinity
        "layout": operand.layout,
        "tile": storage.tile and list(storage.tile),
    }


def _arithmetic(built: Built) -> dict[str, Any] | None:
    operation, arithmetic = built.case.workload.operation, built.artifact.arithmetic
    if not arithmetic or not operation.uses_cores:
        return None
    products = "bfp16" if arithmetic.block_float else operation.dtype.value
    if operation.why_unsupported:  # a function of the user's, which says how it sums
        return {"products": products, "sums": None, "narrowed_every": None}
    sums = operation.dtype.accumulator
    return {
        "products": products,
        "sums": sums.value,
        "narrowed_every": None if operation.out_dtype == sums else arithmetic.k_tile,
    }
