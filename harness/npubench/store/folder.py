"""The history: a folder of Parquet files, which plain pandas can read.

A run in progress is a folder `RUN/` with one file a case. A finished run is `RUN.parquet`.
Each run writes under its own name alone, so writers need no lock.
"""

import fnmatch
import logging
import os
import secrets
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from npubench.errors import InputError
from npubench.files import atomic_write, prepare_folder
from npubench.store.exclusions import excluded_runs
from npubench.store.migrations import migrated
from npubench.store.row import ROW_IDENTITY, SCHEMA, Cells, to_frame, to_table

# Imported rows have no date. This column, which only they have, keeps their order.
IMPORT_ORDER = "import_order"

_FIELDS = {field.name: field for field in SCHEMA}
_READERS = 4
_log = logging.getLogger(__name__)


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
                pq.write_table(to_table([row]), file, write_statistics=False)
        except OSError as error:
            raise InputError(
                f"{self._parts.parent}: cannot save a row: {error.strerror or error}. "
                f"The {len(self._rows)} rows before it are saved"
            ) from None
        self._rows.append(row)

    def __exit__(self, *exception: object) -> None:
        if self._rows:
            self._merge(to_table(self._rows))

    def finish_for_killed(self) -> None:
        """Merges the rows that a dead process of the same name left."""
        if self._merged.exists():
            return
        if self._retired_parts.exists():
            self._retired_parts.rename(self._parts)
        if parts := list(filter(None, map(_read_or_skip, sorted(_parquet_files(self._parts))))):
            self._merge(pa.concat_tables(parts, promote_options="default"))

    def _merge(self, rows: pa.Table) -> None:
        try:
            self._replace_parts(rows)
        except OSError as error:
            _log.warning("%s stays one file a case: %s", self._parts, error.strerror or error)

    def _replace_parts(self, rows: pa.Table) -> None:
        with atomic_write(self._merged) as file:
            pq.write_table(rows, file, compression="zstd")
            # A full disk must show before the parts are touched.
            file.flush()
            os.fsync(file.fileno())
            # pandas passes over names that start with "_" and `load` does not. So a kill at any
            # point shows neither of them a row twice, and hides no row from `load`.
            self._parts.rename(self._retired_parts)
        shutil.rmtree(self._retired_parts)


def load(folder: Path, *, with_excluded: bool = False) -> pd.DataFrame:
    """Every row in the history, oldest first."""
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder of results")
    tables = [SCHEMA.empty_table()]
    seen: set[Path] = set()
    # A run that ends meanwhile moves its rows to another file, which the second listing finds.
    for _ in range(2):
        paths = sorted(set(_parquet_files(folder)) - seen)
        seen.update(paths)
        with ThreadPoolExecutor(_READERS) as pool:
            tables += (table for table in pool.map(_read_or_skip, paths) if table is not None)
    history = to_frame(pa.concat_tables(tables, promote_options="default"))
    unwanted = history.duplicated(ROW_IDENTITY)
    if not with_excluded:
        unwanted |= history["run_id"].isin(list(excluded_runs(folder)))
    return oldest_first(history[~unwanted] if unwanted.any() else history)


def oldest_first(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows without a date come before all others."""
    order = [column for column in ("timestamp", IMPORT_ORDER) if column in rows]
    keys = rows[order].reset_index(drop=True)
    places = keys.sort_values(order, na_position="first", kind="stable").index
    return (rows if places.is_monotonic_increasing else rows.iloc[places]).reset_index(drop=True)


def _parquet_files(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name) for name in fnmatch.filter(names, "[!.]*.parquet"))


def _read_or_skip(path: Path) -> pa.Table | None:
    try:
        return _read(path)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, pa.ArrowException) as error:
        _log.warning("%s is skipped: %s", path, error)
        return None


def _read(path: Path) -> pa.Table:
    with pq.ParquetFile(path, pre_buffer=False) as file:
        table = file.read(use_threads=False)
    if not {*ROW_IDENTITY, "schema_version"} <= set(table.column_names):
        raise ValueError("it holds no npubench results")
    table = migrated(table)
    wanted = pa.schema([_FIELDS.get(field.name, field) for field in table.schema])
    return table if wanted == table.schema else table.cast(wanted)
