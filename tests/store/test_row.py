from datetime import UTC, datetime

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from npubench import load_results
from npubench.status import Status
from npubench.store import migrations
from npubench.store.row import SCHEMA, Row, to_table


def row(case_id, **fields):
    return Row(
        run_id="run",
        timestamp=datetime.now(UTC),
        case_id=case_id,
        compiler="builtin",
        workload="copy",
        backend="sim",
        latency_source="model",
        status=Status.OK,
        **{"keys": {}, **fields},
    )


def test_keys_and_rewrites_become_columns():
    cells = row("a", keys={"tile": "8x8x8"}, rewrites={"subsumption": 3}).cells()
    (stored,) = to_table([cells]).to_pylist()
    assert (stored["tile"], stored["subsumption_rewrites"]) == ("8x8x8", 3)
    assert list(stored) == SCHEMA.names


def test_a_misspelt_column_does_not_vanish():
    with pytest.raises(TypeError, match="latency_ms"):
        row("a", latency_ms=1.0)
    with pytest.raises(KeyError, match="tiles"):
        to_table([row("a", keys={"tiles": "8x8x8"}).cells()])


def test_rows_pass_through_every_migration_after_their_version(tmp_path, monkeypatch):
    def scaled(factor):
        def migrate(table):
            column = table.column_names.index("latency_us")
            return table.set_column(column, "latency_us", pc.multiply(table[column], factor))

        return migrate

    rows = [row(f"v{version}", latency_us=1.0, schema_version=version) for version in (1, 2, 3)]
    pq.write_table(to_table([each.cells() for each in rows]), tmp_path / "run.parquet")
    monkeypatch.setattr(migrations, "SCHEMA_VERSION", 3)
    monkeypatch.setattr(migrations, "MIGRATIONS", {1: scaled(2), 2: scaled(5)})
    history = load_results(tmp_path)
    assert history.latency_us.tolist() == [10, 5, 1]
    assert set(history.schema_version) == {3}
