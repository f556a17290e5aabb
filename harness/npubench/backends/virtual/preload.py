"""Builds the library that leads XRT to the virtual NPU, and says what that needs."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from npubench.errors import UnavailableError

INSTALL_XRT = (
    "install XRT with its NPU plug-in. On Debian and Ubuntu that is libxrt-npu2, with python3-xrt "
    "for a Python program or libxrt-dev for a C++ one; Debian 13 has them in its backports"
)
_INSTALL_COMPILER = "install one, as with `sudo apt-get install gcc libc6-dev`"
_COMPILERS = ("cc", "gcc", "clang")
# The library defines functions that these settings would rename, and must see a null path.
_FLAGS = (
    *("-shared", "-fPIC", "-pthread", "-U_FORTIFY_SOURCE", "-U_FILE_OFFSET_BITS"),
    "-fno-delete-null-pointer-checks",
)


@cache
def library() -> bytes:
    if sys.platform != "linux":
        raise UnavailableError("emulate needs Linux: run it in WSL 2, a container or a VM")
    compiler = next(filter(None, map(shutil.which, _COMPILERS)), None)
    if compiler is None:
        raise UnavailableError(
            f"emulate needs a C compiler, and none of {', '.join(_COMPILERS)} is on the PATH: "
            + _INSTALL_COMPILER
        )
    with TemporaryDirectory() as folder:
        source, built = Path(__file__).with_suffix(".c"), Path(folder, "preload.so")
        command = [compiler, *_FLAGS, str(source), "-o", str(built), "-ldl"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise UnavailableError(
                f"emulate needs a C compiler with the C library's headers: {_INSTALL_COMPILER}. "
                f"{compiler} says:\n{done.stderr.strip()}"
            )
        return built.read_bytes()


def check_folder(folder: Path) -> None:
    """The loader would pass over the library, and leave the command with the machine's own NPU."""
    if {" ", ":"} & set(str(folder)) or os.statvfs(folder).f_flag & os.ST_NOEXEC:
        raise UnavailableError(
            f"{folder.parent}: emulate cannot preload a library from here. Set TMPDIR to a folder "
            "that has no space or colon in its path, and is not mounted noexec"
        )
