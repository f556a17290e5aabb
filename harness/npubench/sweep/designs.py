"""Writes compiled designs out, for other programs to load."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from npubench.cases.keys import cells
from npubench.files import atomic_write, prepare_folder
from npubench.sweep.building import Built, Refused, build
from npubench.sweep.plan import Group
from npubench.sweep.progress import progress_bar
from npubench.sweep.rows import geometry
from npubench.toolchains.selection import Toolchains


def write_designs(groups: Sequence[Group], out: Path) -> Iterator[Built | Refused]:
    """Each case that compiles gets the folder `out/CASE_ID`."""
    prepare_folder(out)
    toolchains = Toolchains()
    cases = [case for group in groups for case in group.cases]
    with progress_bar(len(cases)) as bar:
        for case in cases:
            bar.announce(f"compiling {case.title}")
            result = build(case, toolchains)
            if isinstance(result, Built):
                _write(result, out / case.case_id)
            bar.advance()
            yield result


def _write(built: Built, folder: Path) -> None:
    artifact = built.artifact
    description = {
        "case_id": built.case.case_id,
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
    folder.mkdir(exist_ok=True)
    for name, content in contents.items():
        with atomic_write(folder / name) as file:
            file.write(content)
