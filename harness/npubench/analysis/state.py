"""The state of a run. `judge` decides it, and the terminal, the files and the page only show it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum

import pandas as pd

from npubench.analysis.comparison import (
    DEFAULT_GATES,
    MISSING,
    NO_FIGURES,
    STATUS,
    Finding,
    Verdict,
    compare,
    once_wrong,
    still_wrong,
    telling_row,
    worst_first,
)
from npubench.analysis.mismatches import (
    Case,
    case_of,
    could_be_checked,
    intermittent,
    unchecked_since,
)
from npubench.analysis.pairing import Record, records
from npubench.analysis.sides import Side
from npubench.status import FAILURES, Status
from npubench.store.damage import Unreadable
from npubench.store.tables import MODEL, SERIES

_SUSPECT = 0.05  # an inconclusive slowdown from this size on keeps a run from being green


class Outcome(StrEnum):
    """From the best to the worst. Only the first is green."""

    PASSED = "passed"
    DOUBTFUL = "doubtful"
    FAILED = "failed"
    UNREADABLE = "unreadable"


@dataclass(frozen=True, eq=False)
class RunState:
    """Each case of `new` is in one of `ok`, `unchecked`, `failed` and `refused`.

    `compared` counts the cases in which something under the gate was compared.
    """

    base: Side | None
    new: Side
    gates: Collection[str]
    ok: list[Record]
    unchecked: list[Record]
    failed: list[Record]
    refused: list[Record]
    not_run: int
    findings: list[Finding]
    compared: int

    @property
    def outcome(self) -> Outcome:
        if self.unreadable:
            return Outcome.UNREADABLE
        if self.regressions or self.is_cut_short or self.is_blind:
            return Outcome.FAILED
        open_cases = (self.not_run, self.unchecked, self.failed, self.unmended, self.without_base)
        open_figures = (self.ungated, self.suspects, self.uncompared, self.intermittent)
        has_no_base = self.base is None or self.is_own_base
        if has_no_base or not self.ok or any(open_cases) or any(open_figures):
            return Outcome.DOUBTFUL
        return Outcome.PASSED

    @property
    def exit_status(self) -> int:
        return {Outcome.FAILED: 1, Outcome.UNREADABLE: 2}.get(self.outcome, 0)

    @property
    def rows(self) -> list[Record]:
        return [*self.ok, *self.unchecked, *self.failed, *self.refused]

    @property
    def ran(self) -> int:
        return len(self.rows)

    @property
    def planned(self) -> int:
        return self.ran + self.not_run

    @property
    def case_count(self) -> int:
        """With those that only the base has."""
        return len({*map(case_of, self.rows), *(finding.case for finding in self.findings)})

    @property
    def unreadable(self) -> tuple[Unreadable, ...]:
        files = (*(self.base.unreadable if self.base else ()), *self.new.unreadable)
        return tuple({file.path: file for file in files}.values())

    @property
    def is_cut_short(self) -> bool:
        """And so fails the gate."""
        return self.not_run > 0 and (MISSING in self.gates or STATUS in self.gates)

    @property
    def is_blind(self) -> bool:
        """There is a base and a gate, and the gate saw nothing."""
        return self.base is not None and not self.compared and set(self.gates) != {"none"}

    @property
    def is_own_base(self) -> bool:
        """Tables do not count, since an edited copy keeps its run's id."""
        if self.base is None or self.base.is_table or self.new.is_table:
            return False
        old, new = (side.rows for side in (self.base, self.new))
        return all(set(new[column]) <= set(old[column]) for column in ("run_id", "compiler"))

    @property
    def regressions(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.regression]

    @property
    def ungated(self) -> list[Finding]:
        """What would have failed a wider gate."""
        bad = {Verdict.FAILING, Verdict.WORSE}
        if MISSING not in self.gates:
            bad.add(Verdict.MISSING)
        return [f for f in self.findings if f.verdict in bad and not f.regression]

    @property
    def unmended(self) -> list[Finding]:
        """Cases that failed in the base, and are now absent, illegal or skipped."""
        if self.base is None:
            return []
        old = self.base.rows[self.base.rows["status"].isin(FAILURES)]
        failures = set(zip(old["case_id"], old["device"], strict=True))
        launched = {case_of(row) for row in (*self.ok, *self.unchecked, *self.failed)}
        idle = (f for f in self.findings if f.metric == STATUS and f.case not in launched)
        return [f for f in idle if (f.case_id, f.device) in failures]

    @property
    def without_base(self) -> list[Finding]:
        """Cases that are new only because the base was cut short."""
        is_cut = self.base is not None and self.base.not_run > 0
        return [f for f in self.findings if is_cut and f.verdict == Verdict.NEW]

    @property
    def inconclusive(self) -> list[Finding]:
        """The slowest first."""
        found = [f for f in self.findings if f.verdict == Verdict.INCONCLUSIVE]
        return sorted(found, key=lambda finding: -(finding.effect or 0))

    @property
    def suspects(self) -> list[Finding]:
        return [finding for finding in self.inconclusive if (finding.effect or 0) >= _SUSPECT]

    @property
    def uncompared(self) -> list[Finding]:
        figures = set(self.gates) - {STATUS}
        return [f for f in self.inconclusive if f.effect is None and f.metric in figures]

    @property
    def intermittent(self) -> list[Finding]:
        """Cases that are right now, although nothing has changed since they were wrong."""
        return [finding for finding in self.inconclusive if finding.metric == STATUS]

    @property
    def idle_gates(self) -> list[str]:
        """The figures under the gate that no case has on both sides."""
        seen = {finding.metric for finding in self.findings if finding.new is not None}
        return sorted(set(self.gates) - seen - set(NO_FIGURES)) if self.base else []


