"""The content of a set of files, as one hash."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from npubench.cache import cached

_LARGE_BYTES = 16 * 2**20


def fingerprint(paths: Iterable[Path]) -> str:
    """What is no file is passed over."""
    digests = []
    for path in sorted({path.resolve() for path in paths if path.is_file()}):
        stat = path.stat()
        # Unlike the time of modification, no copy or archive can carry the time of change over.
        stamp = f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        digests.append(path.name.encode() + _remembered(path, stamp, stat.st_size > _LARGE_BYTES))
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


@cache
def _remembered(path: Path, stamp: str, is_large: bool) -> bytes:
    """A compiler's library can be gigabytes, so it is read once for each time that it changes."""
    return (
        cached("digests", (str(path), stamp), lambda: _digest(path)) if is_large else _digest(path)
    )


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
