"""What a run was started with, so that `--resume` finds it and continues under the same terms."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout
from pydantic import ValidationError

from npubench.errors import InputError
from npubench.files import atomic_write, prepare_folder
from npubench.run.terms import Terms
from npubench.store.folder import RunWriter, load, new_run_id
from npubench.store.row import SCHEMA, Row

_FOLDER = "_runs"  # pandas passes over a name that starts with "_"

_log = logging.getLogger(__name__)


class _Record(Terms):
    started_ns: int


@dataclass(frozen=True)
class Earlier:
    run_id: str
    rows: list[Row]
    record: _Record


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


@contextmanager
def begin(results: Path, terms: Terms, earlier: Earlier | None) -> Iterator[str]:
    """Gives the run's id, and keeps others from resuming the run while it goes on."""
    prepare_folder(results)
    prepare_folder(results / _FOLDER)
    run_id = earlier.run_id if earlier else new_run_id()
    with _alone(results, run_id):
        record = _Record(**terms.model_dump(), started_ns=time.time_ns())
        if earlier:
            record.contents = earlier.record.contents | terms.contents
            for parts in [path for path in results.glob(f"*{run_id}*") if path.is_dir()]:
                RunWriter(results, parts.name.removeprefix("_")).finish_for_killed()
        if not earlier or record.contents != earlier.record.contents:
            with atomic_write(results / _FOLDER / f"{run_id}.json") as file:
                file.write(record.model_dump_json(indent=1).encode() + b"\n")
        yield run_id


@contextmanager
def _alone(results: Path, run_id: str) -> Iterator[None]:
    lock = FileLock(results / _FOLDER / f"{run_id}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"--resume: run {run_id} is still going on in another process") from None
    try:
        yield
    finally:
        lock.release()


def _records(results: Path) -> Iterator[tuple[str, _Record]]:
    for path in (results / _FOLDER).glob("[!.]*.json"):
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
        raise InputError(
            f"--resume: {name} has changed since run {run_id} began, and one run must not mix "
            "two versions. Restore it, or leave out --resume to start a new run"
        )


def _differing(then: Mapping[str, object], now: Mapping[str, object]) -> Iterator[str]:
    """An edited matrix may name more files, or fewer."""
    return (name for name in then if name in now and then[name] != now[name])


def _spelled(flag: str, value: str | None) -> str:
    return f"without {flag}" if value is None else f"with {flag} {value}".rstrip()
