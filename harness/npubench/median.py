"""How well a set of samples pins down its median."""

import math
from collections.abc import Iterable

_Z_95 = 1.96


def median_interval(samples: Iterable[float]) -> tuple[float, float]:
    """The 95% confidence interval, from ranks alone, since latencies are far from normal.

    With fewer than 6 samples it is their whole range, which gives less than 95%.
    """
    ordered = sorted(samples)
    count = len(ordered)
    outside = max(0, math.floor((count - 1 - _Z_95 * math.sqrt(count)) / 2))
    return ordered[outside], ordered[-1 - outside]
