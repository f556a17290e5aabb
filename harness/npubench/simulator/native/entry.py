"""A compiled function that Python calls. Its machine code is built once, and kept on disk."""

import ctypes
import hashlib
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from npubench.cache import cache_dir, cached_in
from npubench.errors import UnavailableError

SYMBOL = "npubench_entry"
RAISED = -1  # what the machine code gives for an exception

_HERE = Path(__file__).parent
_INTERPRETED = os.environ.get("NUMBA_DISABLE_JIT", "0") != "0"
_CHECKS_BOUNDS = os.environ.get("NUMBA_BOUNDSCHECK", "0") != "0"


class EntryPoint:
    """`function` takes flat arrays of these `dtypes`, or an int for None, and gives an int.

    It runs without the GIL. `sources` are all the files that decide what it compiles to, and
    `extensions` the modules that teach numba what else it calls.
    """

    def __init__(
        self,
        function: Callable[..., int],
        dtypes: Sequence[DTypeLike | None],
        sources: Sequence[Path],
        extensions: Sequence[str] = (),
    ) -> None:
        self.function, self._extensions = function, extensions
        self.dtypes = [None if dtype is None else np.dtype(dtype) for dtype in dtypes]
        # An editor locks a file with a dangling link of a like name.
        files = sorted(filter(Path.is_file, [*sources, *_HERE.glob("*.py")]))
        self.digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
        self._lock = Lock()
        self._call: Callable[..., int] | None = None

    def __call__(self, *arguments: Any) -> int:
        for argument, dtype in zip(arguments, self.dtypes, strict=True):
            if dtype is not None and not (
                argument.dtype == dtype and argument.ndim == 1 and argument.flags.c_contiguous
            ):
                raise TypeError(f"{self.function.__name__} needs flat, contiguous arrays")
        result = (self._call or self.load())(*arguments)
        if result == RAISED:
            raise IndexError(f"an index is out of bounds in {self.function.__module__}")
        return result

    def load(self) -> Callable[..., int]:
        """Compiles it first, if nobody has. That takes another process some seconds."""
        with self._lock:
            if self._call is None:
                # Arithmetic wraps and overflows as it does on a core, which numpy would warn of.
                plain = np.errstate(all="ignore")(self.function)
                self._call = plain if _INTERPRETED else self._link()
            return self._call

    def _link(self) -> Callable[..., int]:
        from llvmlite import binding as llvm

        machine = target_machine()
        host = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        variant = hashlib.sha256(repr((host, _CHECKS_BOUNDS)).encode()).hexdigest()[:16]
        path = _folder() / f"{self.function.__module__}.{variant}.o"
        key = self.digest, version("numba"), version("llvmlite"), sys.version
        code = cached_in(path, key, self._build)
        # The code lives as long as the engine.
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        kinds = (ctypes.c_int64 if dtype is None else ctypes.py_object for dtype in self.dtypes)
        return ctypes.CFUNCTYPE(ctypes.c_int64, *kinds)(self._engine.get_function_address(SYMBOL))

    def _build(self) -> bytes:
        builder = [sys.executable, "-P", "-m", f"{__package__}.build"]
        child = subprocess.run(
            [*builder, self.function.__module__, self.digest, *self._extensions],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if child.returncode:
            cause = child.stderr.decode(errors="replace").strip() or f"status {child.returncode}"
            raise UnavailableError(f"cannot compile {self.function.__module__}: {cause}")
        return child.stdout


def target_machine() -> Any:
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    features = llvm.get_host_cpu_features().flatten()
    return target.create_target_machine(llvm.get_host_cpu_name(), features, opt=3, jit=True)


def _folder() -> Path:
    """It belongs to the installation, so that an empty cache does not cost a compile."""
    beside = _HERE / "__pycache__"
    with suppress(OSError):
        beside.mkdir(exist_ok=True)
    return beside if os.access(beside, os.W_OK) else cache_dir() / "simulator"
