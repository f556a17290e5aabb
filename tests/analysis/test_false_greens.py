"""Nights on which every row of the last run says `ok`, and something is still not shown."""

from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

from tests.analysis.synthetic import modelled, row
from tests.analysis.test_state import as_tables, night, state, stored

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cli")]


def last_line(done):
    return done.out.splitlines()[-1]


def skipped(path="j.xml"):
    tests = ElementTree.parse(path).iter("testcase")
    return [test.get("name") for test in tests if test.find("skipped") is not None]


@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        ("executed", "assumed", "failed"),
        ("sampled", "assumed", "failed"),
        ("executed", "sampled", "passed"),
        ("assumed", "assumed", "passed"),
    ],
)
def test_cores_that_were_run_must_not_become_assumed(before, after, outcome):
    stored(night(0, core_check=before), night(1, core_check=after))
    assert state().outcome == outcome


def test_a_shard_stays_missing_on_its_second_night():
    stored(*(night(n, case, commit="old", shard=f"{n + 1}/2") for n, case in enumerate("ab")))
    stored(night(2, "a", shard="1/2"), night(3, "a", shard="1/2"))
    assert [(f.case_id, f.verdict) for f in state().regressions] == [("b", "missing")]
    stored(night(4, "a", commit="new", shard="1/3"))
    assert state().outcome == "passed"


@pytest.mark.parametrize(
    ("mended", "outcome"),
    [
        ({}, "doubtful"),
        ({"binary_hash": "other"}, "passed"),
        ({"commit": "other"}, "passed"),
        ({"driver_version": "2"}, "passed"),
    ],
)
def test_a_wrong_result_on_an_npu_is_not_mended_by_running_it_again(cli, mended, outcome):
    same = {"binary_hash": "b", "commit": "same", "driver_version": "1", "checks": 1}
    stored([row(0, "a", **same | {"commit": "old"})], [row(1, "a", **same, status="mismatch")])
    stored(*([row(number, "a", **same | mended)] for number in (2, 3)))
    assert state().outcome == outcome
    done = cli("compare", "latest~1", "latest", "--junit=j.xml")
    is_doubted = outcome == "doubtful"
    assert ("wrong result" in last_line(done), skipped()) == (is_doubted, ["a"] * is_doubted)
    assert cli("compare", "night000", "night000").out.count("wrong result") == 0


def test_a_commit_that_was_only_simulated_does_not_stand_for_the_npu(cli):
    stored([row(0, "a", run_id="on-npu")], night(0, "a"), night(1, "a"))
    done = cli("compare", "c000", "c001")
    assert last_line(done).endswith("latency of 1 case was not compared.")
    assert "latency_source measured against model" in done.out


def test_a_failed_repeat_of_the_base_hides_no_slowdown(cli):
    stored(night(0, commit="old"), night(1, commit="old", status="error"), night(2, latency_us=200))
    assert cli("compare", "old", "c002").status == 1


@pytest.mark.parametrize("base", ["latest", "results", "c001"])
def test_a_run_is_no_base_for_itself(cli, base):
    stored(night(0), night(1, latency_us=200))
    done = cli("compare", base, "latest", "--junit=j.xml")
    assert (done.status, "but both sides are the same run" in last_line(done)) == (0, True)
    assert skipped() == ["the run"]


def test_junit_does_not_pass_a_case_that_fails_on_one_of_two_back_ends(cli):
    base, new = ([modelled(n, "a"), row(n, "a", status="timeout")] for n in (0, 1))
    as_tables(cli, base, new, "--junit=j.xml")
    assert skipped() == ["a"]


def test_a_case_may_be_named_like_a_total(cli):
    base, new = (pd.DataFrame({"case_id": ["a", "sum"], "instructions": 1}) for _ in "bn")
    assert as_tables(cli, base.assign(status="ok"), new.assign(status=["ok", "error"])).status == 1


def test_an_unreadable_side_leaves_no_earlier_verdict_in_the_files(cli):
    files = ("--junit=j.xml", "--markdown=s.md")
    assert as_tables(cli, night(0), night(1), *files).status == 0
    Path("new.csv").write_text("")
    assert cli("compare", "base.csv", "new.csv", *files).status == 2
    assert "new.csv" in ElementTree.parse("j.xml").find(".//error").text
    assert Path("s.md").read_text().startswith("## A side cannot be read")


def test_the_page_takes_the_base_of_its_gate(cli):
    stored(night(0), night(1, latency_us=200), night(2, latency_us=200))
    for flags, outcome in (([], "passed"), (["--base=c000"], "failed")):
        cli("report", *flags)
        assert f'data-outcome="{outcome}"' in Path("report.html").read_text()


def test_the_page_refuses_a_base_whose_cases_it_cannot_show(cli):
    stored(night(1))
    pd.DataFrame(night(0, "abc")).to_csv("base.csv")
    done = cli("report", "--base=base.csv")
    assert (done.status, "does not hold" in done.err) == (2, True)
