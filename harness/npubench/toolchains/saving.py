"""Writes out what a build gave: a design for other programs to load, or a failed compile's log."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from npubench.files import atomic_write, prepare_folder
from npubench.matrix.case import Case
from npubench.matrix.keys import cells
from npubench.matrix.plan import Group, cases_of
from npubench.progress import progress_bar
from npubench.text import spell_shape
from npubench.toolchains.building import Built, Refused, Toolchains, build

FAILURES_FOLDER = "_failures"  # pandas passes over a name that starts with "_"

_log = logging.getLogger(__name__)


def write_designs(groups: Sequence[Group], out: Path) -> Iterator[Built | Refused]:
    """Each case that compiles gets the folder `out/CASE_ID`; of several builds, under its label."""
    toolchains, cases = Toolchains(), cases_of(groups)
    toolchains.require(cases)
    prepare_folder(out)
    several = len({case.compiler for case in cases} - {None}) > 1
    with progress_bar(len(cases)) as bar:
        for case in cases:
            bar.announce(f"compiling {case.title}")
            result = build(case, toolchains)
            if isinstance(result, Built):
                label = case.compiler.folder_name if case.compiler and several else ""
                _write(result, toolchains.for_case(case).commit, out / label / case.case_id)
            else:
                _, note = keep_log(result, out / FAILURES_FOLDER)
                result = replace(result, detail=f"{result.detail}\n{note}".rstrip())
            bar.advance()
            yield result


def _write(built: Built, commit: str | None, folder: Path) -> None:
    artifact = built.artifact
    description = {
        "case_id": built.case.case_id,
        "compiler": built.case.label,
        "commit": commit,
        **cells(artifact.keys),
        "padded_shape": spell_shape(artifact.padded_shape),
        "runnable": artifact.runnable,
        "binary_hash": artifact.binary_hash,
    }
    contents = {
        "design.xclbin": artifact.xclbin,
        "insts.bin": artifact.insts,
        "case.json": json.dumps(description, indent=2).encode() + b"\n",
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        with atomic_write(folder / name) as file:
            file.write(content)


def keep_log(refused: Refused, under: Path) -> tuple[str | None, str]:
    """Gives the folder with the input, commands and log of a failed compile, and a note on it."""
    if not refused.files:
        return None, ""
    folder = folder_of(refused.case, under)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in refused.files.items():
            (folder / name).write_text(text, "utf-8", errors="surrogateescape")
    except OSError as error:
        _log.warning("%s: cannot keep the compiler's log: %s", folder, error)
        return None, ""
    return str(folder), f"compile.log and commands.sh are in {folder}"


def folder_of(case: Case, under: Path) -> Path:
    return under / (case.compiler.folder_name if case.compiler else "") / case.case_id
