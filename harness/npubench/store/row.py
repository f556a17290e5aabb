"""A result row. The Parquet schema follows from its fields."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from typing import get_args

import pandas as pd
import pyarrow as pa

from npubench.matrix.keys import COMPILER_KEYS, KEYS
from npubench.matrix.spelling import Cell, Switch
from npubench.npu.counts import Counts
from npubench.status import Status
from npubench.store.migrations import SCHEMA_VERSION

Cells = Mapping[str, object]  # a row by column

REWRITE_COLUMNS = {
    name: f"{name}_rewrites" for name, key in COMPILER_KEYS.items() if isinstance(key.kind, Switch)
}
ROW_IDENTITY = ["run_id", "case_id", "compiler"]


@dataclass(frozen=True, kw_only=True)
class Row:
    """A field is a column of docs/results.md. `keys`, `counts` and `rewrites` are several."""

    run_id: str
    timestamp: datetime | None = None
    case_id: str
    compiler: str
    commit: str | None = None
    workload: str
    keys: Mapping[str, Cell]
    left_out: str | None = None
    part_of: str | None = None
    part: int | None = None
    parts: int | None = None
    is_default: bool | None = None
    padded_shape: str | None = None
    backend: str
    latency_source: str
    status: Status
    detail: str = ""
    simulated_because: str | None = None
    latency_us: float | None = None
    samples_us: list[float] | None = None
    spread_us: float | None = None
    predicted_us: float | None = None
    model_error: float | None = None
    ratio_error: float | None = None
    gops: float | None = None
    gb_per_s: float | None = None
    share_of_roof: float | None = None
    counts: Counts | None = None
    bytes_read: int | None = None
    bytes_written: int | None = None
    bank_conflicts: int | None = None
    core_check: str | None = None
    kernel_cycles: int | None = None
    rewrites: Mapping[str, int] = field(default_factory=dict)  # by strategy key
    binary_hash: str | None = None
    launch_hash: str | None = None
    seed: int | None = None
    checks: int | None = None
    failures: int | None = None
    max_abs_error: float | None = None
    compile_s: float | None = None
    execute_s: float | None = None
    cached: bool | None = None
    command: str | None = None
    evidence: str | None = None
    host: str | None = None
    processor: str | None = None
    npubench_version: str | None = None
    iree_version: str | None = None
    xrt_version: str | None = None
    driver_version: str | None = None
    firmware_version: str | None = None
    power_mode: str | None = None
    timing_profile: str | None = None
    planned_cases: int | None = None
    run_finished: bool | None = None
    shard: str | None = None
    schema_version: int = SCHEMA_VERSION

    def cells(self) -> Cells:
        cells = {name: value for name, value in vars(self).items() if name not in _GROUPS}
        counts = asdict(self.counts) if self.counts else {}
        rewrites = {REWRITE_COLUMNS[key]: count for key, count in self.rewrites.items()}
        return {**cells, **self.keys, **counts, **rewrites}


_GROUPS: dict[str, dict[str, object]] = {
    "keys": {name: key.kind.cell_type for name, key in KEYS.items()},
    "counts": {count.name: count.type for count in fields(Counts)},
    "rewrites": dict.fromkeys(REWRITE_COLUMNS.values(), int),
}
_ARROW_TYPES: dict[object, pa.DataType] = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    Status: pa.string(),
    datetime: pa.timestamp("us", tz="UTC"),
    list[float]: pa.list_(pa.float64()),
}


def _columns() -> Iterator[tuple[str, pa.DataType]]:
    for each in fields(Row):
        for name, annotation in _GROUPS.get(each.name, {each.name: each.type}).items():
            without_none = get_args(annotation)[0] if get_args(annotation) else annotation
            yield name, _ARROW_TYPES[without_none]


SCHEMA = pa.schema(_columns())


def to_table(rows: Sequence[Cells]) -> pa.Table:
    """A column that a row leaves out is null. Arrow would drop an unknown one in silence."""
    if unknown := set().union(*rows) - set(SCHEMA.names):
        raise KeyError(f"a row has no column {min(unknown)}")
    return pa.Table.from_pylist(rows, SCHEMA)


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Counts stay integers and switches stay booleans, although some rows have none."""
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    frame: pd.DataFrame = table.to_pandas(types_mapper=nullable.get)
    return frame


def reproducing(command: str) -> str:
    """The end of a mismatch's `detail`."""
    return f"\nReproduce with: {command}"
