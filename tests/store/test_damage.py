"""Stored rows after bad luck, or after a user has had them in pandas or a spreadsheet."""

import json
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from npubench import load_results
from npubench.store.dates import read_times
from npubench.store.export import export
from npubench.store.folder import RunWriter
from npubench.store.row import to_table
from npubench.store.upstream import import_history
from tests.analysis.synthetic import modelled, save


def flip_a_bit_of_the_latency(path):
    column = pq.read_schema(path).names.index("latency_us")
    chunk = pq.read_metadata(path).row_group(0).column(column)
    content = bytearray(path.read_bytes())
    content[chunk.data_page_offset - 2] ^= 0x10  # the dictionary before it ends in the exponent
    path.write_bytes(content)


def test_a_flipped_bit_is_noticed_in_every_kind_of_file(cli, caplog):
    rows = [modelled(0, "a", 224.1)]
    export(to_table(rows), Path("table.parquet"))
    with RunWriter(Path("results"), "ended") as writer:
        writer.append(rows[0])
    RunWriter(Path("results"), "killed").append(rows[0] | {"run_id": "killed"})
    tests = [{"name": "t", "time_mean": 224.1}]
    Path("history.json").write_text(json.dumps([{"commit_hash": "abc", "tests": tests}]))
    import_history(Path("history.json"), Path("results"))
    assert load_results().latency_us.tolist() == [224.1] * 3

    for path in Path().rglob("*.parquet"):
        flip_a_bit_of_the_latency(path)
    assert (len(load_results()), caplog.text.count("checksum")) == (0, 3)
    done = cli("compare", "table.parquet", "table.parquet")
    assert (done.status, "checksum" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("notes", "loaded"),
    [(("fan", 3), ["fan", "3"]), ((1, 2.5), [1, 2.5]), (([1], True), ["[1]", "True"])],
)
def test_an_added_column_may_have_another_type_in_each_file(cli, notes, loaded):
    for night, note in enumerate(notes):
        save(Path("results"), [modelled(night, "a")])
        file = f"results/night00{night}.parquet"
        pd.read_parquet(file).assign(note=[note]).to_parquet(file)
    assert load_results().note.tolist() == loaded
    assert cli("compare", "previous", "latest").status == 0


@pytest.mark.parametrize(
    "cells",
    [
        ["04.03.2026", "01.04.2026"],
        ["4.3.26 00:00", "1.4.26 00:00"],
        ["2026-03-04", "2026-04-01T02:00:00+02:00"],
        ["2026/03/04", "1 Apr 2026"],
        ["March 4, 2026", "01-Apr-26"],
        ["46085", "46113,0"],
        [1772582400000, 1775001600],
        ["04/03/2026", "01/04/2026", "13/04/2026"],
        ["3/4/2026 12:00 AM", "4/1/2026 12:00 AM", "4/13/2026"],
    ],
)
def test_times_as_spreadsheets_spell_them(cells):
    times = read_times(pd.Series(cells, dtype=object))
    assert [*times[:2]] == [pd.Timestamp(day, tz="UTC") for day in ("2026-03-04", "2026-04-01")]


def test_an_ambiguous_date_is_refused_only_where_it_decides_the_order(cli):
    for second, status in (("04/03/2026", 0), ("01/04/2026", 2)):
        Path("t.csv").write_text(f"case_id;timestamp;instructions\na;04/03/2026;1\nb;{second};1")
        done = cli("compare", "t.csv", "t.csv")
        assert (done.status, "the day or the month" in done.err) == (status, status == 2)


@pytest.mark.parametrize(
    ("path", "warns"),
    [("results/a/v.csv", True), ("results/_v.csv", False), ("results.csv", False)],
)
def test_a_file_among_the_results_gets_a_warning(cli, path, warns):
    save(Path("results"), [modelled(0, "a")])
    assert ("pandas.read_parquet" in cli("changes", "--output", path).err) == warns


@pytest.mark.slow
def test_so_do_a_first_runs_table_and_the_dashboard(cli):
    run = ("run", "none", "--set=op=copy", "--set=shape=64", "--backend=sim")
    assert "pandas.read_parquet" in cli(*run, "--output=results/t.csv").err
    assert "pandas.read_parquet" in cli("report", "--out=results/index.html").err
