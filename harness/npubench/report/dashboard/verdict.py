"""The first screen. The gate has decided all of it; this only points its lists at the cases."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from npubench.analysis.comparison import Finding, Verdict
from npubench.analysis.latest import PREVIOUS, latest_state, named_state
from npubench.analysis.ranking import Record
from npubench.analysis.sides import Side
from npubench.analysis.state import RunState
from npubench.errors import InputError
from npubench.report.dashboard.cases import (
    UNCHECKED,
    Catalogue,
    Identity,
    identity,
    newest_rows,
    plain,
)
from npubench.status import FAILURES
from npubench.store.folder import Stored
from npubench.store.tables import CASE, SERIES

_MOST_EARLIER_RUNS = 4


def as_data(state: RunState, catalogue: Catalogue) -> dict[str, Any]:
    failed = [catalogue.number_of(row) for row in state.failed]
    covered = _covered(state)
    improvements = (f for f in state.findings if f.verdict in (Verdict.BETTER, Verdict.FIXED))
    return {
        "new": _choice(state.new, state.base),
        "base": _choice(state.base, state.new) if state.base else None,
        "failed": failed,
        "failed_earlier": [
            number
            for number, case in enumerate(catalogue.cases)
            if case.row["is_current"]
            and case.row["status"] in FAILURES
            and case.identity not in covered
        ],
        "unchecked": [catalogue.number_of(row) for row in state.unchecked],
        "regressions": _findings(state.regressions, catalogue),
        "inconclusive": _findings(state.inconclusive, catalogue),
        "improvements": _findings(improvements, catalogue),
    }


def first_state(
    stored: Stored, results: Path, gates: Collection[str] | None, base: str
) -> RunState:
    """The answer of `npubench compare BASE latest`."""
    if base == PREVIOUS:
        return latest_state(stored, gates=gates)
    state = named_state(base, "latest", results, gates, across_machines=False)
    known = set(stored.rows[CASE].drop_duplicates().itertuples(index=False, name=None))
    if strange := next((f for f in state.findings if f.case not in known), None):
        raise InputError(f"{base} has the case {strange.case_id}, which {results} does not hold")
    return state


def states(stored: Stored, first: RunState, gates: Collection[str] | None) -> list[RunState]:
    """The last run's, then those of the runs that hold other cases' newest rows.

    Another machine's red night must not vanish because this one ran later.
    """
    found = [first]
    newest = newest_rows(stored.rows)
    rest = newest.loc[newest["is_current"] & newest["timestamp"].notna(), [*SERIES, "run_id"]]
    waiting: list[Any] = rest.to_dict("records")
    while len(found) <= _MOST_EARLIER_RUNS:
        covered, runs = _covered(found[-1]), found[-1].new.runs
        waiting = [r for r in waiting if identity(r) not in covered and r["run_id"] not in runs]
        if not waiting:
            break
        found.append(latest_state(stored, waiting[-1]["run_id"], gates))
    return found


def rulings(judged: Sequence[RunState]) -> dict[Identity, Record]:
    """How the gate says that cases ended, where a row alone may say `ok`. A later run wins."""
    found: dict[Identity, Record] = {}
    for state in reversed(judged):
        covered = _covered(state)
        found = {case: ruling for case, ruling in found.items() if case not in covered}
        found |= {identity(row): {"shown_status": UNCHECKED} for row in state.unchecked}
        for row in state.failed:
            statuses = dict.fromkeys(("status", "shown_status"), row["status"])
            found[identity(row)] = {**statuses, "detail": row["detail"]}
    return found


def case_count(findings: Iterable[Finding]) -> int:
    return len({finding.case for finding in findings})


def _choice(side: Side, other: Side | None) -> str:
    """The entry in the lists of the Compare tab that comes closest to a side."""
    commit = side.commits[-1] if side.commits else None
    if commit and len(side.runs) > 1 and not (other and commit in other.commits):
        return f"commit {commit}"
    return f"run {side.runs[-1]}"


def _covered(state: RunState) -> set[Identity]:
    return set(map(identity, state.rows))


def _findings(findings: Iterable[Finding], catalogue: Catalogue) -> list[dict[str, Any]]:
    return [
        {name: plain(value) for name, value in vars(finding).items()}
        | {"series": catalogue.number_of(vars(finding))}
        for finding in findings
    ]
