"""How far a measured latency moves by chance. Values are logarithms, so sizes are ratios.

docs/compare.md explains the method.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from statistics import NormalDist

import numpy as np
import scipy  # it loads scipy.stats on first use, which modelled latencies never need

from npubench.analysis.steps import Values, find_steps

HISTORY_RUNS = 60

# The chance that noise alone puts any interval above zero, for changed and identical binaries.
_RISK_CHANGED, _RISK_IDENTICAL = 0.01, 0.002
# The same, for a jump of the kind that other cases make.
_JUMP_RISK_CHANGED, _JUMP_RISK_IDENTICAL = 0.05, 0.005

_PRIOR_NOISE, _PRIOR_RUNS = 0.01, 4  # a typical case on silicon, and the weight of that belief
_POOLED_DEGREES = 30
_OWN_DEGREES = 3  # from here on a case is judged by its own history
_SPREAD_SHARE = 0.4  # without history, this much of the samples' spread may recur between runs
_GAUGE_CASES, _MIRROR_CASES = 20, 50
_FEW = 5
_JUMP_NOISES = (5.0, 8.0)  # of pooled noise, and of a case's own, which is less certain
_PEER_NOISES = 3.0
_SPIKE_NOISES, _RARE = 12.0, 0.1
_PLAIN_JUMP = 0.1  # where identical binaries jump this far, they may jump any distance
_CALM_MARGIN = 1.25  # beyond the largest move of a case, a move counts as unlike its own
_QUIETEST = 0.001
_ALIKE = 0.25  # jumps within this ratio of each other may have one cause
_MEDIAN_Z, _MEDIAN_REACH = 2.5, 0.3  # the reach stops short of the odd spike among few samples
_THIRD_DECILE = NormalDist(0, 2**0.5).inv_cdf(0.5 + 0.3 / 2)  # of moves, at unit noise
_DECILE_RANGE = NormalDist().inv_cdf(0.9) * 2


@dataclass(frozen=True)
class Runs:
    """A case's latencies in order, and the binary of each."""

    latencies: Values
    binaries: Sequence[str]

    def stretches(self) -> list[Values]:
        """Runs that differ by noise alone: those between steps, and if enough, of one binary."""
        levels = np.searchsorted(
            find_steps(self.latencies), np.arange(len(self.latencies)), "right"
        )
        groups = levels * len(levels) + np.unique(self.binaries, return_inverse=True)[1]
        if len(groups) - len(np.unique(groups)) < min(_FEW * 2, len(groups) / 2):
            groups = levels
        return [self.latencies[groups == group] for group in np.unique(groups)]


@dataclass(frozen=True)
class Measured:
    """One case. `history` has the runs up to and with the base, and those since."""

    base: Values
    new: Values
    base_samples: Values
    new_samples: Values
    history: Sequence[Runs]
    identical: bool | None  # None: the tables do not say

    @cached_property
    def move(self) -> float:
        return float(np.median(self.new) - np.median(self.base))

    @cached_property
    def stretches(self) -> list[Values]:
        found = [*(stretch for runs in self.history for stretch in runs.stretches()), self.new]
        return [stretch for stretch in found if len(stretch) > 1]

    @cached_property
    def past_moves(self) -> Values:
        return np.array([abs(move) for runs in self.stretches for move in np.diff(runs)])

    @cached_property
    def core_noise(self) -> float:
        """The noise within one mode, which the smaller moves show."""
        return max(float(np.quantile(self.past_moves, 0.3)) / _THIRD_DECILE, _QUIETEST)

    @cached_property
    def calm_stretches(self) -> list[Values]:
        """Without rare spikes, which would blind the case. The gauge accounts for those."""
        if len(self.past_moves) < _FEW:
            return self.stretches
        limit = _SPIKE_NOISES * self.core_noise
        calm = [runs[np.abs(runs - np.median(runs)) < limit] for runs in self.stretches]
        total = sum(map(len, self.stretches))
        is_rare = total - sum(map(len, calm)) <= max(1, _RARE * total)
        return [runs for runs in calm if len(runs) > 1] if is_rare else self.stretches

    @cached_property
    def spread(self) -> float:
        """Of the samples within a run, as a standard deviation that a few spikes do not move."""
        sides = [side for side in (self.base_samples, self.new_samples) if len(side) > 1]
        return max(
            (float(np.ptp(np.quantile(side, (0.1, 0.9)))) / _DECILE_RANGE for side in sides),
            default=0,
        )


@dataclass(frozen=True)
class Movement:
    """The interval is `move` plus or minus `margin`. `doubt` says why not to trust it."""

    move: float
    margin: float
    doubt: str


def estimate(cases: Sequence[Measured]) -> list[Movement]:
    """The intervals hold for all the cases together."""
    if not cases:
        return []
    moves = np.array([case.move for case in cases])
    identical = np.array([bool(case.identical) for case in cases])
    pooled = _pooled_noise(cases, moves, identical)
    # What most identical binaries did tonight, the machine may have done to any case.
    shift = abs(float(np.median(moves[identical]))) if identical.sum() >= _FEW else 0.0
    errors, degrees = np.array([_standard_error(case, pooled) for case in cases]).T
    tests = np.where(identical, identical.sum(), (~identical).sum())
    risks = np.where(identical, _RISK_IDENTICAL, _RISK_CHANGED) / tests
    margins = scipy.stats.t.isf(risks, degrees) * errors + shift

    outside = np.abs(moves) > margins
    gauge = _Gauge(cases, pooled) if outside.any() else None
    doubts = [""] * len(cases)
    for index in np.flatnonzero(outside).tolist():
        case = cases[index]
        risk = (_JUMP_RISK_IDENTICAL if case.identical else _JUMP_RISK_CHANGED) / tests[index]
        if case.identical and tests[index] < _GAUGE_CASES and len(case.past_moves) < _FEW:
            doubts[index] = "too little is known about this machine's noise"
        elif (np.abs(np.log(case.past_moves.clip(_QUIETEST) / abs(case.move))) < _ALIKE).any():
            doubts[index] = "it has jumped this far before"
        elif gauge and gauge.chance_of_jump(index) > risk:
            doubts[index] = "other cases jump this far by chance"
    return list(map(Movement, moves.tolist(), margins.tolist(), doubts))


