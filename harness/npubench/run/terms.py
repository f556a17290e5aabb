"""What must stay the same for all rows of a run, across a resumption and across workers."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from npubench.backends.remembering import simulator_digest
from npubench.cache import source_digest
from npubench.errors import UnavailableError
from npubench.matrix.case import Case
from npubench.matrix.reading import NO_MATRIX, MatrixSource
from npubench.run.settings import Settings
from npubench.toolchains.building import Toolchains
from npubench.toolchains.interface import fingerprint
from npubench.toolchains.iree_amd_aie import flags
from npubench.toolchains.peano import find_peano


class Terms(BaseModel):
    """Two runs are of one matrix if they share a name, and continue each other if all else agrees.

    `flags` hold values as typed, and `contents` hashes, under names that a message can use.
    """

    names: list[str]
    flags: dict[str, str | None]
    contents: dict[str, str]


def terms_of(
    matrix: MatrixSource,
    settings: Settings,
    cases: Sequence[Case],
    toolchains: Toolchains,
    measures: Callable[[str], bool],
) -> Terms:
    devices = {str(case.keys["device"]) for case in cases}
    contents = code_contents(cases, toolchains) | _file_contents(cases)
    for device in devices:
        profile = settings.selection.simulator.profile_for(device)
        contents[f"the timing profile for {device}"] = _digest([profile.model_dump_json()])
    given = {
        "--seed": settings.seed,
        "--backend": "xrt" if any(map(measures, devices)) else "sim",
        "--compiler": ", ".join(compiler.label for compiler in settings.compilers) or None,
        "--commit": settings.commit,
        "--jitter": settings.jitter,
        "--repeat-check": settings.repeat_check or None,
        "--timing-only": "" if settings.timing_only else None,
    }
    return Terms(
        names=list(_names(matrix, settings, cases)),
        flags={flag: None if value is None else str(value) for flag, value in given.items()},
        contents=contents,
    )


def code_contents(cases: Sequence[Case], toolchains: Toolchains) -> dict[str, str]:
    contents = {}
    for label, case in {case.label: case for case in cases}.items():
        if label == "builtin":
            packages = ("compiler", "npu", "toolchains", "kernels")
            contents["npubench's compiler"] = source_digest(*packages)
        elif case.compiler:  # its revision includes a hash of its files
            contents[f"the compiler {label}"] = str(toolchains.for_case(case).commit)
    return contents | {"npubench's simulator or check": simulator_digest()}


def _names(matrix: MatrixSource, settings: Settings, cases: Sequence[Case]) -> Iterator[str]:
    """The cases find a matrix that has moved, and the path one that has been edited."""
    yield _digest(case.case_id for case in cases)
    if not isinstance(matrix, Mapping) and matrix != NO_MATRIX:
        place = Path(matrix).resolve() if Path(matrix).is_file() else matrix
        part = sorted(settings.overrides.items()), settings.filters, settings.shard
        yield _digest([repr((str(place), *part, sorted(settings.case_ids)))])


def _file_contents(cases: Sequence[Case]) -> dict[str, str]:
    """What the rows depend on, although no case's id does."""
    parts: dict[str, set[str | bytes]] = defaultdict(set)
    for case in cases:
        if "mlir" in case.asked:
            parts[f"the MLIR of {case.title}"].add(case.workload.mlir)
        if case.binaries:
            parts[f"a binary of {case.title}"] |= {case.binaries.xclbin, case.binaries.insts}
        if "device" not in case.asked:
            parts["the default device"].add(str(case.keys["device"]))
    if any((case.label, case.keys["op"]) == ("builtin", "matmul") for case in cases):
        parts["Peano"].add(_peano_digest())
    setups = {(c.compiler, c.asked.get("flags"), c.asked.get("pipeline")): c for c in cases}
    for (compiler, _, pipeline), case in setups.items():
        if compiler:
            named = flags.files_named(flags.by_name(flags.flags_for(case, compiler.root)))
            given = [Path(str(pipeline).replace("{compiler}", compiler.label))] if pipeline else []
            name = f"Peano, or another file that the compiler {compiler.label} reads,"
            parts[name].add(fingerprint([*named, *given]))
    return {name: _digest(contents) for name, contents in parts.items()}


def _peano_digest() -> str:
    with suppress(UnavailableError):  # without it, matmuls are still simulated
        if peano := find_peano():
            return peano.digest + peano.version
    return ""


def _digest(parts: Iterable[str | bytes]) -> str:
    """Whatever their order."""
    encoded = {p if isinstance(p, bytes) else p.encode(errors="replace") for p in parts}
    return hashlib.sha256(b"\0".join(sorted(encoded))).hexdigest()[:16]
