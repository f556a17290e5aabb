"""The columns of a result row."""

from collections.abc import Mapping, Sequence
from dataclasses import fields

import pandas as pd
import pyarrow as pa

from npubench.matrix.keys import COMPILER_KEYS, KEYS
from npubench.matrix.spelling import Switch
from npubench.npu.counts import Counts

# Rises when a column changes its meaning or type. Adding a column does not raise it.
SCHEMA_VERSION = 1

Row = Mapping[str, object]

REWRITE_COLUMNS = {
    name: f"{name}_rewrites" for name, key in COMPILER_KEYS.items() if isinstance(key.kind, Switch)
}
ROW_IDENTITY = ["run_id", "case_id", "compiler"]

_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()
_CELL_TYPES = {bool: pa.bool_(), int: _WHOLE, str: _TEXT}

SCHEMA = pa.schema(
    {
        "run_id": _TEXT,
        "timestamp": pa.timestamp("us", tz="UTC"),
        **dict.fromkeys(("case_id", "compiler", "commit", "workload"), _TEXT),
        **{name: _CELL_TYPES[key.kind.cell_type] for name, key in KEYS.items()},
        "is_default": pa.bool_(),
        "padded_shape": _TEXT,
        **dict.fromkeys(("backend", "latency_source", "status", "detail"), _TEXT),
        "latency_us": _REAL,
        "samples_us": pa.list_(_REAL),
        **dict.fromkeys(("spread_us", "predicted_us", "model_error", "gops", "gb_per_s"), _REAL),
        **dict.fromkeys((count.name for count in fields(Counts)), _WHOLE),
        **dict.fromkeys(("bytes_read", "bytes_written", "bank_conflicts"), _WHOLE),
        **dict.fromkeys(REWRITE_COLUMNS.values(), _WHOLE),
        "binary_hash": _TEXT,
        **dict.fromkeys(("seed", "checks", "failures"), _WHOLE),
        **dict.fromkeys(("max_abs_error", "compile_s", "execute_s"), _REAL),
        "cached": pa.bool_(),
        **dict.fromkeys(("command", "evidence", "host", "processor"), _TEXT),
        **dict.fromkeys(("npubench_version", "iree_version", "xrt_version"), _TEXT),
        **dict.fromkeys(("driver_version", "firmware_version", "power_mode"), _TEXT),
        "timing_profile": _TEXT,
        "schema_version": _WHOLE,
    }
)


def to_table(rows: Sequence[Row]) -> pa.Table:
    """A column that a row leaves out is null."""
    return pa.Table.from_pylist(rows, SCHEMA)


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Counts stay integers and switches stay booleans, although some rows have none."""
    nullable = {_WHOLE: pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    frame: pd.DataFrame = table.to_pandas(types_mapper=nullable.get)
    return frame
