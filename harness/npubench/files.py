"""Reading a user's file within a limit, and writing so that nobody ever reads half of one."""

import os
import re
import secrets
import tomllib
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO, TextIOWrapper
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

from npubench.errors import InputError

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_TOML_HINT = (
    """Words need straight quotes, as in "bf16", and a path with backslashes 'single ones'. """
    "true and false are in lower case"
)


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


def read_toml(path: Path, most_mib: int) -> dict[str, Any]:
    text = read_text(path, most_mib)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError("it is not valid TOML: its brackets nest too deeply") from None
    except ValueError as error:
        # With escapes, since a no-break space or a curly quote looks like the plain one.
        place = re.search(r"\(at line (\d+), ", str(error))
        line = text.split("\n")[int(place[1]) - 1].strip(" \t")[:80] if place else ""
        shown = f" in {line!a}" if line else ""
        raise InputError(f"it is not valid TOML: {error}{shown}. {_TOML_HINT}") from None


def decode_text(content: bytes) -> str:
    """With every line ending as a line feed."""
    refuse_utf16(content)
    try:
        return TextIOWrapper(BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise InputError(f"byte {error.start} is not UTF-8: save the file as UTF-8") from None


def refuse_utf16(content: bytes) -> None:
    """Windows PowerShell's `>` writes it."""
    if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise InputError("it is UTF-16 and not UTF-8: save the file as UTF-8")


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
