"""What the page opens on: failures, regressions, lasting changes and the best variants."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from npubench.analysis.changes import Change
from npubench.analysis.comparison import STATUS, Finding, compare
from npubench.analysis.lookup import short_commit
from npubench.analysis.ranking import ANY, Record, is_tie, patterns, rank
from npubench.npu.kernels import Kernel
from npubench.report import findings as words
from npubench.report.dashboard.variants import ShownWorkload, view
from npubench.status import FAILURES, Status
from npubench.store.tables import SERIES, title

_CURRENT = pd.Timedelta(days=30)  # a case not run for this long appears in the history alone
_MOST_LISTED = 200


@dataclass(frozen=True)
class Best:
    """`ratio` is to the default variant, and `ties` counts other binaries of the first rank."""

    row: Record
    variant: str
    ratio: float | None
    default_ties: bool
    ties: int
    is_scalar: bool


def newest_rows(history: pd.DataFrame) -> pd.DataFrame:
    newest = history.drop_duplicates(SERIES, keep="last")
    times = newest["timestamp"]
    return newest if times.isna().all() else newest.loc[times.ge(times.max() - _CURRENT)]


def latest_findings(history: pd.DataFrame) -> list[Finding]:
    """Each case's newest row against its previous one under the same conditions."""
    newest = newest_rows(history)
    earlier = history.drop(newest.index)
    previous = earlier.drop_duplicates(SERIES, keep="last")
    old, new = (pd.MultiIndex.from_frame(rows[SERIES]) for rows in (previous, newest))
    return compare(previous[old.isin(new)], newest[new.isin(old)], history)


def context(
    history: pd.DataFrame,
    workloads: Sequence[ShownWorkload],
    findings: Sequence[Finding],
    changes: Sequence[Change],
) -> dict[str, Any]:
    cases = [case for workload in workloads for case in workload.cases]
    failures = [case for case in cases if case.row["status"] in FAILURES]
    failed = {case.row["case_id"] for case in failures}
    regressions = [
        f for f in findings if f.regression and not (f.metric == STATUS and f.case_id in failed)
    ]
    last = history.iloc[-1]
    return {
        "words": words,
        "title": title,
        "view": view,
        "most": _MOST_LISTED,
        "run_count": history["run_id"].nunique(),
        "last_run": last["run_id"],
        "last_commit": short_commit(last["commit"]),
        "sources": {case.row["latency_source"] for case in cases},
        "case_count": len(cases),
        "ok_count": sum(case.row["status"] == Status.OK for case in cases),
        "variants": {case.row["case_id"]: case.variant for case in cases},
        "failures": failures,
        "regressions": regressions,
        "regressed_count": len({finding.case_id for finding in regressions}),
        "changes": changes[::-1],
        "best": sorted(filter(None, map(_best, workloads)), key=lambda best: best.ratio or 1),
    }


def _best(workload: ShownWorkload) -> Best | None:
    rows = [case.row for case in workload.cases if case.row["latency_us"]]
    # An imported test has no variants, and no binary to rank.
    entries = rank(row for row in rows if row["binary_hash"])
    if not entries:
        return None
    first, varied = entries[0], dict[str, list[str]]()
    for case in workload.cases:
        for key, value in case.keys.items():
            varied[key] = list(dict.fromkeys([*varied.get(key, []), value]))
    pattern = zip(varied, patterns(first.rows, varied)[0], strict=True)
    default = next((entry.figures for entry in entries if entry.is_default), None)
    return Best(
        row=first.figures,
        variant=" ".join(f"{key}={value}" for key, value in pattern if value not in (ANY, "-")),
        ratio=first.figures["latency_us"] / default["latency_us"] if default else None,
        default_ties=bool(default and is_tie(default, first.figures)),
        ties=sum(entry.rank == first.rank for entry in entries) - 1,
        is_scalar=first.figures["kernel"] == Kernel.SCALAR,
    )
