"""The builds of iree-amd-aie that the user names with `--compiler`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import isfinite
from os import PathLike
from os.path import expanduser
from pathlib import Path
from urllib.parse import quote

from npubench.errors import InputError

COMPILE_TIMEOUT_S = 600.0

_MOST_LABEL = 40


@dataclass(frozen=True)
class Compiler:
    label: str
    root: Path  # absolute
    timeout_s: float = COMPILE_TIMEOUT_S

    @property
    def folder_name(self) -> str:
        """A label is often a branch's name, with a slash."""
        return quote(self.label, safe="")


def parse_compilers(arguments: Iterable[str]) -> dict[str, str]:
    folders: dict[str, str] = {}
    for argument in arguments:
        label, _, folder = argument.partition("=")
        if not label or not folder:
            raise InputError(f"--compiler {argument}: write LABEL=DIR, such as main=iree-install")
        if label in folders:
            raise InputError(f"--compiler {argument}: the label '{label}' is given twice")
        folders[label] = folder
    return folders


def compilers_of(
    folders: Mapping[str, str | PathLike[str]], timeout_s: float
) -> tuple[Compiler, ...]:
    if not (isfinite(timeout_s) and timeout_s > 0):
        raise InputError(f"--compile-timeout must be more than 0 seconds, not {timeout_s}")
    for label in folders:
        if label in ("builtin", "prebuilt"):
            raise InputError(f"--compiler {label}: that label is npubench's own; choose another")
        if not (label[:1].isalnum() and label.isprintable() and len(label) <= _MOST_LABEL):
            raise InputError(
                f"--compiler {label}: a label starts with a letter or digit, "
                f"and has at most {_MOST_LABEL} printable characters"
            )
    return tuple(
        Compiler(label, Path(expanduser(folder)).absolute(), timeout_s)  # noqa: PTH111  (it never raises)
        for label, folder in folders.items()
    )
