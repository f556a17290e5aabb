"""A verdict for each case and metric of two selections."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from npubench.analysis.changes import DEFAULT_METRICS, LATENCY, ROUNDING
from npubench.analysis.noise import Movement, estimate
from npubench.analysis.pairing import Pair, Record, changed_keys, measurements, obstacle, pair_up
from npubench.errors import InputError
from npubench.matrix.spelling import fold
from npubench.status import FAILURES, CoreCheck, Status
from npubench.store.tables import COUNTS, JITTER, MODEL, is_bfp16, name_of

STATUS, MISSING = "status", "missing"
DEFAULT_GATES = (*DEFAULT_METRICS, STATUS, MISSING)
NO_FIGURES = (STATUS, MISSING, "none")
GATES = (LATENCY, *COUNTS, *NO_FIGURES)

# No design runs without these, so a zero stands for a figure that nobody took.
_NEVER_ZERO = ("instructions", "control_words", "shim_tasks", "bytes_read", "bytes_written")
_CORES_RUN = (CoreCheck.EXECUTED, CoreCheck.SAMPLED)

SMALLEST_EFFECT = 0.01  # a measured difference below this is the same, however certain
LARGEST_SAME = 0.10  # an interval that reaches further is too wide to call the same


class Verdict(StrEnum):
    FAILING = "failing"
    MISSING = "missing"
    UNCHECKED = "unchecked"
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
    changed_keys: str = ""
    as_bfp16: bool = False

    @property
    def case(self) -> tuple[str, str, str]:
        return self.case_id, self.compiler, self.device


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
    absent: Collection[str] = (),
) -> list[Finding]:
    """`absent` has the columns that the owner of `new` left out. Any other gap is a loss."""
    counts = [count for count in COUNTS if count in gates or count in DEFAULT_METRICS]
    judged: list[tuple[Pair, Finding | None]] = []
    noisy = []
    for pair in pair_up(base, new):
        judged.append((pair, _status(pair, absent)))
        if not (pair.base and pair.new):
            continue
        # A repeat of the base that failed has no figures to be held to.
        pair = Pair([row for row in pair.base if row["status"] == Status.OK] or pair.base, pair.new)
        judged += ((pair, _count(pair, count, absent)) for count in counts)
        old, now = pair.base[-1], pair.new[-1]
        if not old["status"] == now["status"] == Status.OK:
            continue
        if not (_has(old, LATENCY) and _has(now, LATENCY)):
            judged.append((pair, _one_sided(pair, LATENCY, absent)))
        elif reason := obstacle(old, now, across_machines):
            judged.append((pair, _finding(now, LATENCY, Verdict.INCONCLUSIVE, note=reason)))
        elif MODEL in (old["latency_source"], now["latency_source"]):
            judged.append((pair, _modelled(pair)))
        else:
            noisy.append(pair)
    cases = measurements(noisy, history)
    for pair, case, result in zip(noisy, cases, estimate(cases), strict=True):
        level = math.exp(np.median(case.base))
        judged.append((pair, _measured(pair, level, case.identical, result)))
    return worst_first(_gated(pair, finding, gates) for pair, finding in judged if finding)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Regressions first, and within a verdict the largest effect first."""
    order = list(Verdict)
    return sorted(
        findings, key=lambda f: (not f.regression, order.index(f.verdict), -abs(f.effect or 0))
    )


def still_wrong(row: Record, gates: Collection[str]) -> Finding:
    """For a row that was not checked, and stands as its last check left it."""
    note = row["detail"].partition("\n")[0]
    return _finding(row, STATUS, Verdict.UNCHECKED, regression=STATUS in gates, note=note)


def once_wrong(row: Record, mismatch: Record) -> Finding:
    note = f"this binary gave a wrong result in {mismatch['run_id'] or 'an earlier run'}"
    return _finding(row, STATUS, Verdict.INCONCLUSIVE, note=note)


def findings_table(findings: Sequence[Finding]) -> pa.Table:
    types = defaultdict(pa.string, regression=pa.bool_(), as_bfp16=pa.bool_())
    types.update(dict.fromkeys(("base", "new", "effect", "low", "high"), pa.float64()))
    schema = pa.schema({name: types[name] for name in Finding.__annotations__})
    return pa.Table.from_pylist([asdict(finding) for finding in findings], schema)


