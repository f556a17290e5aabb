"""The history: a folder of Parquet files, which plain pandas can read.

A run in progress is a folder `RUN/` with one file a case. A finished run is `RUN.parquet`.
Each run writes under its own name alone, so writers need no lock.
"""

import fnmatch
import logging
import os
import secrets
import shutil
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Self

import pandas as pd
import pyarrow as pa

from npubench.errors import InputError
from npubench.files import atomic_write, prepare_folder
from npubench.status import FAILURES
from npubench.store import damage
from npubench.store.damage import Unreadable
from npubench.store.exclusions import excluded_runs
from npubench.store.migrations import migrated
from npubench.store.parquet import concatenated, read_parquet, write_parquet
from npubench.store.row import ROW_IDENTITY, SCHEMA, Cells, to_frame, to_table

# Imported rows have no date. This column, which only they have, keeps their order.
IMPORT_ORDER = "import_order"

_FIELDS = {column.name: column for column in (*SCHEMA, pa.field(IMPORT_ORDER, pa.int64()))}
_ALWAYS_READ = (*ROW_IDENTITY, "schema_version", "timestamp", "status", IMPORT_ORDER)
_READERS = 4
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stored:
    """`runs_in` has the run ids in each file. `absent` has the columns that a user left out."""

    rows: pd.DataFrame
    unreadable: tuple[Unreadable, ...] = ()
    runs_in: Mapping[Path, Collection[str]] = field(default_factory=dict)
    absent: frozenset[str] = frozenset()


class _ForeignError(ValueError):
    """A sound file that is not ours."""


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"


class RunWriter:
    """Saves each row at once, and merges the rows into one file when the run ends."""

    def __init__(self, folder: Path, run_id: str) -> None:
        prepare_folder(folder)
        self._parts = folder / run_id
        self._retired_parts = folder / f"_{run_id}"
        self._merged = folder / f"{run_id}.parquet"
        self._rows: list[Cells] = []

    def __enter__(self) -> Self:
        return self

    def append(self, row: Cells) -> None:
        try:
            self._parts.mkdir(exist_ok=True)
            with atomic_write(self._parts / f"{len(self._rows):06}.parquet") as file:
                write_parquet(to_table([row]), file)
        except OSError as error:
            raise InputError(
                f"{self._parts.parent}: cannot save a row: {error.strerror or error}. "
                f"The {len(self._rows)} rows before it are saved"
            ) from None
        self._rows.append(row)

    def mark_finished(self) -> None:
        self._rows = [{**row, "run_finished": True} for row in self._rows]

    def __exit__(self, *exception: object) -> None:
        if self._rows:
            self._merge(to_table(self._rows))

    def finish_for_killed(self) -> None:
        """Merges the rows that a dead process of the same name left."""
        if self._merged.exists():
            return
        if self._retired_parts.exists():
            self._retired_parts.rename(self._parts)
        paths = sorted(_parquet_files(self._parts))
        parts = [_read_or_excuse(path) for path in paths]
        # A damaged part is left out, so its case is done again.
        if tables := [part for part in parts if isinstance(part, pa.Table)]:
            self._merge(concatenated(tables))

    def _merge(self, rows: pa.Table) -> None:
        try:
            self._replace_parts(rows)
        except OSError as error:
            _log.warning("%s stays one file a case: %s", self._parts, error.strerror or error)

    def _replace_parts(self, rows: pa.Table) -> None:
        with atomic_write(self._merged) as file:
            write_parquet(rows, file)
            # A full disk must show before the parts are touched.
            file.flush()
            os.fsync(file.fileno())
            # pandas passes over names that start with "_" and `load` does not. So a kill at any
            # point shows neither of them a row twice, and hides no row from `load`.
            self._parts.rename(self._retired_parts)
        shutil.rmtree(self._retired_parts)


def load(folder: Path, *, with_excluded: bool = False) -> pd.DataFrame:
    """Every row in the history, oldest first."""
    return read_folder(folder, with_excluded=with_excluded).rows


