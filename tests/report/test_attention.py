import pandas as pd
import pytest

from npubench.report.dashboard.attention import latest_findings, newest_rows
from npubench.store.tables import complete
from tests.analysis.synthetic import modelled, row

UNLAUNCHED = {"latency_us": None, "timing_profile": None, "power_mode": None}


def measured(night, case_id, **columns):
    return row(night, case_id, **{"power_mode": "turbo"} | columns)


@pytest.mark.parametrize("make", [modelled, measured])
def test_a_case_that_stops_compiling_is_a_regression(make):
    history = complete(pd.DataFrame([make(0, "a"), make(1, "a", status="illegal", **UNLAUNCHED)]))
    assert [f.verdict for f in latest_findings(history) if f.regression] == ["failing"]


@pytest.mark.parametrize("make", [modelled, measured])
def test_a_mended_case_is_no_longer_shown_as_failing(make):
    history = complete(pd.DataFrame([make(0, "a", status="error", **UNLAUNCHED), make(1, "a")]))
    assert list(newest_rows(history).status) == ["ok"]


def test_an_illegal_variant_shares_the_view_of_its_run():
    rows = [modelled(0, "a", status="illegal", **UNLAUNCHED), modelled(0, "b")]
    assert set(complete(pd.DataFrame(rows)).conditions) == {"modelled with profile npu1"}


def test_jitter_raises_no_alarm():
    rows = [modelled(night, "a", 100 + night, timing_profile="npu1+jitter") for night in (0, 1)]
    assert not any(f.regression for f in latest_findings(complete(pd.DataFrame(rows))))