def _finding(row: Any, metric: str, verdict: Verdict, **figures: Any) -> Finding:
    if metric == LATENCY:
        figures |= {column: row[column] for column in ("latency_source", "conditions")}
    identity = row["case_id"], name_of(row), row["compiler"], row["device"]
    return Finding(*identity, metric, verdict, as_bfp16=is_bfp16(row), **figures)


def _gated(pair: Pair, finding: Finding, gates: Collection[str]) -> Finding:
    """So far, `regression` has said that it is one if its gate is on."""
    if finding.verdict == Verdict.SAME:
        return finding
    gate = finding.metric if pair.new else MISSING
    return replace(
        finding,
        regression=(finding.regression or finding.verdict == Verdict.WORSE) and gate in gates,
        changed_keys=changed_keys(pair) if pair.base and pair.new else "",
    )


def _status(pair: Pair, absent: Collection[str]) -> Finding | None:
    was = pair.base[-1]["status"] if pair.base else None
    if not pair.new:
        was_ok = any(row["status"] == Status.OK for row in pair.base)
        return _finding(
            pair.base[-1], STATUS, Verdict.MISSING, regression=was_ok, note=f"was {was}"
        )
    now = telling_row(pair.new)
    note = f"{was} -> {_outcome(now)}" if was else _outcome(now)
    if now["status"] == Status.OK:
        was_checked = any(row["checks"] > 0 for row in pair.base)
        is_unknown = math.isnan(now["checks"]) and "checks" not in absent
        if was_checked and (now["checks"] == 0 or is_unknown):
            note = "its output was checked in the base, and is not now"
            return _finding(now, STATUS, Verdict.UNCHECKED, regression=True, note=note)
        were_run = any(row["core_check"] in _CORES_RUN for row in pair.base)
        if were_run and now["core_check"] == CoreCheck.ASSUMED:
            note = "its cores' code was run in the base, and is assumed now"
            return _finding(now, STATUS, Verdict.UNCHECKED, regression=True, note=note)
        if was == Status.OK:
            return None
        return _finding(now, STATUS, Verdict.FIXED if was else Verdict.NEW, note=note)
    newly_fails = now["status"] in FAILURES and was not in FAILURES
    newly_wrong = now["status"] == Status.MISMATCH != was
    if was == Status.OK or newly_fails or newly_wrong:
        return _finding(now, STATUS, Verdict.FAILING, regression=True, note=note)
    return _finding(now, STATUS, Verdict.SAME if was else Verdict.NEW, note=note)


def telling_row(repeats: Sequence[Record]) -> Record:
    """Wrong results come and go, so one failure counts. So does one check of the last binary."""
    last = repeats[-1]
    failed = (row for row in repeats if row["status"] in FAILURES)
    if last["status"] != Status.OK or last["checks"] != 0 or not last["binary_hash"]:
        return next(failed, last)
    checked = (r for r in repeats if r["checks"] > 0 and r["binary_hash"] == last["binary_hash"])
    return next(chain(failed, checked), last)


def _outcome(row: Any) -> str:
    reason = row["detail"].partition("\n")[0] if row["status"] != Status.OK else ""
    return f"{row['status']}: {reason}" if reason else str(row["status"])


def _has(row: Record, metric: str) -> bool:
    return bool(row[metric] > 0 if metric in _NEVER_ZERO else not math.isnan(row[metric]))


def _count(pair: Pair, count: str, absent: Collection[str]) -> Finding | None:
    old, now = pair.base[-1], pair.new[-1]
    if math.isnan(old[count]) or not _has(now, count):
        return _one_sided(pair, count, absent)
    if old["device"] and now["device"] and old["device"] != now["device"]:
        note = f"not compared: device {old['device']} against {now['device']}"
        return _finding(now, count, Verdict.INCONCLUSIVE, note=note)
    return _exact(pair, count)


def _one_sided(pair: Pair, metric: str, absent: Collection[str]) -> Finding | None:
    old, now = pair.base[-1], pair.new[-1]
    if not old["status"] == now["status"] == Status.OK:
        return None
    if not (_has(old, metric) or _has(now, metric)):
        return None
    if metric == LATENCY and any(row["timing_profile"].endswith(JITTER) for row in (old, now)):
        note = "not compared: --jitter made one side random"
        return _finding(now, metric, Verdict.INCONCLUSIVE, note=note)
    if _has(old, metric) and metric not in absent:
        note = "empty or zero in the new side"
        return _finding(now, metric, Verdict.MISSING, regression=True, base=old[metric], note=note)
    return _finding(now, metric, Verdict.INCONCLUSIVE, note="not compared: only one side has it")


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
