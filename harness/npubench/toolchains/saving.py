"""Writes out what a build gave: a design for other programs to load, or a failed compile's log."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from npubench.errors import InputError
from npubench.files import atomic_write, prepare_folder
from npubench.matrix.case import Case
from npubench.matrix.plan import Group, cases_of
from npubench.progress import progress_bar
from npubench.toolchains.building import Built, Refused, Toolchains, build
from npubench.toolchains.bundle.contents import CASE_FILE, bundle_files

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
                save_bundle(result, toolchains.for_case(case).commit, out / label / case.case_id)
            else:
                _, note = keep_log(result, out / FAILURES_FOLDER)
                result = replace(result, detail=f"{result.detail}\n{note}".rstrip())
            bar.advance()
            yield result


def save_bundle(built: Built, commit: str | None, folder: Path) -> None:
    """It replaces an earlier bundle, but not files of the same names in any other folder."""
    contents = bundle_files(built, commit)
    prepare_folder(folder)
    if not (folder / CASE_FILE).is_file():
        for name, content in contents.items():
            if (path := folder / name).is_file() and path.read_bytes() != content:
                raise InputError(f"{path} would be overwritten: choose another folder")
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
