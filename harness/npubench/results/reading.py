"""A user's table or history, read within a limit."""

import json
from pathlib import Path
from typing import Any

from npubench.errors import InputError


def read_bounded(path: Path, most_mib: int) -> bytes:
    """The caller names the file."""
    try:
        if path.stat().st_size > most_mib << 20:
            raise InputError(f"it is over the limit of {most_mib} MiB for such a file")
        return path.read_bytes()
    except OSError as error:
        raise InputError(error.strerror) from None


def parse_json(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from None
