"""Runs that are kept but not used.

Each has a marker file of its own, which holds the reason, so that markers merge by copying as
runs do. Their folder's name starts with "_", which hides it from plain pandas.
"""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, unquote

from npubench.files import atomic_write, prepare_folder

_MARKERS = "_excluded"


def excluded_runs(folder: Path) -> dict[str, str]:
    """The reason for each."""
    return {
        unquote(marker.stem): marker.read_text(encoding="utf-8", errors="replace").strip()
        for marker in sorted(_markers(folder))
    }


def exclude(folder: Path, run_id: str, reason: str) -> None:
    prepare_folder(folder / _MARKERS)
    with atomic_write(folder / _MARKERS / f"{quote(run_id, safe='')}.txt") as file:
        file.write(f"{reason}\n".encode(errors="replace"))


def restore(folder: Path, run_id: str) -> None:
    for marker in list(_markers(folder)):
        if unquote(marker.stem) == run_id:
            marker.unlink()


def _markers(folder: Path) -> Iterator[Path]:
    """Another history may have been copied in whole, as a subfolder."""
    return folder.glob(f"**/{_MARKERS}/*.txt")
