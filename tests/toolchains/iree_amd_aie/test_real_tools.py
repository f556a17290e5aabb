"""The wheels' own iree-compile and iree-opt, which have everything but the amd-aie target."""

import numpy as np
import pytest
from iree import runtime

from npubench.matrix.compilers import Compiler
from npubench.toolchains.interface import CompileError, UnsupportedError
from npubench.toolchains.iree_amd_aie import unregistered
from npubench.toolchains.iree_amd_aie.compilation import MODULE, Compilation
from npubench.toolchains.iree_amd_aie.installation import Installation
from npubench.toolchains.iree_amd_aie.ir_facts import kernel_arguments
from npubench.toolchains.iree_amd_aie.pass_pipeline import read_pipeline
from npubench.toolchains.iree_amd_aie.workspace import LOG, SOURCE, workspace
from npubench.workloads.reader import from_text
from tests.toolchains.iree_amd_aie.fused import WITH_BIAS
from tests.toolchains.iree_amd_aie.stand_in import WHEEL_TOOLS

CPU = (
    *("--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic"),
    *("--iree-scheduling-optimize-bindings=false", "--iree-hal-memoization=false"),
    "--iree-hal-indirect-command-buffers=false",
)
CPU_PIPELINE = (
    "hal.executable.variant(builtin.module(iree-codegen-llvmcpu-lowering-pipeline),"
    "iree-codegen-translation-postprocessing-pipeline)"
)
WHEELS = Installation(Compiler("wheels", WHEEL_TOOLS))


@pytest.mark.slow
def test_three_stages_give_a_module_that_computes_the_function():
    compilation = Compilation(WHEELS, WITH_BIAS, CPU, inputs="")
    with workspace(WITH_BIAS, 300) as space:
        compilation.configure(space)
        compilation.translate_and_finish(space, read_pipeline(CPU_PIPELINE))
        configured, binary = space.read("configured.mlir"), (space.folder / MODULE).read_bytes()
    context = runtime.SystemContext(config=runtime.Config("local-sync"))
    context.add_vm_module(runtime.VmModule.copy_buffer(context.instance, binary))
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-128, 128, shape, np.int8) for shape in ((32, 64), (64, 32)))
    bias = np.arange(32, dtype=np.int32)
    result = context.modules.module.fused(bias, b, a).to_host()
    assert np.array_equal(result, a.astype(int) @ b + bias)
    workload = from_text(WITH_BIAS, "", any_dispatch=True)
    assert kernel_arguments(configured, workload) == (2, 1, 0, 3)


@pytest.mark.slow
def test_two_dispatches_are_refused():
    text = """!T = tensor<8x8xf32>
    func.func @f(%a: !T) -> !T {
      %zeros = arith.constant dense<0.0> : !T
      %b = linalg.matmul ins(%a, %a : !T, !T) outs(%zeros : !T) -> !T
      %c = linalg.matmul ins(%b, %a : !T, !T) outs(%zeros : !T) -> !T
      return %c : !T
    }"""
    with pytest.raises(UnsupportedError, match="2 dispatches"):
        Compilation(WHEELS, text, CPU, inputs="").plain()


def test_the_script_lowers_vector_code_in_place_of_the_pass_that_iree_opt_lacks():
    text = """hal.executable @e { hal.executable.variant @v target(<"a", "b">) { builtin.module {
      func.func @f(%from: memref<64xf32>, %to: memref<8x4x4xf32>, %i: index, %s: f32) {
        %v = vector.transfer_read %from[%i], %s {in_bounds = [true]} : memref<64xf32>, vector<4xf32>
        %w = vector.broadcast %s : f32 to vector<4xf32>
        %x = arith.addf %v, %w : vector<4xf32>
        vector.transfer_write %x, %to[%i, %i, %i] {in_bounds = [true]}
            : vector<4xf32>, memref<8x4x4xf32>
        return
      }
    }}}"""
    pipeline = read_pipeline("builtin.module(convert-vector-to-llvm,convert-arith-to-llvm)")
    with workspace(text, 300) as space:
        with pytest.raises(CompileError) as refusal:
            space.run(WHEELS.iree_opt, SOURCE, f"--pass-pipeline={pipeline}")
        assert unregistered.lacks_conversions(refusal.value.files[LOG])
        pipeline = unregistered.with_substitutes(pipeline)
        for name, script in unregistered.scripts_of(pipeline).items():
            space.write(name, script)
        lowered = space.run(WHEELS.iree_opt, SOURCE, f"--pass-pipeline={pipeline}")
    assert "llvm.load" in lowered and "llvm.store" in lowered and "vector." not in lowered


@pytest.mark.parametrize("command", [["run", "--backend", "sim"], ["compile", "--out", "out"]])
@pytest.mark.slow
def test_the_wheels_lack_the_target(cli, tmp_path, command):
    finished = cli(*command, "smoke", "--compiler", f"wheels={WHEEL_TOOLS.parent}")
    assert finished.status == 3
    assert "lacks the amd-aie target" in finished.err
    assert [path.name for path in tmp_path.iterdir()] == ["peano"]
