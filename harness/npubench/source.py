"""npubench's own source files. A checkout changes and keeps its version, so they are its name."""

import hashlib
import os
import time
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path

EVERYTHING = ("", "kernels")  # in a checkout, the kernels lie outside the package

_ENDINGS = (".py", ".mlir", ".cc", ".h", ".ld", ".toml")
_IMPORTED_NS = time.time_ns()


@cache
def source_digest(*packages: str) -> str:
    digest = hashlib.sha256()
    for name, path in _sources(packages):
        digest.update(name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def was_edited() -> bool:
    """Since `import npubench`. The code that runs may then not be the code that is hashed."""
    now = time.time_ns()  # a later time comes from another machine's clock
    return any(_IMPORTED_NS < path.stat().st_ctime_ns <= now for _, path in _sources(EVERYTHING))


def _sources(packages: tuple[str, ...]) -> Iterator[tuple[str, Path]]:
    """Without hidden files, such as the dangling link with which an editor locks one."""
    for package in packages:
        folder = str(files(f"npubench.{package}".rstrip(".")))
        paths = (
            f"{parent}/{name}"
            for parent, _, names in os.walk(folder)
            for name in names
            if name.endswith(_ENDINGS) and not name.startswith(".")
        )
        yield from ((path.removeprefix(folder), Path(path)) for path in sorted(paths))
