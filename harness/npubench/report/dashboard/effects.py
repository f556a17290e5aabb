"""What each key does to a figure, in each way in which the reader may pool workloads."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import geometric_mean
from typing import Any

from npubench.analysis.changes import DEFAULT_METRICS
from npubench.analysis.effects import neighbours
from npubench.analysis.ranking import Record
from npubench.report.dashboard.cases import ShownCase, view
from npubench.store.tables import title


def effects(workloads: Sequence[Sequence[ShownCase]]) -> list[dict[str, Any]]:
    """Ratios between variants that differ in one key alone."""
    pooled: dict[tuple[str, ...], list[tuple[Record, float]]] = defaultdict(list)
    for cases in workloads:
        for pair in neighbours([case.row for case in cases]):
            start, change = pair.before, "{}: {} → {}".format(*pair.change)
            groups = {"all": "", "op": _operation(start), "workload": title(start)}
            for metric in DEFAULT_METRICS:
                if ratio := pair.ratio(metric):
                    for pool in groups.items():
                        key = view(start), metric, change, *pool
                        pooled[key].append((start, ratio))
    return [_summary(key, pairs) for key, pairs in pooled.items()]


def _summary(key: tuple[str, ...], pairs: Sequence[tuple[Record, float]]) -> dict[str, Any]:
    """As in `npubench effects`, each workload counts once in the mean."""
    shown_in, metric, change, pool, group = key
    rows, ratios = zip(*pairs, strict=True)
    by_workload = defaultdict(list)
    for row, ratio in pairs:
        by_workload[title(row)].append(ratio)
    return {
        "view": shown_in,
        "metric": metric,
        "change": change,
        "pool": pool,
        "over": group or " + ".join(sorted(set(map(_operation, rows)))),
        "mean": geometric_mean(map(geometric_mean, by_workload.values())),
        "low": min(ratios),
        "high": max(ratios),
        "pairs": len(pairs),
        "workloads": len(by_workload),
    }


def _operation(row: Record) -> str:
    return row["op"] or "other"
