"""One npubench at a time on an NPU, whoever runs it."""

import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from npubench.backends.xrt.identity import Npu
from npubench.errors import UnavailableError

# Not TMPDIR, which differs between users and CI jobs.
_FOLDER = Path("/tmp" if os.name == "posix" else tempfile.gettempdir())

_log = logging.getLogger(__name__)


@contextmanager
def exclusive(npu: Npu) -> Iterator[None]:
    if npu.is_virtual:  # it times nothing, and each has the same address
        yield
        return
    path = _FOLDER / f"npubench-{re.sub(r'[^0-9a-zA-Z]', '-', npu.address)}.lock"
    lock = FileLock(path, mode=0o666)
    try:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            _log.warning("Waiting for another npubench to finish with the NPU (it holds %s)", path)
            lock.acquire()
    except OSError as error:
        raise UnavailableError(f"{path}: cannot lock the NPU: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
