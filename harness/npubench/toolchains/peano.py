"""Building the core program with Peano, AMD's LLVM for AI Engine cores."""

import os
import shutil
import subprocess
from functools import cached_property
from importlib import metadata, resources
from pathlib import Path
from tempfile import TemporaryDirectory

from npubench.cache import cached
from npubench.errors import UnavailableError
from npubench.npu.core import CoreProgram
from npubench.npu.device import DEVICES
from npubench.npu.dtypes import DType
from npubench.npu.errors import FormatError
from npubench.npu.kernels import Kernel, block_shape, peano_kernel
from npubench.npu.parameters import CoreParameters
from npubench.toolchains.fingerprints import fingerprint

HOW_TO_INSTALL = (
    "run `pip install llvm-aie==22.0.0.2026092101+0006955e "
    "-f https://github.com/Xilinx/llvm-aie/releases/expanded_assets/nightly`, "
    "or set PEANO_INSTALL_DIR to the folder that holds Peano's bin/clang"
)

_FLAGS = (
    *("-std=gnu++17", "-O2", "-fno-exceptions", "-fno-rtti"),
    "-fno-builtin-memset",  # it would turn the vector loop that clears C into a scalar one
    "-fno-jump-tables",  # they are static data
    "-fstack-size-section",
    *("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"),
    "-Wl,-T,matmul.ld",
)
_TIMEOUT_S = 300
_SHOWN_ERROR_LINES = 12


class Peano:
    """One installation."""

    def __init__(self, root: Path):
        clang = shutil.which("clang", path=root.absolute() / "bin")
        if clang is None:
            raise UnavailableError(f"{root} has no bin/clang: {HOW_TO_INSTALL}")
        self.clang = Path(clang)

    @cached_property
    def version(self) -> str:
        """Names the commit, and so tells apart installations whose shared libraries differ."""
        return self.run("--version").partition("\n")[0]

    @cached_property
    def digest(self) -> str:
        return fingerprint([self.clang])

    def run(self, *arguments: str, folder: Path | None = None) -> str:
        try:
            finished = subprocess.run(
                [self.clang, *arguments],
                cwd=folder,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT_S,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UnavailableError(f"Peano's {self.clang} cannot be run: {error}") from None
        if finished.returncode:
            shown = "\n".join(finished.stderr.splitlines()[:_SHOWN_ERROR_LINES])
            raise UnavailableError(
                f"Peano's {self.clang} failed with status {finished.returncode}:\n{shown}"
            )
        return finished.stdout


def find_peano() -> Peano | None:
    """The installation in PEANO_INSTALL_DIR, else this Python's llvm-aie package, else None."""
    if folder := os.environ.get("PEANO_INSTALL_DIR"):
        return Peano(Path(folder))
    try:
        package = metadata.distribution("llvm-aie")
    except metadata.PackageNotFoundError:
        return None
    return Peano(Path(str(package.locate_file("llvm-aie"))))


def has_source(device: str, dtype: DType, kernel: Kernel) -> bool:
    """False for the kernels that exist only as a model in the simulator."""
    return kernel in (Kernel.SCALAR, peano_kernel(device, dtype))


def one_block(device: str, dtype: DType, out_dtype: DType, kernel: Kernel) -> CoreParameters:
    """The smallest core of this kind, for trying whether Peano works."""
    block = block_shape(device, dtype)
    return CoreParameters(block, block, dtype, out_dtype, kernel, trips=1)


def definitions(core: CoreParameters) -> list[str]:
    """The macros that select one program. Peano pipelines a loop only if it knows its bounds."""
    macros = {
        "INPUT": core.dtype,
        "OUTPUT": core.out_dtype,
        "VECTOR": int(core.kernel != Kernel.SCALAR),
        **{f"TILE_{axis}": size for axis, size in zip("MNK", core.tile, strict=True)},
        **{f"BLOCK_{axis}": size for axis, size in zip("MNK", core.block, strict=True)},
        "A_TRANSPOSED": int(core.a_transposed),
        "B_TRANSPOSED": int(core.b_transposed),
    }
    return [f"-DNPUBENCH_{name}={value}" for name, value in macros.items()]


def sources() -> dict[str, str]:
    folder = resources.files("npubench.kernels") / "core"
    return dict(sorted((file.name, file.read_text("utf-8")) for file in folder.iterdir()))


def core_program(peano: Peano, device: str, core: CoreParameters) -> CoreProgram:
    """It reads its trips, repeats, locks and buffers from the parameter block."""
    dtype, kernel = core.dtype, core.kernel
    if not has_source(device, dtype, kernel):
        raise UnavailableError(
            f"the {kernel} kernel for {dtype} on {device} exists only in the simulator"
        )
    from npubench.npu.core_elf import read_program  # elftools is slow to import

    target = f"--target={DEVICES[device].peano_target}"
    arguments = [target, *_FLAGS, *definitions(core)]
    files = sources()
    key = [peano.version, peano.digest, *arguments, *files, *files.values()]
    try:
        return read_program(cached("core-programs", key, lambda: _build(peano, arguments, files)))
    except FormatError as error:
        raise UnavailableError(
            f"Peano's {peano.clang} built a {kernel} core for {dtype} on {device} "
            f"that cannot be loaded: {error}"
        ) from None


def _build(peano: Peano, arguments: list[str], files: dict[str, str]) -> bytes:
    """Builds from a copy, which is the very text that the cache key was made from."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in files.items():
            (folder / file).write_text(text, "utf-8")
        peano.run(*arguments, "matmul.cc", "-o", "matmul.elf", folder=folder)
        return (folder / "matmul.elf").read_bytes()
