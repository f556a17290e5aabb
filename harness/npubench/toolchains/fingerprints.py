"""What tells one build of a compiler from another: its files' contents, or its commit."""

import hashlib
import json
import os
import subprocess
from collections.abc import Iterable
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from npubench.cache import cached

_LARGE_BYTES = 16 * 2**20
_SOURCE_FOLDERS = ("harness", "kernels")


def revision_of(checkout: Path) -> str:
    """Its commit, and a hash of any uncommitted source. Without git, what was installed."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "--git-dir=.git", *arguments]
        return os.fsdecode(subprocess.check_output(command, cwd=checkout, stderr=subprocess.PIPE))

    try:
        commit = git("rev-parse", "HEAD")[:12]
        status = git("status", "--porcelain", "-z", "-uall", "--no-renames", *_SOURCE_FOLDERS)
    except (OSError, subprocess.CalledProcessError):
        return _installed_revision()
    names = sorted(entry[3:] for entry in status.split("\0") if entry)
    edits = repr([(name, fingerprint([checkout / name])) for name in names])
    return f"{commit}+{hashlib.sha256(edits.encode()).hexdigest()[:8]}" if names else commit


def _installed_revision() -> str:
    """An installer that took it from a git URL has noted the commit."""
    installed = distribution("npubench")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    return str(origin.get("vcs_info", {}).get("commit_id", ""))[:12] or f"v{installed.version}"


def fingerprint(paths: Iterable[Path]) -> str:
    """The names and contents of these files, as one hash. What is no file is passed over."""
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
