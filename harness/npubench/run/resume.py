"""What a run was started with, so that `--resume` finds it and continues under the same terms."""

import hashlib
import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from npubench.backends.remembering import simulator_digest
from npubench.errors import InputError
from npubench.files import atomic_write, prepare_folder
from npubench.matrix.case import Case
from npubench.matrix.plan import Group, cases_of
from npubench.matrix.reading import NO_MATRIX
from npubench.matrix.subsets import Shard
from npubench.run.execute import Executor
from npubench.run.settings import FLAGS, Settings, flag_name
from npubench.source import source_digest
from npubench.store.damage import RECORDS
from npubench.store.folder import RunWriter, load, new_run_id
from npubench.store.row import SCHEMA, Cells
from npubench.toolchains.building import Toolchains

_UNMIXED = (
    "and one run must not mix two versions. Restore it, or leave out --resume to start a new run"
)

_log = logging.getLogger(__name__)


class Terms(BaseModel):
    """Two runs are of one matrix if they share a name, and continue each other if all else agrees.

    `flags` hold values as typed, and `contents` hashes, under names that a message can use.
    """

    names: list[str]
    flags: dict[str, str | None]
    contents: dict[str, str]


class _Record(Terms):
    started_ns: int


@dataclass(frozen=True)
class Earlier:
    run_id: str
    rows: list[Cells]
    record: _Record


def terms_of(executor: Executor, groups: Sequence[Group]) -> Terms:
    cases = cases_of(groups)
    settings, backends = executor.settings, executor.backends
    devices = {str(case.keys["device"]) for case in cases}
    contents = code_contents(cases, executor.toolchains)
    contents |= _file_contents(cases, executor.toolchains)
    for group in groups:
        # Which variant is the default follows from them.
        first = group.cases[0]
        name = f"the set of keys swept for {first.title} on {first.keys['device']}"
        contents[name] = _digest(group.swept)
    for device in devices:
        profile = backends.simulator.profile_for(device)
        contents[f"the timing profile for {device}"] = _digest([profile.model_dump_json()])
    flags = {
        "--seed": str(settings.seed),
        "--backend": "xrt" if any(map(backends.measures, devices)) else "sim",
        "--compiler": ", ".join(compiler.label for compiler in settings.compilers) or None,
    }
    for name in (name for name, flag in FLAGS.items() if flag.in_terms):
        words = settings.typed(name)
        flags[flag_name(name)] = "".join(words[1:]) if words else None
    return Terms(names=list(_names(settings, cases)), flags=flags, contents=contents)


def code_contents(cases: Sequence[Case], toolchains: Toolchains) -> dict[str, str]:
    contents = {}
    for label, case in {case.label: case for case in cases}.items():
        if label == "builtin":
            packages = ("compiler", "npu", "toolchains", "kernels")
            contents["npubench's compiler"] = source_digest(*packages)
        elif case.compiler:  # its revision includes a hash of its files
            contents[f"the compiler {label}"] = str(toolchains.for_case(case).commit)
    return contents | {"npubench's simulator or check": simulator_digest()}


def find_earlier(results: Path, terms: Terms) -> Earlier | None:
    """The latest run of this matrix that has a row. Raises InputError if its terms differ."""
    records = {
        run_id: record for run_id, record in _records(results) if {*record.names} & {*terms.names}
    }
    if not records:
        return None
    newest_first = sorted(records, key=lambda run_id: -records[run_id].started_ns)
    with _alone(results, newest_first[0]):
        history = load(results)
    for run_id in newest_first:
        if len(rows := history[history["run_id"] == run_id]):
            _require_same(run_id, records[run_id], terms)
            table = pa.Table.from_pandas(rows, SCHEMA, preserve_index=False)
            return Earlier(run_id, table.to_pylist(), records[run_id])
    return None


def require_saved_cases(earlier: Earlier, cases: Sequence[Case]) -> None:
    """An edit to a shape, a key or an MLIR file gives a case a new id, beside its old row."""
    planned = {(case.case_id, case.label) for case in cases}
    for row in earlier.rows:
        if (row["case_id"], row["compiler"]) not in planned:
            raise InputError(
                f"--resume: the matrix or its MLIR has changed since run {earlier.run_id} began: "
                f"it no longer has the saved case {row['case_id']} ({row['workload']}), {_UNMIXED}"
            )


