"""Lasting steps and slow drift in a noisy series. Values are logarithms, so sizes are ratios."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.special import erfinv

Values = NDArray[np.float64]

LASTING = 3  # runs on each side of a step
_FALSE_ALARMS = 0.002  # for a whole series, shared among the places where a step could be
_NOISE_FLOOR = 0.0005
_OUTLIER = 3.0  # in units of noise: a point further off than this costs no more
_STEP_COST = 12.0  # dearer than one outlier, so that two steps around two spikes never pay
_STEP_NOISES, _STEP_LIMITS = 2.25, (0.01, 0.10)
_DRIFT_NOISES, _DRIFT_LIMITS = 3.0, (0.02, 0.15)
_SAME_LEVEL = 0.15
_SHORTEST_DRIFT = 10
_MOST_LEVELS = 200


@dataclass(frozen=True)
class Drift:
    """`before` and `after` are the fitted line at `first` and at `last`."""

    first: int
    last: int
    before: float
    after: float


def noise(values: Values, share: float) -> float:
    """A standard deviation from neighbours' differences, which a step therefore barely moves.

    It fits the smallest `share` of them: a half ignores spikes, and three quarters sees modes.
    """
    difference = np.quantile(np.abs(np.diff(values)), share)
    return max(float(difference / (2 * erfinv(share))), _NOISE_FLOOR)


def find_steps(values: Values) -> list[int]:
    """The index of the first value after each step."""
    if len(values) < 2 * LASTING:
        return []
    scale = noise(values, 0.75)
    smallest = float(np.clip(_STEP_NOISES * noise(values, 0.5), *_STEP_LIMITS))

    @cache
    def doubt(start: int, step: int, end: int) -> tuple[float, float]:
        size = abs(_level(values[start:step]) - _level(values[step:end]))
        plausible = size >= smallest and min(step - start, end - step) >= LASTING
        return (_p_value(values, start, step, end) if plausible else 1.0), -size

    edges = [0, *_candidates(values / scale), len(values)]
    while len(edges) > 2:
        doubts = [doubt(*edges[i : i + 3]) for i in range(len(edges) - 2)]
        if max(doubts)[0] <= _FALSE_ALARMS / len(values):
            break
        weakest = 1 + doubts.index(max(doubts))
        del edges[weakest]
        for i in (weakest - 1, weakest):
            if 0 < i < len(edges) - 1:
                edges[i] = _best_place(values, *edges[i - 1 : i + 2])
    return edges[1:-1]


def find_drifts(values: Values, steps: list[int]) -> list[Drift]:
    """Trends in the stretches between steps."""
    drifts = []
    for start, end in pairwise([0, *steps, len(values)]):
        stretch = values[start:end]
        if len(stretch) < _SHORTEST_DRIFT or np.ptp(stretch) == 0:
            continue
        if scipy.stats.kendalltau(np.arange(len(stretch)), stretch).pvalue > _FALSE_ALARMS / 10:
            continue
        line = scipy.stats.theilslopes(stretch, method="joint")
        total = line.slope * (len(stretch) - 1)
        if abs(total) >= np.clip(_DRIFT_NOISES * noise(stretch, 0.75), *_DRIFT_LIMITS):
            drifts.append(Drift(start, end - 1, line.intercept, line.intercept + total))
    return drifts


def _candidates(values: Values) -> list[int]:
    """Where the cheapest piecewise constant fit changes its level, by dynamic programming."""
    levels = np.unique(np.sort(values)[:: 1 + len(values) // _MOST_LEVELS])
    misfits = np.minimum((values[:, None] - levels) ** 2, _OUTLIER**2)
    costs, starts = np.zeros(len(levels)), np.zeros(len(levels), int)
    last_start = []
    restart = np.inf
    for index, misfit in enumerate(misfits):
        starts[costs > restart] = index
        costs = np.minimum(costs, restart) + misfit
        best = costs.argmin()
        restart = costs[best] + _STEP_COST
        last_start.append(int(starts[best]))
    found = [len(values)]
    while start := last_start[found[-1] - 1]:
        found.append(start)
    return found[:0:-1]


def _best_place(values: Values, start: int, step: int, end: int) -> int:
    """Where the values stop being nearer to the old level than to the new."""
    stretch = values[start:end]
    old, new = _level(values[start:step]), _level(values[step:end])
    if old == new:
        return step
    preference = np.abs(stretch - old) - np.abs(stretch - new)
    return start + 1 + int(np.cumsum(preference)[:-1].argmin())


def _p_value(values: Values, start: int, step: int, end: int) -> float:
    before, after = values[start:step], values[step:end]
    if _is_gradual(before, after):
        return 1.0
    exact = min(len(before), len(after)) <= 10
    ranks = float(
        scipy.stats.mannwhitneyu(before, after, method="exact" if exact else "auto").pvalue
    )
    # Ranks prove little about a few runs, however far they moved. Sizes may, unless the series
    # visits either level at other times too, as it does with two modes.
    old, new = _level(before), _level(after)
    near = min(abs(new - old) / 4, _SAME_LEVEL)
    if (np.abs(values[:step] - new) < near).any() or (np.abs(values[step:] - old) < near).any():
        return ranks
    summaries = (*_summary(before, abs(new - old)), *_summary(after, abs(new - old)))
    return min(ranks, float(scipy.stats.ttest_ind_from_stats(*summaries).pvalue))


def _summary(side: Values, step_size: float) -> tuple[float, float, int]:
    """Mean, deviation and number, without the odd spike."""
    calm = side[np.abs(side - np.median(side)) < step_size / 2]
    kept = calm if len(calm) >= 0.8 * len(side) else side
    return float(kept.mean()), max(float(kept.std(ddof=1)), _NOISE_FLOOR), len(kept)


def _level(values: Values) -> float:
    """A trimmed mean where there are enough values, since a median flips between two modes."""
    if len(values) < 10:
        return float(np.median(values))
    trimmed = len(values) // 4
    return float(np.sort(values)[trimmed:-trimmed].mean())


def _is_gradual(before: Values, after: Values) -> bool:
    """Whether a line fits better than two levels."""
    sides = [
        side.clip(*np.quantile(side, (0.1, 0.9), method="nearest")) for side in (before, after)
    ]
    both = np.concatenate(sides)
    off_line = both.var() * (1 - np.corrcoef(np.arange(len(both)), both)[0, 1] ** 2)
    return bool(off_line * len(both) < sum(side.var() * len(side) for side in sides))