def judge(
    base: Side | None,
    new: Side,
    history: Callable[[], pd.DataFrame],
    gates: Collection[str] | None = None,
    across_machines: bool = False,
) -> RunState:
    """`history` is called only for measured latencies, and for cases that were not checked."""
    # A table may leave out a column, but not one that the user asks to be gated.
    absent = new.absent.difference(gates or ())
    gates = gates or DEFAULT_GATES
    old = new.rows.iloc[:0] if base is None else base.rows
    is_noisy = all(map(_has_measurements, (old, new.rows)))
    past = history() if is_noisy or could_be_checked(new.rows).any() else old

    rows = _telling_rows(new.rows)
    wrong = _still_wrong(rows, unchecked_since(new.rows, old, past))
    findings = compare(old, new.rows, past, gates, across_machines, absent)
    findings = [f for f in findings if not (f.metric == STATUS and f.case in wrong)]
    findings += (still_wrong(row, gates) for row in wrong.values())
    compared = _compared(findings, gates, old, new.rows)
    rows = [wrong.get(case_of(row), row) for row in rows]
    passing = [row for row in rows if row["status"] == Status.OK]
    findings = _doubting(findings, passing, intermittent(new.rows, old, past))
    unchecked = {finding.case for finding in findings if finding.verdict == Verdict.UNCHECKED}
    unchecked |= {case_of(row) for row in passing if row["checks"] == 0}
    return RunState(
        base=base,
        new=new,
        gates=gates,
        ok=[row for row in passing if case_of(row) not in unchecked],
        unchecked=[row for row in passing if case_of(row) in unchecked],
        failed=[row for row in rows if row["status"] in FAILURES],
        refused=[row for row in rows if row["status"] in (Status.ILLEGAL, Status.SKIPPED)],
        not_run=new.not_run,
        findings=worst_first(findings),
        compared=compared,
    )


def _has_measurements(rows: pd.DataFrame) -> bool:
    return bool((rows["latency_us"].notna() & (rows["latency_source"] != MODEL)).any())


def _telling_rows(rows: pd.DataFrame) -> list[Record]:
    repeats = defaultdict(list)
    for row in records(rows, list(rows.columns)):
        repeats[tuple(row[column] for column in SERIES)].append(row)
    return list(map(telling_row, repeats.values()))


def _still_wrong(rows: Sequence[Record], mismatches: dict[Case, Record]) -> dict[Case, Record]:
    wrong: dict[Case, Record] = {}
    for row in rows:
        last = mismatches.get(case_of(row))
        if last and row["status"] == Status.OK and row["checks"] == 0:
            since = f"not checked since its mismatch in {last['run_id'] or 'the base'}"
            detail = ": ".join(filter(None, (since, last["detail"])))
            wrong[case_of(row)] = {**row, "status": Status.MISMATCH.value, "detail": detail}
    return wrong


def _doubting(
    findings: Sequence[Finding], passing: Sequence[Record], mismatches: dict[Case, Record]
) -> list[Finding]:
    """A case whose wrong result comes and goes is not fixed."""
    rows = {case: row for row in passing if (case := case_of(row)) in mismatches}
    kept = [f for f in findings if not (f.verdict == Verdict.FIXED and f.case in rows)]
    return [*kept, *(once_wrong(row, mismatches[case]) for case, row in rows.items())]


def _compared(
    findings: Sequence[Finding], gates: Collection[str], base: pd.DataFrame, new: pd.DataFrame
) -> int:
    """Two rows that are both ok say nothing about the figures that a gate asks for."""
    if set(gates) <= set(NO_FIGURES):
        return len(set(base["case_id"]) & set(new["case_id"]))
    moved = (Verdict.FIXED, Verdict.FAILING) if len(base) else ()
    gated = (finding for finding in findings if finding.metric in gates)
    return len({f.case for f in gated if f.new is not None or f.verdict in moved})
