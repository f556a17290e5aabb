"""Build products kept on disk under the hash of everything that went into them."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from npubench.errors import InputError

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_dir() -> Path:
    return Path(os.environ.get("NPUBENCH_CACHE") or user_cache_path("npubench"))


def cached(kind: str, key: Sequence[str], build: Callable[[], bytes]) -> bytes:
    """What `build` returns for `key`, built once however many threads and processes ask."""
    entry = cache_dir() / kind / hashlib.sha256(json.dumps(list(key)).encode()).hexdigest()
    lock = FileLock(entry.with_suffix(".lock"))
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise _unusable(error) from error
    try:
        content = _read(entry)
        if content is None:
            content = build()
            _write(entry, content)
        return content
    finally:
        lock.release()


def _read(entry: Path) -> bytes | None:
    """None if the entry is missing or damaged."""
    try:
        stored = entry.read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def _write(entry: Path, content: bytes) -> None:
    partial = entry.with_suffix(".partial")
    try:
        partial.write_bytes(hashlib.sha256(content).digest() + content)
        partial.replace(entry)
    except OSError as error:
        raise _unusable(error) from error


def _unusable(error: OSError) -> InputError:
    return InputError(
        f"{cache_dir()}: cannot write the cache: {error.strerror}. "
        "Set NPUBENCH_CACHE to a directory that you can write to"
    )
