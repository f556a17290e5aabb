"""What the bring-up ladder needs beside the product: a core that copies, and a failure's report."""

import os
import struct
import tempfile
import zipfile
from functools import cached_property
from pathlib import Path

import pytest

from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.npu import bd, channels, txn
from npubench.npu.access import BlockWrite, Write
from npubench.npu.core import CoreProgram
from npubench.npu.device import DEVICES, Kind
from npubench.npu.dtypes import DType
from npubench.npu.isa import assemble, instruction_set
from npubench.npu.registers import Role, locate
from npubench.report.checkup import check_up
from npubench.workloads.operations import Matmul

COPY_MLIR = """
func.func @first(%a: tensor<16x16xi8>, %b: tensor<16x16xi8>) -> tensor<16x16xi8> {
  return %a : tensor<16x16xi8>
}
"""


def copy_through_a_core(device, folder):
    """The keys of a design whose one core copies A to C. For i8, their blocks lie alike."""
    matmul = Matmul(m=16, n=16, k=16, dtype=DType.I8, out_dtype=DType.I8)
    options = Options(device=device, grid=(1, 1), tile=(16, 16, 16), depth_ab=1, depth_c=1)
    design = compile_design(matmul, options, lambda core: _copying(device, core))
    contents = {"xclbin": design.xclbin, "insts": design.insts, "mlir": COPY_MLIR.encode()}
    for key, content in contents.items():
        (folder / f"copy.{key}").write_bytes(content)
    return {key: str(folder / f"copy.{key}") for key in contents}


def _copying(device, core):
    """Scalar code with a long pause after each instruction, so it rests on no latency."""
    steps = [
        *("movx r0, #-1", "movx r1, #1"),
        *(f"acq #{48 + operand.acquire}, r0" for operand in core.operands),
        f"movxm p0, #{0x70000 + core.a.addresses[0]}",
        f"movxm p1, #{0x70000 + core.c.addresses[0]}",
        *("lda r2, [p0], #4", "st r2, [p1], #4") * (core.operand_bytes[0] // 4),
        *(f"rel #{48 + operand.release}, r1" for operand in core.operands),
        "j #0",
    ]
    text = "".join(f"{step}\n" + "nop\n" * 12 for step in steps) + ".align"
    code = assemble(instruction_set(DEVICES[device]), text).code
    return CoreProgram(struct.unpack(f"<{len(code) // 4}I", code), stack_bytes=0)


def repeats_around_an_iteration(insts):
    """Whether some task runs a shim's BD more often than the BD iterates."""
    iterations = {}
    for operation in txn.decode(insts).operations:
        if isinstance(operation, BlockWrite):
            at = locate(operation.address)
            iterations[at.tile, at.number] = bd.decode(Kind.SHIM, operation.data).iteration_wrap
        elif isinstance(operation, Write) and (at := locate(operation.address)).role is Role.QUEUE:
            task = channels.QUEUE[Kind.SHIM].decode(operation.value)
            if 1 < iterations[at.tile, task["bd"]] < task["runs"]:
                return True
    return False


class BugReport:
    """One archive for all the rungs that fail in a session."""

    def __init__(self, config):
        self._config = config

    def require_ok(self, rung, row, advice):
        if row.status == "ok":
            return
        next_step = f"Try next: {advice.format(command=row.command)}"
        with zipfile.ZipFile(self._archive, "a", zipfile.ZIP_DEFLATED) as files:
            files.writestr(f"{rung}/row.json", row.to_json(date_format="iso", indent=1))
            if isinstance(row.evidence, str):
                for path in Path(row.evidence).iterdir():
                    files.write(path, f"{rung}/{path.name}")
        message = (
            f"{row.status}: {row.detail}\n{next_step}\nAttach {self._archive} to a bug report."
        )
        pytest.fail(message, pytrace=False)

    @cached_property
    def _archive(self):
        folder = self._config.getoption("npu_results")
        handle, path = tempfile.mkstemp(".zip", "_npubench-bring-up-", folder)
        report = "\n".join(check_up(self._config.getoption("xrt_python")).lines())
        with os.fdopen(handle, "wb") as file, zipfile.ZipFile(file, "w") as files:
            files.writestr("doctor.txt", report)
        return path
