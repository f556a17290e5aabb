"""Programs join the tables of `compare` and `changes` to their own on `name`."""

import pandas as pd
import pytest

from tests.analysis.synthetic import modelled, save


@pytest.mark.parametrize("command", [("compare", "latest~1", "latest"), ("changes",)])
def test_the_column_name_holds_the_name_alone(cli, tmp_path, command):
    for night, count in enumerate([40, 50]):
        row = modelled(night, "a", name="mine", kernel="vector_bfp16", instructions=count)
        save(tmp_path / "results", [row])
    assert "mine (as bfp16) [a]" in cli(*command, "--output=out.csv").out
    table = pd.read_csv("out.csv")
    assert set(table["name"]) == {"mine"} and table["as_bfp16"].all()
