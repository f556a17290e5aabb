"""A table as one file, in the format that the file's ending names."""

import json
import logging
import math
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa

from npubench.errors import InputError
from npubench.files import atomic_write, prepare_folder
from npubench.store.damage import RECORDS
from npubench.store.parquet import write_parquet

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

_log = logging.getLogger(__name__)


def prepare_export(path: Path, *inputs: Path, results: Path | None = None) -> None:
    """Refuses, before any work, a file that `export` could not write, or must not replace."""
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"{path}: the ending must be one of {', '.join(_WRITERS)}")
    prepare_file(path, *inputs, results=results)


def prepare_file(path: Path, *inputs: Path, results: Path | None = None) -> None:
    if path.exists() and any(file.exists() and file.samefile(path) for file in inputs):
        raise InputError(f"{path}: it is also an input, which would be lost")
    if path.is_dir():
        raise InputError(f"{path}: it is a folder, and a file is needed")
    prepare_folder(path.parent)
    _warn_if_among_results(path.resolve(), results.resolve() if results else None)


def _warn_if_among_results(path: Path, results: Path | None) -> None:
    for folder in path.parents:
        is_hidden = any(name.startswith(("_", ".")) for name in path.relative_to(folder).parts)
        if not is_hidden and (folder == results or (folder / RECORDS).is_dir()):
            _log.warning(
                "%s is inside the folder of results %s, so pandas.read_parquet of that folder "
                'will fail or repeat rows. Write it elsewhere, or start its name with "_".',
                path,
                folder,
            )
            return


def export(table: pa.Table, path: Path) -> None:
    with atomic_write(path) as file:
        _WRITERS[path.suffix.lower()](table, file)


def _write_csv(table: pa.Table, file: BinaryIO) -> None:
    records = [{k: _csv_cell(v) for k, v in record.items()} for record in table.to_pylist()]
    pd.DataFrame(records, columns=table.column_names, dtype=object).to_csv(file, index=False)


def _csv_cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula; after an apostrophe it is text."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def unguarded(cell: object) -> object:
    """Without the apostrophe that `_csv_cell` added."""
    is_guarded = isinstance(cell, str) and cell[:1] == "'" and cell.startswith(FORMULA_STARTS, 1)
    return str(cell)[1:] if is_guarded else cell


def _write_json(table: pa.Table, file: BinaryIO) -> None:
    records = [{k: _json_cell(v) for k, v in record.items()} for record in table.to_pylist()]
    file.write(json.dumps(records, indent=1).encode() + b"\n")


def _json_cell(value: object) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value.isoformat() if isinstance(value, datetime) else value


_WRITERS: dict[str, Callable[[pa.Table, BinaryIO], None]] = {
    ".parquet": write_parquet,
    ".csv": _write_csv,
    ".json": _write_json,
}
