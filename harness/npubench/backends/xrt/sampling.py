"""Which launches count as samples, and when there are enough."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median

from npubench.median import median_interval

# Launches up to this many times within about these seconds, but once at least. Gives microseconds.
Launcher = Callable[[int, float], list[float]]

_FEWEST_ROUNDS = 3
_FEWEST_SAMPLES = 6  # below which the median has no 95% interval
_ENOUGH_SAMPLES = 30  # to believe a tight interval
_TIGHT = 0.01  # half the interval, over the median
_BURST, _BURST_S = 50, 0.05
_WINDOW, _WINDOW_S = 4, 0.025
_STILL_FALLING = 0.95  # a window's median, over that of the window before
_SETTLE_US = 100_000


@dataclass
class Sampler:
    """The samples of one design. `budget_s` bounds its time on the NPU, discarded launches too."""

    budget_s: float
    samples_us: list[float] = field(default_factory=list)
    _rounds: int = 0
    _spent_us: float = 0

    def take_turn(self, launch: Launcher, after_switch: bool) -> None:
        if after_switch:
            self._spent_us += _settle(launch)
        burst = launch(_BURST, min(_BURST_S, self.budget_s / _FEWEST_ROUNDS))
        self.samples_us += burst
        self._spent_us += sum(burst)
        self._rounds += 1

    @property
    def is_done(self) -> bool:
        if self._rounds < _FEWEST_ROUNDS or len(self.samples_us) < _FEWEST_SAMPLES:
            return False
        if self._spent_us >= self.budget_s * 1e6:
            return True
        low, high = median_interval(self.samples_us)
        is_tight = high - low <= 2 * _TIGHT * median(self.samples_us)
        return is_tight and len(self.samples_us) >= _ENOUGH_SAMPLES


def _settle(launch: Launcher) -> float:
    """Discards launches until they stop getting faster. Gives the microseconds that it took."""
    before, spent_us = math.inf, 0.0
    while True:
        window = launch(_WINDOW, _WINDOW_S)
        spent_us += sum(window)
        if median(window) >= _STILL_FALLING * before or spent_us >= _SETTLE_US:
            return spent_us
        before = median(window)
