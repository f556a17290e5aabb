"""How far modelled latencies are from measured ones."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from npubench.calibration.subject import Subject

CLEAR_DIFFERENCE = 0.10  # two measurements closer than this have no order to get right


@dataclass(frozen=True)
class Accuracy:
    """Errors are relative to the measurement."""

    errors: tuple[float, ...]
    pairs: int
    pairs_in_order: int

    def percentile(self, percent: float) -> float:
        return float(np.percentile(self.errors, percent))

    def __str__(self) -> str:
        text = f"median error {self.percentile(50):.1%}, 90th percentile {self.percentile(90):.1%}"
        if self.pairs:
            text += (
                f", {self.pairs_in_order} of {self.pairs} same-shape pairs in the right order "
                f"({self.pairs_in_order / self.pairs:.1%})"
            )
        return text


def accuracy(
    subjects: Sequence[Subject], predicted: Sequence[float], measured: Sequence[float]
) -> Accuracy:
    """A pair is two rows with one machine, shape and input type, whose measurements differ."""
    alike = defaultdict(list)
    for subject, guess, truth in zip(subjects, predicted, measured, strict=True):
        machine = subject.device, subject.conditions.host.lower()
        alike[machine, subject.operation.shape, subject.operation.dtype].append((truth, guess))
    in_order = [
        fast_guess < slow_guess
        for rows in alike.values()
        for (fast, fast_guess), (slow, slow_guess) in combinations(sorted(rows), 2)
        if slow > fast * (1 + CLEAR_DIFFERENCE)
    ]
    errors = (abs(guess / truth - 1) for guess, truth in zip(predicted, measured, strict=True))
    return Accuracy(tuple(errors), len(in_order), sum(in_order))
