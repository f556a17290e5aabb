"""Products kept on disk under the hash of everything that went into them."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from npubench.errors import InputError
from npubench.files import atomic_write

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_DEFAULT_BYTES = 2 << 30
_BLOCK_BYTES = 4096  # the least that a file takes on disk
_ENTRIES = "*/" + "[0-9a-f]" * 64  # whatever else the folder holds is not ours to delete

# By folder and limit: what this process may still write before it must measure the cache again.
_allowance: dict[tuple[Path, int], int] = {}

_log = logging.getLogger(__name__)


def cache_dir() -> Path:
    return Path(os.environ.get("NPUBENCH_CACHE") or user_cache_path("npubench"))


def cache_limit() -> int:
    """In bytes."""
    text = os.environ.get("NPUBENCH_CACHE_SIZE")
    if not text:
        return _DEFAULT_BYTES
    import humanfriendly  # slow to import, and the size is seldom set

    try:
        return int(humanfriendly.parse_size(text, binary=True))
    except humanfriendly.InvalidSize:
        raise InputError(
            f"NPUBENCH_CACHE_SIZE is '{text}': write a size such as 500M or 20G"
        ) from None


def cached(kind: str, key: Sequence[str], build: Callable[[], bytes]) -> bytes:
    """What `build` returns for `key`, built once however many threads and processes ask.

    A cache that cannot be written to costs time, and is no fault of the case.
    """
    with _locked(_entry(kind, key)):
        content = recall(kind, key)
        if content is None:
            content = build()
            remember(kind, key, content)
        return content


def cached_in(path: Path, key: Sequence[str], build: Callable[[], bytes]) -> bytes:
    """As `cached`, in a file that holds only the latest product and is never trimmed."""

    def checksum(content: bytes) -> bytes:
        return hashlib.sha256(json.dumps(list(key)).encode() + content).digest()

    with _locked(path):
        with suppress(OSError):
            stored = path.read_bytes()
            if checksum(content := stored[_CHECKSUM_BYTES:]) == stored[:_CHECKSUM_BYTES]:
                return content
        content = build()
        with suppress(OSError), atomic_write(path) as file:
            file.write(checksum(content) + content)
        return content


def recall(kind: str, key: Sequence[str]) -> bytes | None:
    """None if the entry is missing or damaged."""
    entry = _entry(kind, key)
    try:
        stored = entry.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(entry)  # the entries unused for longest go first
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def remember(kind: str, key: Sequence[str], content: bytes) -> None:
    """A full disk costs the entry, and not the work that made it."""
    entry, stored = _entry(kind, key), hashlib.sha256(content).digest() + content
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(entry) as file:
            file.write(stored)
    except OSError as error:
        _warn_once(_unusable(cache_dir(), error.strerror))
        return
    place = cache_dir(), cache_limit()
    allowance = _allowance.get(place, 0) - _on_disk(len(stored))
    _allowance[place] = allowance if allowance >= 0 else _trim(*place)


def _locked(path: Path) -> AbstractContextManager[object]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(path.with_suffix(".lock")).acquire()
    except OSError as error:
        _warn_once(_unusable(cache_dir(), error.strerror))
        return nullcontext()


def _entry(kind: str, key: Sequence[str]) -> Path:
    return cache_dir() / kind / hashlib.sha256(json.dumps(list(key)).encode()).hexdigest()


def _trim(folder: Path, limit: int) -> int:
    """Leaves a tenth of the limit free, and gives that much as the allowance."""
    entries = []
    for entry in folder.glob(_ENTRIES):
        with suppress(OSError):  # another process is trimming too
            status = entry.stat()
            entries.append((status.st_mtime_ns, _on_disk(status.st_size), entry))
    headroom = limit // 10
    excess = sum(size for _, size, _ in entries) - (limit - headroom)
    for _, size, entry in sorted(entries):
        if excess <= 0:
            break
        with suppress(OSError):
            entry.unlink()
            entry.with_suffix(".lock").unlink()
        excess -= size
    return headroom


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES


def _unusable(folder: Path, cause: str | None) -> str:
    return (
        f"{folder}: cannot write the cache: {cause}. "
        "Set NPUBENCH_CACHE to a directory that you can write to"
    )


@cache
def _warn_once(message: str) -> None:
    _log.warning("%s", message)
