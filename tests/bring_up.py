"""What the bring-up ladder needs beside the product: a core that copies, and a failure's report."""

import struct
import tempfile
import zipfile
from pathlib import Path

import pytest

from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.npu.core import CoreProgram
from npubench.npu.device import DEVICES
from npubench.npu.dtypes import DType
from npubench.npu.isa import assemble, instruction_set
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


def require_ok(config, row, advice):
    """A rung that fails says what to try next, and leaves one archive."""
    if row.status == "ok":
        return
    folder = config.getoption("npu_results") or tempfile.mkdtemp(prefix="npubench-")
    archive = Path(folder, f"_bring-up-{row.case_id}.zip").absolute()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as files:
        files.writestr("row.json", row.to_json(date_format="iso", indent=1))
        files.writestr("doctor.txt", "\n".join(check_up(config.getoption("xrt_python")).lines()))
        if isinstance(row.evidence, str):
            for path in Path(row.evidence).iterdir():
                files.write(path, f"evidence/{path.name}")
    pytest.fail(
        f"{row.status}: {row.detail}\nTry next: {advice}\nAttach {archive} to a bug report.",
        pytrace=False,
    )
