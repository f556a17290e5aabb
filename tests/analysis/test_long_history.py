"""`compare` opens old runs only where its answer could depend on them."""

from datetime import timedelta
from pathlib import Path

import pytest

from npubench.analysis import lookup, pairing
from npubench.store import folder
from tests.analysis.synthetic import START, modelled, row, save

pytestmark = pytest.mark.slow

RESULTS = Path("results")
NIGHTS, RECENT, FOR_NOISE = 12, 6, 3


def run_id(night):
    return f"{START + timedelta(days=night):%Y%m%d-%H%M%S}-0000abcd"


def store(make=modelled, changed={}):  # noqa: B006
    for night in range(NIGHTS):
        columns = {"run_id": run_id(night), "checks": 1, "case_id": "a"} | changed.get(night, {})
        save(RESULTS, [make(night, **columns)])


@pytest.fixture
def opened(cli, monkeypatch):
    """The nights whose files have been opened."""
    monkeypatch.setattr(lookup, "_RECENT_RUNS", RECENT)
    for module in (lookup, pairing):
        monkeypatch.setattr(module, "HISTORY_RUNS", FOR_NOISE)
    real, nights = folder.read_parquet, set()

    def read(path, columns):
        nights.update(n for n in range(NIGHTS) if run_id(n) in str(path))
        return real(path, columns)

    monkeypatch.setattr(folder, "read_parquet", read)
    return nights


@pytest.mark.parametrize(
    ("make", "base", "older"),
    [
        (modelled, "latest~1", []),
        (row, "latest~1", []),
        (modelled, run_id(1), [1]),
        (row, run_id(7), range(6)),
        (modelled, "latest~10", range(6)),
        (modelled, "c001", range(6)),
    ],
)
def test_old_runs_are_opened_only_if_needed(cli, opened, make, base, older):
    store(make, {NIGHTS - 1: {"instructions": 41}})
    done = cli("compare", base, "latest")
    assert (done.status, "40 -> 41" in done.out) == (1, True)
    assert opened == {*older, *range(NIGHTS - RECENT, NIGHTS)}


def test_an_old_mismatch_still_stands(cli, opened):
    store(changed={0: {"status": "mismatch"}} | {n: {"checks": 0} for n in range(1, NIGHTS)})
    assert f"its mismatch in {run_id(0)}" in cli("compare", "latest~1", "latest").out


def test_an_old_run_that_was_resumed_is_the_latest(cli, opened):
    store()
    save(Path("elsewhere"), [modelled(NIGHTS, "b", run_id=run_id(0), status="error")])
    next(Path("elsewhere").iterdir()).rename(RESULTS / f"{run_id(0)}+0000abcd.parquet")
    done = cli("compare", "latest~1", "latest")
    assert (done.status, done.out.splitlines()[-1]) == (1, "Regression in 1 of 2 cases (marked !).")


def test_a_lost_run_is_still_noticed(cli, opened):
    store()
    (RESULTS / "_runs").mkdir()
    for night, status in ((0, 0), (NIGHTS, 2)):
        (RESULTS / "_runs" / f"{run_id(night)}.json").write_text("{}")
        assert cli("compare", "latest~1", "latest").status == status
