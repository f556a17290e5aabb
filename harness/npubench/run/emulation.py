"""The launches of an emulated command as saved rows: one for each design."""

import hashlib
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from npubench.backends.interface import Figures
from npubench.backends.virtual.journal import Entry, Launched
from npubench.host import provenance
from npubench.simulator.profile import Profile
from npubench.status import Status
from npubench.store.folder import RunWriter, new_run_id
from npubench.store.row import Row
from npubench.text import printable_line

_UNCHECKED = "not checked: only the emulated program knows the right output"
_TOOLCHAIN = "prebuilt"


def save_rows(
    entries: Sequence[Entry], command: Sequence[str], status: int, profile: Profile, results: Path
) -> str:
    """Gives the run's id."""
    by_design: dict[Launched, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_design[entry.design].append(entry)
    run_id, typed = new_run_id(), printable_line(shlex.join(command))
    with RunWriter(results, run_id) as writer:
        for launches in by_design.values():
            row = _row(launches, run_id, typed, status, profile)
            writer.append(replace(row, planned_cases=len(by_design)).cells())
        writer.mark_finished()
    return run_id


def _row(
    launches: Sequence[Entry], run_id: str, typed: str, exit_status: int, profile: Profile
) -> Row:
    """A design is known by its command and its turn, so it keeps its history when it is rebuilt."""
    first, design = launches[0], launches[0].design
    failed = next((entry for entry in launches if entry.status is not Status.OK), None)
    ending = f"the command ended with status {exit_status}"
    if failed:
        notes = [f"launch {failed.number}: {failed.detail}", ending]
    else:
        notes = [ending, first.detail] if exit_status else [_UNCHECKED, first.detail, ending]
    # A command that fails may have found this design's output wrong.
    status = failed.status if failed else Status.ERROR if exit_status else Status.OK
    latency_us = first.latency_us if status is Status.OK else None
    figures: Figures = {
        **{"backend": "xrt", "latency_source": "model", "timing_profile": profile.name},
        **{"checks": 0, "failures": 0, "cached": False},
        **design.figures,
    }
    return Row(
        run_id=run_id,
        timestamp=datetime.now(UTC),
        case_id=f"emulate-{design.number}-{hashlib.sha256(typed.encode()).hexdigest()[:12]}",
        compiler=_TOOLCHAIN,
        workload=f"{typed}: design {design.title}",
        keys={"device": profile.device, "toolchain": _TOOLCHAIN},
        status=status,
        detail="\n".join(filter(None, notes)),
        latency_us=latency_us,
        samples_us=None if latency_us is None else [latency_us],
        spread_us=None if latency_us is None else 0,
        counts=design.counts,
        binary_hash=design.digest,
        command=f"npubench emulate --device {profile.device} -- {typed}",
        **figures,
        **provenance(),
    )
