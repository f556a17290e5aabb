"""The fastest variant of each workload that has several."""

from collections.abc import Sequence
from typing import Any

from npubench.analysis.ranking import ANY, is_tie, patterns, rank
from npubench.npu.kernels import Kernel
from npubench.report.dashboard.cases import Catalogue, ShownCase


def best_variants(catalogue: Catalogue) -> list[dict[str, Any]]:
    """The largest gain over the default variant first."""
    found = (_best(cases, catalogue) for cases in catalogue.workloads)
    return sorted(filter(None, found), key=lambda best: best["ratio"] or 1)


def _best(cases: Sequence[ShownCase], catalogue: Catalogue) -> dict[str, Any] | None:
    # An imported test has no binary to rank.
    rows = [case.row for case in cases if case.row["latency_us"] and case.row["binary_hash"]]
    entries = rank(rows)
    if sum(len(entry.rows) for entry in entries) < 2:
        return None
    first, varied = entries[0], dict[str, list[str]]()
    for case in cases:
        for key, value in case.varied.items():
            varied[key] = list(dict.fromkeys([*varied.get(key, []), value]))
    pattern = zip(varied, patterns(first.rows, varied)[0], strict=True)
    default = next((entry.figures for entry in entries if entry.is_default), None)
    figures = first.figures
    return {
        **{name: figures.get(name) for name in ("latency_us", "instructions", "core_check")},
        "series": catalogue.number_of(figures),
        "keys": {key: value for key, value in pattern if value not in (ANY, "-")},
        "ratio": figures["latency_us"] / default["latency_us"] if default else None,
        "default_ties": bool(default and is_tie(default, figures)),
        "ties": sum(entry.rank == first.rank for entry in entries) - 1,
        "is_scalar": figures["kernel"] == Kernel.SCALAR,
    }