def _pooled_noise(cases: Sequence[Measured], moves: Values, identical: np.ndarray) -> float:
    """The noise of a typical case: of identical binaries, or else of the bulk of all cases."""
    gauge = moves[identical] if identical.sum() >= _FEW or len(cases) < _GAUGE_CASES else moves
    if len(gauge) < 2:
        return _PRIOR_NOISE
    seen = scipy.stats.median_abs_deviation(gauge, scale="normal") / np.sqrt(2)
    return float(np.sqrt(np.average([seen**2, _PRIOR_NOISE**2], weights=[len(gauge), _PRIOR_RUNS])))


def _standard_error(case: Measured, pooled: float) -> tuple[float, float]:
    """Of the move, with its degrees of freedom."""
    degrees = sum(len(runs) - 1 for runs in case.calm_stretches)
    squares = sum(len(runs) * runs.var() for runs in case.calm_stretches)
    own = squares / max(degrees, 1)
    if degrees >= _OWN_DEGREES:
        variance = max(own, (squares + _PRIOR_RUNS * pooled**2) / (degrees + _PRIOR_RUNS))
        degrees += _PRIOR_RUNS
    else:
        variance = max(own, max(pooled, _PRIOR_NOISE, _SPREAD_SHARE * case.spread) ** 2)
        degrees = _POOLED_DEGREES
    # What counts is how far each median could lie towards the other.
    towards = 1 if case.move >= 0 else -1
    sides = (case.base, towards * case.base_samples), (case.new, -towards * case.new_samples)
    total = sum(max(variance, _median_error(samples) ** 2) / len(runs) for runs, samples in sides)
    return float(np.sqrt(total)), degrees


def _median_error(samples: Values) -> float:
    """Upwards. Order statistics span both modes when the median could fall into either."""
    if len(samples) < 2:
        return 0.0
    ordered, last = np.sort(samples), len(samples) - 1
    reach = min(_MEDIAN_REACH, _MEDIAN_Z / 2 / np.sqrt(len(samples)))
    return float(ordered[int((0.5 + reach) * last)] - ordered[last // 2]) / _MEDIAN_Z


class _Gauge:
    """The jumps that cases make with no cause: spikes, and changes of mode."""

    def __init__(self, cases: Sequence[Measured], pooled: float) -> None:
        self._cases = cases
        cores = np.array([_core_noise(case, pooled) for case in cases])
        limits = cores * [_JUMP_NOISES[len(case.past_moves) >= _FEW] for case in cases]
        # With neither identical binaries nor history, large gains stand in: noise has no direction.
        gains = [c.move < 0 and len(c.past_moves) < _FEW for c in cases]
        large = sum(g and -c.move > limit for g, c, limit in zip(gains, cases, limits, strict=True))
        twins = sum(bool(case.identical) for case in cases)
        mirror = large >= _FEW and twins < _GAUGE_CASES and len(cases) >= _MIRROR_CASES
        jumps, chances = [], []
        for case, limit, gain in zip(cases, limits, gains, strict=True):
            gauges = case.identical or (mirror and gain)
            moves = np.append(case.past_moves, [abs(case.move)] if gauges else [])
            jumps.append(moves[moves > limit])
            chances.append(len(moves))
        self._sizes = np.concatenate(jumps)
        self._owners = np.repeat(np.arange(len(cases)), list(map(len, jumps)))
        self._chances = np.array(chances)
        self._cores = cores

    def chance_of_jump(self, index: int) -> float:
        """That this case jumps so, by what its like do. A peer that jumps often is unlike a case
        that never has."""
        case = self._cases[index]
        size = abs(case.move)
        smallest = size / 1.3
        if case.identical:
            smallest = min(smallest if len(case.past_moves) >= _FEW else size / 2, _PLAIN_JUMP)
        alike = (self._sizes > smallest) & (self._sizes < size * 1.5)
        counts = np.bincount(self._owners[alike], minlength=len(self._cases))
        peers = (self._chances > 0) & (self._cores < _PEER_NOISES * self._cores[index])
        peers[index] = False
        rates = counts[peers] / self._chances[peers]
        # How likely each peer would be to stay as calm for as long as this case has.
        calmest = _CALM_MARGIN * case.past_moves.max(initial=0)
        restless = [
            np.mean(peer.past_moves > calmest) if len(peer.past_moves) else 0.0
            for peer in compress(self._cases, peers)
        ]
        weights = (1 - np.maximum(rates, restless)) ** len(case.past_moves)
        return float(rates @ weights / weights.sum()) / 2 if weights.any() else 0.0


def _core_noise(case: Measured, pooled: float) -> float:
    if len(case.past_moves) < _FEW:
        return max(pooled, _SPREAD_SHARE * case.spread)
    return case.core_noise
