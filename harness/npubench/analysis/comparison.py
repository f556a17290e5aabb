"""A verdict for each case and metric of two selections."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from npubench.analysis.changes import DEFAULT_METRICS, LATENCY, ROUNDING
from npubench.analysis.noise import Movement, estimate
from npubench.analysis.pairing import Pair, measurements, obstacle, pair_up
from npubench.errors import InputError
from npubench.matrix.spelling import fold
from npubench.status import FAILURES, Status
from npubench.store.tables import COUNTS, JITTER, MODEL, title

STATUS, MISSING = "status", "missing"
DEFAULT_GATES = (*DEFAULT_METRICS, STATUS, MISSING)
NO_FIGURES = (STATUS, MISSING, "none")
GATES = (LATENCY, *COUNTS, *NO_FIGURES)

SMALLEST_EFFECT = 0.01  # a measured difference below this is the same, however certain
LARGEST_SAME = 0.10  # an interval that reaches further is too wide to call the same


class Verdict(StrEnum):
    FAILING = "failing"
    MISSING = "missing"
    WORSE = "worse"
    INCONCLUSIVE = "inconclusive"
    BETTER = "better"
    FIXED = "fixed"
    NEW = "new"
    SAME = "same"


@dataclass(frozen=True)
class Finding:
    """`effect`, `low` and `high` are fractions of `base`. A `regression` fails the gate."""

    case_id: str
    name: str
    compiler: str
    device: str
    metric: str
    verdict: Verdict
    regression: bool = False
    base: float | None = None
    new: float | None = None
    effect: float | None = None
    low: float | None = None
    high: float | None = None
    latency_source: str = ""
    conditions: str = ""
    note: str = ""


def parse_metrics(words: Iterable[str], allowed: Sequence[str]) -> list[str]:
    """From a flag that may be repeated or hold commas."""
    names = [fold(name) for word in words for name in word.split(",")]
    metrics = [LATENCY if name == "latency" else name for name in names]
    for metric in metrics:
        if metric not in allowed:
            choices = ", ".join(allowed).replace(LATENCY, "latency")
            raise InputError(f"{metric!r} is not one of: {choices}")
    return list(dict.fromkeys(metrics))


def compare(
    base: pd.DataFrame,
    new: pd.DataFrame,
    history: pd.DataFrame,
    gates: Collection[str] = DEFAULT_GATES,
    across_machines: bool = False,
) -> list[Finding]:
    """Regressions first, and within a verdict the largest effect first."""
    counts = [count for count in COUNTS if count in gates or count in DEFAULT_METRICS]
    findings, noisy = [], []
    for pair in pair_up(base, new):
        if finding := _status(pair, gates):
            findings.append(finding)
        if not (pair.base and pair.new):
            continue
        old, now = pair.base[-1], pair.new[-1]
        findings += _counts(pair, counts)
        untimed = math.isnan(old[LATENCY]) + math.isnan(now[LATENCY])
        if untimed == 2 or not old["status"] == now["status"] == Status.OK:
            continue
        if reason := _why_untimed(old, now) if untimed else obstacle(old, now, across_machines):
            findings.append(_finding(now, LATENCY, Verdict.INCONCLUSIVE, note=reason))
        elif MODEL in (old["latency_source"], now["latency_source"]):
            findings.append(_modelled(pair))
        else:
            noisy.append(pair)
    cases = measurements(noisy, history)
    for pair, case, result in zip(noisy, cases, estimate(cases), strict=True):
        findings.append(_measured(pair, math.exp(np.median(case.base)), case.identical, result))
    findings = [
        replace(f, regression=True) if f.verdict == Verdict.WORSE and f.metric in gates else f
        for f in findings
    ]
    order = list(Verdict)
    return sorted(
        findings, key=lambda f: (not f.regression, order.index(f.verdict), -abs(f.effect or 0))
    )


def findings_table(findings: Sequence[Finding]) -> pa.Table:
    types = defaultdict(pa.string, regression=pa.bool_())
    types.update(dict.fromkeys(("base", "new", "effect", "low", "high"), pa.float64()))
    schema = pa.schema({name: types[name] for name in Finding.__annotations__})
    return pa.Table.from_pylist([asdict(finding) for finding in findings], schema)


def _finding(row: Any, metric: str, verdict: Verdict, **figures: Any) -> Finding:
    if metric == LATENCY:
        figures |= {column: row[column] for column in ("latency_source", "conditions")}
    identity = row["case_id"], title(row), row["compiler"], row["device"]
    return Finding(*identity, metric, verdict, **figures)


def _why_untimed(old: Any, now: Any) -> str:
    if any(row["timing_profile"].endswith(JITTER) for row in (old, now)):
        return "not compared: --jitter made one side random"
    return "not compared: only one side has it"


def _status(pair: Pair, gates: Collection[str]) -> Finding | None:
    if not pair.base:
        return _finding(pair.new[-1], STATUS, Verdict.NEW, note=_outcome(pair.new[-1]))
    was = pair.base[-1]["status"]
    if not pair.new:
        gated = was == Status.OK and MISSING in gates
        return _finding(pair.base[-1], STATUS, Verdict.MISSING, regression=gated, note=f"was {was}")
    # Wrong results come and go, so one failure among a commit's repeats counts.
    now = next((row for row in pair.new if row["status"] in FAILURES), pair.new[-1])
    note = f"{was} -> {_outcome(now)}"
    if now["status"] == Status.OK:
        return None if was == Status.OK else _finding(now, STATUS, Verdict.FIXED, note=note)
    if was == Status.OK or (now["status"] in FAILURES and was not in FAILURES):
        gated = was == Status.OK and STATUS in gates
        return _finding(now, STATUS, Verdict.FAILING, regression=gated, note=note)
    return _finding(now, STATUS, Verdict.SAME, note=note)


def _outcome(row: Any) -> str:
    reason = row["detail"].partition("\n")[0] if row["status"] != Status.OK else ""
    return f"{row['status']}: {reason}" if reason else str(row["status"])


def _counts(pair: Pair, counts: Sequence[str]) -> Iterator[Finding]:
    old, now = pair.base[-1], pair.new[-1]
    for count in counts:
        if math.isnan(old[count]) or math.isnan(now[count]):
            continue
        if old["device"] and now["device"] and old["device"] != now["device"]:
            note = f"not compared: device {old['device']} against {now['device']}"
            yield _finding(now, count, Verdict.INCONCLUSIVE, note=note)
        else:
            yield _exact(pair, count)


def _exact(pair: Pair, metric: str) -> Finding:
    old, now = pair.base[-1][metric], pair.new[-1][metric]
    effect = now / old - 1 if old else None
    if math.isclose(old, now, rel_tol=ROUNDING if metric == LATENCY else 0):
        verdict, effect = Verdict.SAME, 0.0
    else:
        verdict = Verdict.WORSE if now > old else Verdict.BETTER
    interval = dict.fromkeys(("effect", "low", "high"), effect)
    return _finding(pair.new[-1], metric, verdict, base=old, new=now, **interval)


def _modelled(pair: Pair) -> Finding:
    finding = _exact(pair, LATENCY)
    old, now = pair.base[-1]["binary_hash"], pair.new[-1]["binary_hash"]
    if finding.verdict != Verdict.SAME and old and old == now:
        return replace(finding, note="identical binary: the model changed")
    return finding


def _measured(pair: Pair, base: float, identical: bool | None, result: Movement) -> Finding:
    effect, low, high = (
        math.expm1(min(result.move + side * result.margin, 700)) for side in (0, -1, 1)
    )
    if (low > 0 or high < 0) and abs(effect) >= SMALLEST_EFFECT:
        moved = Verdict.WORSE if effect > 0 else Verdict.BETTER
        verdict = Verdict.INCONCLUSIVE if result.doubt else moved
    else:
        verdict = Verdict.SAME if max(-low, high) < LARGEST_SAME else Verdict.INCONCLUSIVE
    notes = ["identical binary" if identical else "", result.doubt * (verdict != Verdict.SAME)]
    return _finding(
        pair.new[-1],
        LATENCY,
        verdict,
        base=float(f"{base:.12g}"),
        new=float(f"{base * (1 + effect):.12g}"),
        effect=effect,
        low=low,
        high=high,
        note="; ".join(filter(None, notes)),
    )
