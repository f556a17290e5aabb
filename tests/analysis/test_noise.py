import numpy as np
import pandas as pd
import pytest

from benchmarks.gate_trials import trial
from npubench.analysis.comparison import compare
from npubench.store.tables import complete
from tests.analysis.synthetic import Machine, row, slowed


def judged(nights, **tonight):
    """The finding for case `a` on the last night. `nights` holds each case's latencies."""
    rows = [
        row(night, case, latency, binary_hash=case)
        for case, latencies in nights.items()
        for night, latency in enumerate(latencies)
    ]
    rows[len(nights["a"]) - 1] |= tonight
    history = complete(pd.DataFrame(rows))
    base, new = (history[history.run_id == run] for run in history.run_id.unique()[-2:])
    found = compare(base, new, history)
    return next(f for f in found if (f.case_id, f.metric) == ("a", "latency_us"))


def quiet(level, nights, noise=0.002):
    return list(level * np.random.default_rng(nights).normal(1, noise, nights))


@pytest.mark.parametrize(("nights", "trials"), [(0, 20), (12, 10)])
@pytest.mark.slow
def test_unchanged_code_passes_and_a_tenth_is_caught(nights, trials):
    failed, caught = np.mean([trial(seed, nights, "identical") for seed in range(trials)], axis=0)
    assert failed <= 0.05 and caught >= 0.95


def test_a_case_is_judged_by_its_own_noise():
    two_modes = [100, 126, 126, 100, 126, 100, 100, 126, 100, 100]
    assert judged({"a": [*two_modes, 126]}, binary_hash="new").verdict == "inconclusive"
    assert judged({"a": [*quiet(100, 10), 104]}, binary_hash="new").verdict == "worse"
    assert judged({"a": [*quiet(100, 10), 96]}, binary_hash="new").verdict == "better"
    assert judged({"a": [*quiet(100, 10), 100.3]}, binary_hash="new").verdict == "same"


def test_neither_an_old_step_nor_a_spike_blinds_a_case():
    for past in ([*quiet(900, 8), *quiet(100, 8)], [*quiet(100, 8), 400, *quiet(100, 7)]):
        assert judged({"a": [*past, 105]}, binary_hash="new").verdict == "worse"


def test_samples_in_two_modes_leave_the_median_in_doubt():
    samples = [100.0] * 14 + [126.0] * 16
    assert judged({"a": [100, 126]}, binary_hash="new").verdict == "worse"
    assert judged({"a": [100, 126]}, binary_hash="new", samples_us=samples).verdict != "worse"


def test_identical_binaries_gauge_a_slow_night():
    calm, slow = ({f"twin{i}": [100, now + i / 10] for i in range(8)} for now in (100, 112))
    assert judged({"a": [100, 112], **calm}, binary_hash="new").verdict == "worse"
    assert judged({"a": [100, 112], **slow}, binary_hash="new").verdict == "inconclusive"


def test_an_identical_binary_needs_more_evidence():
    assert judged({"a": [100, 130]}).verdict == "inconclusive"
    assert judged({"a": [*quiet(100, 20), 130]}).verdict == "worse"


def test_the_interval_widens_with_the_number_of_cases():
    def width(cases):
        base, new = (complete(pd.DataFrame([row(n, i) for i in range(cases)])) for n in (0, 1))
        return next(f.high for f in compare(base, new, base) if f.metric == "latency_us")

    assert width(100) > 1.4 * width(1)


@pytest.mark.parametrize("base_is_stored", [True, False])
def test_a_slowdown_is_not_its_own_noise(base_is_stored):
    history = complete(pd.DataFrame([row(n, "a", t) for n, t in enumerate([100, 100, 150, 150])]))
    base, new = history[1:2], history[3:]
    if not base_is_stored:
        history = history.drop(base.index)
    assert compare(base, new, history)[0].verdict == "worse"


@pytest.mark.slow
def test_a_long_quiet_case_is_not_excused_by_others_that_change_mode(monkeypatch):
    monkeypatch.setattr("tests.analysis.synthetic.SECOND_MODE", 1.06)
    caught = 0
    for seed in range(4):
        machine = Machine(seed)
        *past, new = (machine.night(night) for night in range(22))
        history, base, slower = map(complete, (pd.concat(past), past[-1], slowed(new, 1.1)))
        caught += any(f.regression and f.case_id == "case0" for f in compare(base, slower, history))
    assert caught >= 3
