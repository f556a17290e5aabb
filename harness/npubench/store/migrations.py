"""Brings rows that an earlier release stored up to today's schema, as they are read."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

# Rises when a column changes its meaning or type. Adding a column does not raise it.
SCHEMA_VERSION = 1

# By version, the function that turns its rows into those of the next. Whoever raises the version
# adds one here, and a file of the old version to tests/released.
MIGRATIONS: dict[int, Callable[[pa.Table], pa.Table]] = {}


def migrated(table: pa.Table) -> pa.Table:
    """Raises ValueError for rows of a version that this release does not know."""
    versions = table["schema_version"].cast(pa.int64())
    found = versions.unique().to_pylist()
    if unknown := set(found) - {*MIGRATIONS, SCHEMA_VERSION}:
        raise ValueError(
            f"its schema version is {unknown.pop()}, and this release reads up to "
            f"{SCHEMA_VERSION}: upgrade npubench"
        )
    if set(found) <= {SCHEMA_VERSION}:
        return table
    parts = [_upgraded(table.filter(pc.equal(versions, version)), version) for version in found]
    return pa.concat_tables(parts, promote_options="default")


def _upgraded(table: pa.Table, version: int) -> pa.Table:
    for step in range(version, SCHEMA_VERSION):
        table = MIGRATIONS[step](table)
    column = table.column_names.index("schema_version")
    return table.set_column(column, "schema_version", pa.repeat(SCHEMA_VERSION, len(table)))
