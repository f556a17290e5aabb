import errno
import os
import shutil

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from npubench import load_results
from npubench.errors import InputError
from npubench.store.folder import RunWriter
from npubench.store.migrations import SCHEMA_VERSION
from npubench.store.row import SCHEMA
from tests.analysis.synthetic import modelled, row, save
from tests.store.stored_run import STORED


def runs_in(folder):
    return load_results(folder).run_id.tolist()


def test_an_excluded_run_is_kept_but_not_used(cli, tmp_path):
    for night, count in enumerate([40, 40, 99]):
        save(tmp_path / "results", [modelled(night, "a", instructions=count)])
    assert cli("compare", "latest~1", "latest").status == 1

    assert cli("exclude", "latest", "--reason", "fan broke").status == 0
    assert cli("exclude").out == "night002  fan broke\n"
    assert cli("compare", "latest~1", "latest").status == 0
    assert "is excluded" in cli("compare", "night000", "night002").err
    assert runs_in(tmp_path / "results") == ["night000", "night001"]
    assert len(pd.read_parquet(tmp_path / "results")) == 3

    assert cli("exclude", "--undo", "night001").status == 2
    assert cli("exclude", "--undo", "night002").status == 0
    assert cli("compare", "latest~1", "latest").status == 1


@pytest.mark.parametrize("place", [".", "from_laptop"])
def test_copying_merges_runs_and_exclusions(cli, tmp_path, place):
    for folder, nights in (("ours", (0, 3)), ("theirs", (0, 1, 2))):
        for night in nights:
            save(tmp_path / folder, [row(night, "a")])
    cli("exclude", "night002", "--results", "theirs")
    shutil.copytree(tmp_path / "theirs", tmp_path / "ours" / place, dirs_exist_ok=True)
    assert runs_in(tmp_path / "ours") == ["night000", "night001", "night003"]


def test_a_full_disk_loses_no_finished_row(tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with (
        pytest.raises(InputError, match=r"No space left.* 2 rows before it are saved"),
        RunWriter(tmp_path, "night000") as writer,
    ):
        for case in "abc":
            if case == "c":
                monkeypatch.setattr(os, "fsync", no_space)
            writer.append(row(0, case))
    assert load_results(tmp_path).case_id.tolist() == ["a", "b"]
    assert pd.read_parquet(tmp_path).case_id.tolist() == ["a", "b"]
    assert not list(tmp_path.rglob("*.tmp"))


@pytest.mark.parametrize("version", range(1, SCHEMA_VERSION + 1))
def test_a_run_of_every_schema_version_opens_whole(cli, version):
    folder = STORED / f"v{version}"
    stored = pq.read_table(folder / "run.parquet")
    assert set(stored.column_names) <= set(SCHEMA.names)
    loaded = pa.Table.from_pandas(load_results(folder), stored.schema, preserve_index=False)
    assert loaded.sort_by("case_id").to_pylist() == stored.sort_by("case_id").to_pylist()
    assert set(stored["status"].to_pylist()) == {"ok", "illegal"}
    assert cli("compare", "latest", "latest", "--results", folder).status == 0