@contextmanager
def begin(results: Path, terms: Terms, earlier: Earlier | None) -> Iterator[str]:
    """Gives the run's id, and keeps others from resuming the run while it goes on."""
    prepare_folder(results)
    prepare_folder(results / RECORDS)
    run_id = earlier.run_id if earlier else new_run_id()
    with _alone(results, run_id):
        record = _Record(**terms.model_dump(), started_ns=time.time_ns())
        if earlier:
            record.contents = earlier.record.contents | terms.contents
            for parts in [path for path in results.glob(f"*{run_id}*") if path.is_dir()]:
                RunWriter(results, parts.name.removeprefix("_")).finish_for_killed()
        if not earlier or record.contents != earlier.record.contents:
            with atomic_write(results / RECORDS / f"{run_id}.json") as file:
                file.write(record.model_dump_json(indent=1).encode() + b"\n")
        yield run_id


@contextmanager
def _alone(results: Path, run_id: str) -> Iterator[None]:
    lock = FileLock(results / RECORDS / f"{run_id}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"--resume: run {run_id} is still going on in another process") from None
    try:
        yield
    finally:
        lock.release()


def _records(results: Path) -> Iterator[tuple[str, _Record]]:
    for path in (results / RECORDS).glob("[!.]*.json"):
        try:
            yield path.stem, _Record.model_validate_json(path.read_bytes())
        except ValidationError:
            _log.warning("%s is damaged, so that run cannot be resumed", path)


def _require_same(run_id: str, then: Terms, now: Terms) -> None:
    for flag in _differing(then.flags, now.flags):
        before, after = (_spelled(flag, terms.flags[flag]) for terms in (then, now))
        raise InputError(
            f"--resume: run {run_id} was made {before}, and this one would be {after}. "
            "Give the same flags, or leave out --resume to start a new run"
        )
    for name in _differing(then.contents, now.contents):
        raise InputError(f"--resume: {name} has changed since run {run_id} began, {_UNMIXED}")


def _differing(then: Mapping[str, object], now: Mapping[str, object]) -> Iterator[str]:
    """An edited matrix may name more files, or fewer."""
    return (name for name in then if name in now and then[name] != now[name])


def _spelled(flag: str, value: str | None) -> str:
    return f"without {flag}" if value is None else f"with {flag} {value}".rstrip()


def _names(settings: Settings, cases: Sequence[Case]) -> Iterator[str]:
    """The cases find a matrix that has moved, and the path one that has been edited."""
    yield _digest(case.case_id for case in cases)
    if not isinstance(matrix := settings.matrix, Mapping) and matrix != NO_MATRIX:
        place = Path(matrix).resolve() if Path(matrix).is_file() else matrix
        shard = None if settings.shard is None else Shard.parse(settings.shard)
        part = sorted((settings.set or {}).items()), settings.filters, shard
        yield _digest([repr((str(place), *part, sorted(settings.case_ids)))])


def _file_contents(cases: Sequence[Case], toolchains: Toolchains) -> dict[str, str]:
    """What the rows depend on, although no case's id does."""
    parts: dict[str, set[str | bytes]] = defaultdict(set)
    for case in cases:
        if "mlir" in case.asked:
            parts[f"the MLIR of {case.title}"].add(case.workload.mlir)
        if case.part:
            parts[f"the count of {case.title}"].add(str((case.count, case.part.total)))
        if case.binaries:
            parts[f"a binary of {case.title}"] |= {case.binaries.xclbin, case.binaries.insts}
        if "device" not in case.asked:
            parts["the default device"].add(str(case.keys["device"]))
        for name, digest in toolchains.for_case(case).inputs(case).items():
            parts[name].add(digest)
    return {name: _digest(contents) for name, contents in parts.items()}


def _digest(parts: Iterable[str | bytes]) -> str:
    """Whatever their order."""
    encoded = {p if isinstance(p, bytes) else p.encode(errors="replace") for p in parts}
    return hashlib.sha256(b"\0".join(sorted(encoded))).hexdigest()[:16]
