import json

import numpy as np
import pandas as pd
import pytest

from npubench.analysis.changes import find_changes
from npubench.analysis.steps import find_drifts, find_steps
from npubench.store.tables import complete
from tests.analysis.synthetic import Machine, modelled, row, save


def noisy(noise, nights=80, seed=0):
    return 100 * np.exp(np.random.default_rng(seed).normal(0, noise, nights))


def changes_in(rows):
    return find_changes(complete(pd.DataFrame(rows)))


def nightly(latencies):
    return [row(night, "a", latency) for night, latency in enumerate(latencies)]


@pytest.mark.parametrize(("noise", "factor"), [(0.01, 1.06), (0.01, 0.94), (0.001, 1.015)])
def test_small_steps_are_placed(noise, factor):
    for seed, at in enumerate(range(8, 75, 11)):
        values = noisy(noise, seed=seed)
        values[at:] *= factor
        values[at // 2] *= 3
        assert find_steps(np.log(values)) == [pytest.approx(at, abs=1)]


def test_modes_and_spikes_raise_no_alarm():
    machine = Machine(seed=1, cases=100)
    for values in np.log([machine.latencies() for _ in range(100)]).T:
        assert not find_steps(values) and not find_drifts(values, [])


def test_a_step_shows_through_two_modes():
    for seed in range(5):
        modes = np.random.default_rng(seed).choice([1, 1.26], 200)
        values = noisy(0.02, 200, seed) * modes * np.repeat([1, 1.2], [130, 70])
        assert find_steps(np.log(values)) == [pytest.approx(130, abs=8)]


def test_a_step_must_last_three_runs():
    assert not changes_in(nightly([*noisy(0.01), 150, 151]))
    (step,) = changes_in(nightly([*noisy(0.01), 150, 151, 149]))
    assert (step.previous_commit, step.commit, step.after) == ("c079abc", "c080abc", 150)


def test_drift_is_not_a_staircase():
    (drift,) = changes_in(nightly(noisy(0.005) * np.linspace(1, 1.1, 80)))
    assert (drift.kind, drift.previous_commit, drift.commit) == ("drift", "c000abc", "c079abc")
    assert drift.effect == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    "other", [{"host": "new"}, {"power_mode": "turbo"}, {"latency_source": "model"}]
)
def test_other_conditions_are_another_series(other):
    later = [row(night, "a", 300, **other) for night in range(80, 100)]
    assert not changes_in(nightly(noisy(0.01)) + later)


def test_a_step_that_two_machines_saw_is_given_once_with_the_narrower_range():
    rows = nightly(noisy(0.01) * np.repeat([1, 1.3], 40))
    for night in (*range(10), *range(70, 80)):
        rows[night] |= {"host": "spare", "latency_us": rows[night]["latency_us"] * 2}
    assert [step.commit for step in changes_in(rows)] == ["c040abc"]


def test_zeros_are_no_measurements():
    assert not changes_in(nightly(noisy(0.01) * np.repeat([1, 0, 1, 1], 20)))


def test_a_driver_is_named_when_the_commit_stays():
    rows = nightly(noisy(0.01) * np.repeat([1, 1.3], 40))
    for night, cells in enumerate(rows):
        cells |= {"commit": "abc", "driver_version": "2" if night >= 40 else "1"}
    assert [step.note for step in changes_in(rows)] == ["same commit; driver_version 1 -> 2"]


def test_counts_step_exactly_across_machines_and_reruns_of_old_commits(cli, tmp_path):
    for night, count in enumerate([40, 40, 41, 41]):
        cells = modelled(night, "a", instructions=count, host=f"runner{night}", name="mine")
        save(tmp_path / "results", [cells])
    save(tmp_path / "results", [modelled(4, "a", commit="c000abc")])
    finished = cli("changes", "--output", "out.json")
    (step,) = json.loads((tmp_path / "out.json").read_text())
    assert [step[column] for column in ("name", "metric", "commit", "before", "after")] == [
        *("mine", "instructions", "c002abc", 40, 41)
    ]
    assert finished.status == 0 and "c001abc..c002abc" in finished.out
    assert cli("changes", "--metric", "latency").out == "No changes.\n"


def test_imported_devices_are_listed_in_one_order_of_time():
    steps = {"npu1": (2, 6), "npu4": (4,)}
    rows = [
        row(night, device, device=device, timestamp=None, instructions=40 + passed)
        for device, nights in steps.items()
        for night in range(8)
        for passed in [sum(night >= step for step in nights)]
    ]
    assert [change.commit for change in changes_in(rows)] == ["c002abc", "c004abc", "c006abc"]
