"""A user's measured latencies, from saved results or from a sheet."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd

from npubench.calibration.sheet import Line
from npubench.calibration.sheet_keys import subject_of
from npubench.calibration.subject import Conditions, Subject, compile_keys
from npubench.compiler.errors import IllegalError
from npubench.errors import InputError
from npubench.matrix.keys import KEYS, applicable_keys, as_text
from npubench.npu.counts import count
from npubench.status import Status
from npubench.store.folder import load

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MeasuredRow:
    """Its design is built only once its machine has been chosen."""

    name: str
    machine: str
    latency_us: float
    build: Callable[[], Subject]


def from_sheet(lines: Sequence[Line]) -> Iterator[MeasuredRow]:
    for line in lines:
        if "latency_us" in line.amounts:
            machine = f"{line.words.get('device', '')} in {line.words.get('host', 'no named host')}"
            latency_us = line.amounts["latency_us"]
            yield MeasuredRow(line.id, machine.strip(), latency_us, partial(subject_of, line))


def from_results(folder: Path) -> Iterator[MeasuredRow]:
    """Only our own compiler's designs can be built again from a row."""
    rows = load(folder)
    is_measured = (rows["latency_source"] == "measured") & (rows["status"] == Status.OK)
    for row in rows[is_measured & (rows["toolchain"] == "builtin")].to_dict("records"):
        machine = f"{row['device']} in {row['host']} ({row['processor']})"
        yield MeasuredRow(row["case_id"], machine, row["latency_us"], partial(_rebuilt, row))


def _rebuilt(row: dict[Any, Any]) -> Subject:
    keys = {
        name: KEYS[name].kind.parse(as_text(row[name]))
        for name in applicable_keys(row["op"], "builtin")
        if not pd.isna(row[name]) and row[name] != ""
    }
    artifact = compile_keys(keys)
    if count(artifact.insts).control_words != row["control_words"]:
        raise InputError("the compiler now gives other control code than was measured")
    host = "" if pd.isna(row["processor"]) else row["processor"]
    return Subject(artifact, Conditions(host))


def of_one_machine(measured: Sequence[MeasuredRow], wanted: str | None) -> list[MeasuredRow]:
    chosen = [row for row in measured if (wanted or "").lower() in row.machine.lower()]
    if measured and len({row.machine.lower() for row in chosen}) != 1:
        counts = Counter(row.machine for row in chosen or measured)
        listed = "".join(f"\n  {machine}: {rows} rows" for machine, rows in counts.items())
        raise InputError(
            f"a profile is for one machine; give --machine a part of one of these names:{listed}"
        )
    return chosen


def distinct_designs(measured: Sequence[MeasuredRow]) -> list[tuple[Subject, float]]:
    """With the median of each one's latencies: a repeat must not be held out against itself."""
    designs: dict[object, tuple[Subject, list[float]]] = {}
    for row in measured:
        try:
            subject = row.build()
        except (InputError, IllegalError) as error:
            _log.warning("%s is left out: %s", row.name, error)
            continue
        identity = subject.artifact.binary_hash, subject.conditions
        designs.setdefault(identity, (subject, []))[1].append(row.latency_us)
    return [(subject, median(latencies)) for subject, latencies in designs.values()]
