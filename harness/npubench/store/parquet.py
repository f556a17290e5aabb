"""Parquet with a checksum on every page, so that a flipped bit is an error and not a figure."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq


def write_parquet(table: pa.Table, file: BinaryIO) -> None:
    pq.write_table(
        table,
        file,
        compression="zstd",
        use_dictionary=len(table) > 1,
        write_page_checksum=True,
        write_statistics=False,
    )


def read_parquet(source: Path | BinaryIO, columns: Collection[str] | None = None) -> pa.Table:
    """Of `columns`, those that the file has."""
    with pq.ParquetFile(source, pre_buffer=False, page_checksum_verification=True) as file:
        table = file.read(None if columns is None else list(columns), use_threads=False)
        if len(table) != file.metadata.num_rows:
            raise ValueError(f"it has {len(table)} of its {file.metadata.num_rows} rows")
    return table


def concatenated(tables: Sequence[pa.Table]) -> pa.Table:
    """A column that users added becomes text, if its types in two tables have no common one."""
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException:
        columns = defaultdict(list)
        for table in tables:
            for name in table.column_names:
                columns[name].append(table.select([name]))
        clashing = {name for name, parts in columns.items() if _clash(parts)}
        tables = [_with_text(table, clashing) for table in tables]
        return pa.concat_tables(tables, promote_options="permissive")


def _clash(parts: Sequence[pa.Table]) -> bool:
    try:
        pa.concat_tables(parts, promote_options="permissive")
    except pa.ArrowException:
        return True
    return False


def _with_text(table: pa.Table, names: Collection[str]) -> pa.Table:
    for place, name in enumerate(table.column_names):
        if name in names:
            texts = [None if cell is None else str(cell) for cell in table[name].to_pylist()]
            table = table.set_column(place, name, pa.array(texts, pa.string()))
    return table
