"""The first screen, in a real browser. Most tests are of a bad night that must not look green."""

import pytest

from tests.analysis.synthetic import Machine, modelled, row, slowed
from tests.report.pages import write_page

pytestmark = pytest.mark.slow

UNLAUNCHED = {"latency_us": None, "timing_profile": None, "power_mode": None}


@pytest.fixture
def night(reader, tmp_path):
    """Opens the page of these runs."""
    return lambda *runs: reader.open(write_page(tmp_path, runs).as_uri())


def outcome(reader):
    found = reader.page.get_attribute("#verdict", "data-outcome")
    assert reader.is_green() == (found == "passed")
    return found


def test_it_names_the_run_and_what_it_was_compared_with(visit, reader):
    page = visit()
    this, base = page.locator("#verdict dd").all_inner_texts()
    assert this == "run night011, commit c011abc, 2025-01-12 00:00 UTC"
    assert base == "run night010, commit c010abc, 2025-01-11 00:00 UTC"
    assert outcome(reader) == "failed" and reader.names("failures") == ["broken"]
    assert reader.names("regressions") == ["broken", "on silicon"]
    assert reader.column("regressions", "Metric") == ["status", "measured latency"]
    page.click("#to-pair")
    assert page.input_value("#base") == "run night010"


def test_a_mended_night_is_green(night, reader):
    night(
        [modelled(0, "a", status="error", **UNLAUNCHED), modelled(0, "b")],
        [modelled(1, "a"), modelled(1, "b")],
    )
    assert outcome(reader) == "passed"
    assert (reader.names("failures"), reader.names("improvements")) == ([], ["a"])


def test_a_run_cut_short_says_how_many_cases_did_not_run(night, reader):
    whole = [modelled(0, f"case{number}", planned_cases=79) for number in range(79)]
    same_commit = {"commit": whole[0]["commit"], "planned_cases": 79}
    page = night(whole, [modelled(1, f"case{number}", **same_commit) for number in range(48)])
    assert "31 cases did not run" in page.inner_text("#verdict h2")
    assert page.inner_text("#tile-ok") == "48 of 79 ok" and outcome(reader) == "failed"


def test_a_regressed_commit_stays_red_when_it_is_run_again(night, reader):
    again = modelled(2, "a", 150.0, commit="c001abc")
    page = night([modelled(0, "a")], [modelled(1, "a", 150.0)], [again])
    assert page.inner_text("#tile-regressed") == "1 regressed" and outcome(reader) == "failed"
    assert reader.column("regressions", "Effect") == ["+50.0%"]
    assert "c000abc" in page.inner_text("#verdict dd >> nth=1")


def test_timing_alone_clears_no_mismatch(night, reader):
    page = night(
        [modelled(0, "wrong", status="mismatch", checks=1), modelled(0, "right", checks=1)],
        [modelled(1, "wrong", checks=0), modelled(1, "right", checks=0)],
    )
    assert page.inner_text("#tile-ok") == "0 of 2 ok" and outcome(reader) == "failed"
    assert (reader.names("failures"), reader.names("unchecked")) == (["wrong"], ["right"])
    page.click("#to-cases")
    assert reader.column("table", "Status") == ["unchecked", "mismatch"]


def test_with_nothing_to_compare_there_is_no_green_zero(night, reader):
    page = night([modelled(0, "a")])
    assert "Nothing to compare with" in page.inner_text("#verdict h2")
    assert "0" not in page.inner_text("#tile-regressed") and outcome(reader) == "doubtful"


def test_an_inconclusive_slowdown_is_mentioned(night, reader):
    machine = Machine(0, cases=1)
    first, second = machine.night(0), machine.night(1)
    second = slowed(second, 1.48 * first.latency_us[0] / second.latency_us[0])
    page = night(first.to_dict("records"), second.to_dict("records"))
    assert "+48.0%" in page.inner_text("#verdict h2") and outcome(reader) == "doubtful"
    assert reader.column("inconclusive", "Effect")[0].startswith("+48.0%")


def test_an_older_commits_regression_stands_under_its_own_name(night, reader):
    """One machine regressed and failed. Another ran a newer commit."""
    here, there = {"device": "npu1"}, {"device": "npu4"}
    page = night(
        [modelled(0, "slower", **there), modelled(0, "broken", **there)],
        [modelled(1, "other", **here)],
        [modelled(2, "slower", 150.0, **there), modelled(2, "broken", status="error", **there)],
        [modelled(3, "other", **here)],
    )
    assert "c003abc" in page.inner_text("#verdict") and reader.names("regressions") == []
    earlier = page.inner_text("#earlier-runs p")
    assert "Regression in 2 of 2 cases" in earlier and "c002abc" in earlier
    assert reader.names("earlier-failures") == ["broken"]


def test_a_case_that_stops_compiling_is_a_regression(night, reader):
    night(
        [modelled(0, "a"), row(0, "b", power_mode="turbo")],
        [
            make(1, name, status="illegal", **UNLAUNCHED)
            for make, name in ((modelled, "a"), (row, "b"))
        ],
    )
    assert sorted(reader.names("regressions")) == ["a", "b"]


def test_modelled_and_measured_get_no_ratio_side_by_side(night, reader):
    night([modelled(0, "a", 100.0)], [row(1, "a", 200.0)]).click("#to-compare")
    figures = [reader.column("side-by-side", t) for t in ("Base latency", "New latency", "Change")]
    assert figures == [["≈ 100.0 us"], ["200.0 us"], ["not compared"]]
