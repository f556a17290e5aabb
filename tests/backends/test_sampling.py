from itertools import chain, repeat

import numpy as np
import pytest
from scipy.stats import binom

from npubench.backends.xrt.sampling import Sampler
from npubench.median import median_interval


def sample(times_of_a_turn, budget_s=0.5):
    """Samples from a device whose launches after each switch take these microseconds."""
    sampler = Sampler(budget_s)
    while not sampler.is_done:
        times = times_of_a_turn()

        def launch(most, seconds, times=times):
            taken = [next(times)]
            while len(taken) < most and sum(taken) < seconds * 1e6:
                taken.append(next(times))
            return taken

        sampler.take_turn(launch, after_switch=True)
    return sampler.samples_us


def test_launches_that_still_pay_for_a_switch_are_discarded():
    slow_start = [4000, 900, 700, 500, 400, 300, 250, 200, 170, 150, 130, 120, 110]
    assert set(sample(lambda: chain(slow_start, repeat(100)))) == {100}


def test_noise_gets_more_samples_until_the_budget_ends():
    rng = np.random.default_rng(0)

    def noisy(spread):
        return sample(lambda: iter(lambda: 100 * rng.lognormal(0, spread), None))

    quiet, rough, wild = noisy(0.01), noisy(0.1), noisy(1)
    assert len(quiet) < len(rough) < len(wild)
    assert np.median(rough) == pytest.approx(100, rel=0.02)
    assert sum(quiet) < 0.05e6
    assert 0.3e6 < sum(wild) < 0.55e6


def test_a_slow_case_still_gets_enough_for_an_interval():
    assert len(sample(lambda: repeat(1e6))) == 6


@pytest.mark.parametrize("count", [6, 7, 9, 12, 20, 31, 100, 1000])
def test_the_interval_covers_the_median_95_times_in_100(count):
    low, high = median_interval(reversed(range(count)))
    coverage = binom.cdf(high, count, 0.5) - binom.cdf(low, count, 0.5)
    assert 0.95 <= coverage < (0.97 if count >= 100 else 1)
