"""Finding Peano, building with it and loading its ELF file, with a stand-in compiler."""

import re
import struct
from importlib import metadata

import pytest

from npubench.compiler.errors import IllegalError
from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.errors import UnavailableError
from npubench.matrix.plan import plan
from npubench.npu import cdo, pdi, xclbin
from npubench.npu.core_elf import LIBRARY_STACK_BYTES
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel
from npubench.npu.parameters import BLOCK_BYTES
from npubench.npu.registers import Role, locate
from npubench.toolchains import peano
from npubench.toolchains.builtin import Builtin
from npubench.toolchains.peano import Peano, core_program, find_peano, one_block
from npubench.workloads.operations import Matmul
from tests.core.stand_in import CODE, FRAMES, calls, install, program_elf
from tests.npu.elf_writer import Section


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("NPUBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("PEANO_INSTALL_DIR", raising=False)
    return install(tmp_path / "site packages" / "llvm-aie")


def build(root, device="npu1", out_dtype=DType.I32, kernel=Kernel.VECTOR):
    return core_program(Peano(root), device, one_block(device, DType.I8, out_dtype, kernel))


def test_nothing_is_found_without_the_package(root):
    if any(metadata.distributions(name="llvm-aie")):
        pytest.skip("llvm-aie is installed")
    assert find_peano() is None


def test_the_package_is_found_and_the_variable_wins(root, tmp_path, monkeypatch):
    record = root.parent / "llvm_aie-1.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: llvm-aie\nVersion: 1\n")
    monkeypatch.syspath_prepend(root.parent)
    assert find_peano().clang == root / "bin" / "clang"

    install(tmp_path / "other", version="another clang\nTarget: aie2")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PEANO_INSTALL_DIR", "other")
    assert find_peano().version == "another clang"
    assert core_program(
        find_peano(), "npu1", one_block("npu1", DType.I8, DType.I32, Kernel.SCALAR)
    ).code


def test_a_wrong_variable_is_an_error(root, monkeypatch):
    monkeypatch.setenv("PEANO_INSTALL_DIR", str(root.parent))
    with pytest.raises(UnavailableError, match=r"has no bin/clang.*PEANO_INSTALL_DIR"):
        find_peano()


def test_code_and_stack_come_from_the_elf(root):
    code, stack_bytes = build(root)
    assert struct.pack(f"<{len(code)}I", *code) == CODE + b"\0\0"
    assert stack_bytes == sum(FRAMES) + LIBRARY_STACK_BYTES


@pytest.mark.parametrize(("device", "target", "m"), [("npu1", "aie2", 4), ("npu4", "aie2p", 8)])
def test_arguments(root, device, target, m):
    build(root, device)
    (arguments,) = calls(root)
    wanted = f"--target={target}-none-unknown-elf", f"-DNPUBENCH_BLOCK_M={m}"
    assert {*wanted, "-fstack-size-section", "matmul.cc"} <= set(arguments)


def test_a_case_is_built_for_its_own_tile_and_transposition(root, monkeypatch):
    monkeypatch.setenv("PEANO_INSTALL_DIR", str(root))
    keys = {"shape": "64x64x64", "tile": "16x32x64", "b_layout": "col", "kernel": "vector"}
    (group,) = plan({"workload": [keys]}, {})
    assert Builtin().build(group.cases[0]).runnable
    macros = "TILE_M=16", "TILE_N=32", "TILE_K=64", "A_TRANSPOSED=0", "B_TRANSPOSED=1"
    assert {f"-DNPUBENCH_{macro}" for macro in macros} <= set(calls(root)[-1])


def test_the_stack_starts_where_the_parameter_block_ends():
    start = re.search(r"_DM_stack = data_memory \+ (\d+);", peano.sources()["matmul.ld"])
    assert int(start[1]) == BLOCK_BYTES


def test_a_program_is_built_again_only_if_something_changed(root, monkeypatch):
    def builds_after(**changes):
        build(root, **changes)
        return len(calls(root))

    assert (builds_after(), builds_after()) == (1, 1)
    assert builds_after(out_dtype=DType.I8) == 2
    assert builds_after(kernel=Kernel.SCALAR) == 3
    install(root, version="stand-in clang 2")
    assert builds_after() == 4
    with (root / "bin" / "clang").open("a") as clang:
        clang.write("# rebuilt\n")
    assert builds_after() == 5
    edited = peano.sources() | {"tiles.h": "// edited"}
    monkeypatch.setattr(peano, "sources", lambda: edited)
    assert (builds_after(), builds_after()) == (6, 6)


def test_a_failed_build_shows_the_compilers_message_and_is_not_cached(root):
    install(root, error="matmul.cc:1:1: error: no such intrinsic")
    with pytest.raises(UnavailableError, match=r"status 1:\nmatmul\.cc:1:1: error: no such"):
        build(root)
    assert build(install(root)).code


def test_a_compiler_that_cannot_start(root):
    (root / "bin" / "clang").write_bytes(b"for another machine")
    with pytest.raises(UnavailableError, match="cannot be run"):
        build(root)


@pytest.mark.parametrize("kernel", [Kernel.TUNED_CHESS, Kernel.VECTOR_BFP16])
def test_a_kernel_without_source_is_refused(root, kernel):
    with pytest.raises(UnavailableError, match="only in the simulator"):
        build(root, kernel=kernel)


def test_a_full_program_memory_and_sections_that_load_nothing_are_fine(root):
    harmless = Section(".comment", b"clang"), Section(".data", b"", flags=3)
    install(root, program_elf(bytes(16384), more_sections=harmless))
    assert len(build(root).code) == 4096


UNLOADABLE = {
    "code takes 16386 bytes": program_elf(bytes(16386)),
    "stack of 70192 bytes": program_elf(frames=[70000]),
    "stack cannot be checked": program_elf(frames=[]),
    ".rodata section .* would overlap": program_elf(more_sections=[Section(".rodata", b"1", 1, 2)]),
    ".bss section .* would overlap": program_elf(more_sections=[Section(".bss", b"1", 8, 3)]),
    "does not start at address 0": program_elf(entry=16),
    "not for an AI Engine": program_elf(machine=62),
    "truncated": program_elf()[:-20],
}


@pytest.mark.parametrize("message", UNLOADABLE)
def test_an_unloadable_program_is_refused(root, message):
    with pytest.raises(UnavailableError, match=message):
        build(install(root, UNLOADABLE[message]))


def compile_with(program):
    matmul = Matmul(m=64, n=64, k=64, dtype=DType.I8, out_dtype=DType.I32)
    return compile_design(matmul, Options(device="npu1", grid=(2, 2)), lambda core: program)


def test_the_cdo_loads_the_program_into_every_core(root):
    program = build(root)
    design = compile_with(program)
    commands = cdo.decode(pdi.unwrap(xclbin.decode(design.xclbin).pdi))
    loads = [command for command in commands if locate(command.address).role is Role.PROGRAM]
    assert len({load.address for load in loads}) == 4
    assert {load.data for load in loads} == {program.code}


def test_a_stack_that_would_reach_a_buffer_is_refused(root):
    with pytest.raises(IllegalError, match="bytes of stack"):
        compile_with(build(install(root, program_elf(frames=[65000]))))
