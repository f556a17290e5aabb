"""Reading a user's file within a limit, and writing so that nobody ever reads half of one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO, TextIOWrapper
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from npubench.errors import InputError

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def read_bounded(path: Path, most_mib: int) -> bytes:
    """Raises InputError with the cause. The caller names the file."""
    try:
        with path.open("rb") as file:
            # A pipe has no size, so only reading it tells.
            is_large = os.fstat(file.fileno()).st_size > most_mib << 20
            content = b"" if is_large else file.read((most_mib << 20) + 1)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    if is_large or len(content) > most_mib << 20:
        raise InputError(f"it is over the limit of {most_mib} MiB for such a file")
    if content.startswith(_LFS_POINTER):
        raise InputError("it is a Git LFS pointer, and not the file itself: run `git lfs pull`")
    return content


def read_text(path: Path, most_mib: int) -> str:
    return decode_text(read_bounded(path, most_mib))


def decode_text(content: bytes) -> str:
    """With every line ending as a line feed."""
    try:
        return TextIOWrapper(BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise InputError(f"byte {error.start} is not UTF-8: save the file as UTF-8") from None


def prepare_folder(folder: Path) -> None:
    """Makes the folder, and proves before any work that it can be written to."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder, prefix=".").close()
    except FileExistsError:
        raise InputError(f"{folder}: it is a file, and a folder is needed") from None
    except OSError as error:
        raise InputError(f"{folder}: cannot write there: {error.strerror}") from None


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """The file appears whole when the block ends. Until then its name starts with a dot."""
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
