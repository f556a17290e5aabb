"""Writes compiled designs out, for other programs to load."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from npubench.backends.interface import Outcome
from npubench.files import atomic_write, prepare_folder
from npubench.matrix.keys import cells
from npubench.matrix.plan import Group
from npubench.progress import progress_bar
from npubench.run.evidence import keep_log, with_log
from npubench.run.rows import geometry
from npubench.toolchains.building import Built, Refused, Toolchains, build


def write_designs(groups: Sequence[Group], out: Path) -> Iterator[Built | Refused]:
    """Each case that compiles gets the folder `out/CASE_ID`; of several builds, under its label."""
    toolchains = Toolchains()
    cases = [case for group in groups for case in group.cases]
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
                noted = with_log(Outcome(result.status, result.detail), keep_log(result, out))
                result = replace(result, detail=noted.detail)
            bar.advance()
            yield result


def _write(built: Built, commit: str | None, folder: Path) -> None:
    artifact = built.artifact
    description = {
        "case_id": built.case.case_id,
        "compiler": built.case.label,
        "commit": commit,
        **cells(artifact.keys),
        **geometry(artifact),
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