def read_folder(
    folder: Path,
    columns: Collection[str] | None = None,
    skipping: Collection[Path] = (),
    *,
    with_excluded: bool = False,
    with_lost_runs: bool = True,
) -> Stored:
    """With `columns`, only those and the few that identify a row are read.

    A run is lost if it began after every row that is read, so the newest files must be among them.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder of results")
    wanted = None if columns is None else {*columns, *_ALWAYS_READ}
    found = _read_files(folder, wanted, skipping)
    tables = {path: table for path, table in found.items() if isinstance(table, pa.Table)}
    empty = pa.schema([c for c in SCHEMA if wanted is None or c.name in wanted]).empty_table()
    rows = to_frame(concatenated([empty, *tables.values()]))
    files = pd.Series(list(tables), dtype=object).repeat(list(map(len, tables.values())))

    unreadable = [*damage.unsound_files(rows, files)]
    for path, error in found.items():
        if _is_damage(path, error):
            unreadable.append(damage.unreadable_file(folder, path, str(error)))
    if with_lost_runs:
        known = {*rows["run_id"].unique(), *(file.run_id for file in unreadable)}
        unreadable += damage.lost_runs(folder, known, rows["timestamp"].max())

    excluded = {} if with_excluded else excluded_runs(folder)
    unwanted = _repeated(rows) | rows["run_id"].isin(list(excluded))
    return Stored(
        oldest_first(rows[~unwanted] if unwanted.any() else rows),
        tuple(file for file in unreadable if file.run_id not in excluded),
        {
            path: tables[path]["run_id"].unique().to_pylist() if path in tables else ()
            for path in found
        },
    )


def older_files(folder: Path, count: int) -> list[Path]:
    """Those that hold none of the last `count` runs."""
    return damage.all_but_newest([*_parquet_files(folder)], count)


def oldest_first(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows without a date come before all others."""
    order = [column for column in ("timestamp", IMPORT_ORDER) if column in rows]
    keys = rows[order].reset_index(drop=True)
    places = keys.sort_values(order, na_position="first", kind="stable").index
    return (rows if places.is_monotonic_increasing else rows.iloc[places]).reset_index(drop=True)


def _parquet_files(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name) for name in fnmatch.filter(names, "[!.]*.parquet"))


def _read_files(
    folder: Path, columns: Collection[str] | None, skipping: Collection[Path]
) -> dict[Path, pa.Table | Exception | None]:
    found: dict[Path, pa.Table | Exception | None] = {}
    # A run that ends meanwhile moves its rows to another file, which the second listing finds.
    for _ in range(2):
        paths = sorted(set(_parquet_files(folder)).difference(found, skipping))
        with ThreadPoolExecutor(_READERS) as pool:
            tables = pool.map(partial(_read_or_excuse, columns=columns), paths)
            found.update(zip(paths, tables, strict=True))
    return found


def _is_damage(path: Path, outcome: object) -> bool:
    if isinstance(outcome, _ForeignError):
        return damage.is_named_like_a_run(path)
    return isinstance(outcome, Exception)


def _repeated(rows: pd.DataFrame) -> pd.Series:
    """All but one of the rows of a case in a run. If one failed, that one stays."""
    failures_first = (~rows["status"].isin(FAILURES)).argsort(kind="stable")
    return rows[ROW_IDENTITY].iloc[failures_first].duplicated().sort_index()


def _read_or_excuse(
    path: Path, columns: Collection[str] | None = None
) -> pa.Table | Exception | None:
    try:
        return _read(path, columns)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, pa.ArrowException) as error:
        _log.warning("%s is skipped: %s", path, error)
        return error


def _read(path: Path, columns: Collection[str] | None) -> pa.Table:
    table = read_parquet(path, columns)
    names = set(table.column_names)
    if not {"run_id", "case_id"} <= names:
        raise _ForeignError("it holds no npubench results")
    if lacking := {*ROW_IDENTITY, "schema_version"} - names:
        raise ValueError(f"it has no column {min(lacking)}")
    if len(names) < table.num_columns or not len(table):
        raise ValueError("it has a column twice" if len(table) else "it has no rows")
    table = migrated(table)
    wanted = pa.schema([_FIELDS.get(column.name, column) for column in table.schema])
    return table if wanted == table.schema else table.cast(wanted)
