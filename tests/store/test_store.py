import csv
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pandas as pd
import pytest

from npubench import load_results
from npubench.errors import InputError
from npubench.store.export import export
from npubench.store.folder import RunWriter
from npubench.store.migrations import SCHEMA_VERSION
from npubench.store.row import to_table

CASES = ["a", "b", "c"]

# Saves three rows, and dies without any clean-up at its Nth change to the folder after that.
DYING_RUN = """
import os, sys
from pathlib import Path
from npubench.store.folder import RunWriter

changes_left = int(sys.argv[2])

def die_in_time(event, arguments):
    global changes_left
    if event in ("os.rename", "os.remove", "os.rmdir"):
        changes_left -= 1
        if changes_left == 0:
            os._exit(9)

with RunWriter(Path(sys.argv[1]), "run") as writer:
    for case in "abc":
        writer.append({"run_id": "run", "case_id": case, "schema_version": 1})
    sys.addaudithook(die_in_time)
"""


def row(run_id, case_id, **columns):
    identity = {"run_id": run_id, "case_id": case_id, "compiler": "builtin"}
    return {**identity, "timestamp": datetime.now(UTC), "schema_version": SCHEMA_VERSION, **columns}


def save(folder, run_id, **columns):
    with RunWriter(folder, run_id) as writer:
        for case in CASES:
            writer.append(row(run_id, case, **columns))


def test_plain_pandas_sees_each_row_as_soon_as_it_is_saved(tmp_path):
    save(tmp_path, "earlier")
    with RunWriter(tmp_path, "now") as writer:
        writer.append(row("now", "a", status="illegal"))
        writer.append(row("now", "b", status="ok", samples_us=[1.5], instructions=7))
        assert pd.read_parquet(tmp_path).run_id.tolist() == ["earlier"] * 3 + ["now"] * 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["earlier.parquet", "now.parquet"]
    assert pd.read_parquet(tmp_path).instructions.tolist()[-1] == 7


@pytest.mark.parametrize("change", [1, 2, 3, 5])
@pytest.mark.slow
def test_a_kill_during_compaction_neither_loses_nor_repeats_a_row(tmp_path, change):
    dead = subprocess.run([sys.executable, "-c", DYING_RUN, tmp_path, str(change)])
    assert dead.returncode == 9
    assert sorted(load_results(tmp_path).case_id) == CASES
    assert len(pd.read_parquet(tmp_path)) <= len(CASES)


def test_writers_share_a_folder(tmp_path):
    runs = [f"run{number}" for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda run_id: save(tmp_path, run_id), runs))
    history = load_results(tmp_path)
    assert sorted(zip(history.run_id, history.case_id, strict=True)) == [
        (run_id, case) for run_id in runs for case in CASES
    ]


def test_unusable_files_are_named_and_skipped(tmp_path, caplog):
    save(tmp_path, "good")
    save(tmp_path, "future", schema_version=SCHEMA_VERSION + 1)
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "good.parquet").read_bytes()[:500])
    pd.DataFrame({"price": [1]}).to_parquet(tmp_path / "foreign.parquet")
    assert load_results(tmp_path).run_id.tolist() == ["good"] * 3
    for name in ("cut.parquet", "foreign.parquet", "future.parquet"):
        assert caplog.text.count(f"{name} is skipped") == 1


def test_a_file_with_other_columns_still_loads(tmp_path):
    save(tmp_path, "today", bank_conflicts=2)
    other = pd.read_parquet(tmp_path).drop(columns="bank_conflicts").assign(run_id="x", extra=1)
    other.to_parquet(tmp_path / "x.parquet")
    history = load_results(tmp_path)
    assert (len(history), history.bank_conflicts.sum(), history.extra.sum()) == (6, 6, 3)


def test_a_missing_folder_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="absent"):
        load_results(tmp_path / "absent")


def test_exports_keep_text_integers_and_precision(tmp_path):
    first = row("r", "a", name='=1+1,"é"', instructions=7, latency_us=0.1 + 0.2, samples_us=[0.5])
    table = to_table([first, row("r", "b", max_abs_error=float("inf"))])
    for ending in ("csv", "json", "parquet"):
        export(table, tmp_path / f"out.{ending}")

    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        a, b = csv.DictReader(file)
    assert (a["name"], a["instructions"], b["instructions"]) == ('\'=1+1,"é"', "7", "")
    assert (float(a["latency_us"]), json.loads(a["samples_us"])) == (0.1 + 0.2, [0.5])

    a, b = json.loads((tmp_path / "out.json").read_text(), parse_constant=pytest.fail)
    assert (a["name"], a["latency_us"], b["instructions"]) == (first["name"], 0.1 + 0.2, None)
    assert pd.read_parquet(tmp_path / "out.parquet").name[0] == first["name"]
