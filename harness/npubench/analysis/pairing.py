"""Which rows of two selections are compared, and which earlier runs tell their noise."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from npubench.analysis.noise import HISTORY_RUNS, Measured, Runs
from npubench.analysis.steps import Values
from npubench.matrix.keys import KEYS, PATH_KEYS
from npubench.store.tables import COUNTS, MACHINE, MODEL, RUNTIME

Record = Mapping[Any, Any]  # a result row

_EPOCH = pd.Timestamp(0, tz="UTC")
_COLUMNS = [
    "timestamp",
    *("run_id", "case_id", "compiler", "device", "name", "workload", "status"),
    *("detail", "latency_source", "timing_profile", "conditions", "latency_us", "samples_us"),
    *("binary_hash", "checks", "core_check", *MACHINE, *RUNTIME, *COUNTS),
]
_RESOLVED_KEYS = [name for name in KEYS if name not in (*PATH_KEYS, *_COLUMNS)]


@dataclass(frozen=True)
class Pair:
    """Each side holds one case's repeats, oldest first, or nothing if it lacks the case."""

    base: Sequence[Record]
    new: Sequence[Record]


def records(rows: pd.DataFrame, columns: Sequence[str]) -> list[Record]:
    """Several times as fast as pandas' `to_dict`."""
    cells = zip(
        *(rows[name].to_numpy(object, na_value=np.nan).tolist() for name in columns), strict=True
    )
    return [dict(zip(columns, row, strict=True)) for row in cells]


def pair_up(base: pd.DataFrame, new: pd.DataFrame) -> Iterator[Pair]:
    old_cases, new_cases = _series_by_case(base), _series_by_case(new)
    # With one compiler a side, the two are compared whatever their labels.
    labelled = max(base["compiler"].nunique(), new["compiler"].nunique()) > 1
    labelled &= bool(set(base["compiler"]) & set(new["compiler"]))
    for case_id in {**new_cases, **old_cases}:
        olds, news = old_cases.get(case_id, []), new_cases.get(case_id, [])
        for rows in news:
            rivals = [o for o in olds if not labelled or o[-1]["compiler"] == rows[-1]["compiler"]]
            closest = max(reversed(rivals), key=lambda o: _likeness(o[-1], rows[-1]), default=[])
            yield Pair(closest, rows)
            if lost := _only_simulated(rivals, news, closest):
                yield Pair(lost, rows)
        yield from (Pair(rows, []) for rows in _left_out(olds, news, labelled))


def changed_keys(pair: Pair) -> str:
    """The keys that both sides resolved, and differently: a changed default shows here."""
    old, now = pair.base[-1], pair.new[-1]
    spelled = ((name, _spelled(old.get(name)), _spelled(now.get(name))) for name in _RESOLVED_KEYS)
    return "; ".join(f"{name}: {a} -> {b}" for name, a, b in spelled if a and b and a != b)


def obstacle(old: Record, now: Record, across_machines: bool = False) -> str:
    """Why two latencies cannot be compared, or "". What a table leaves out is no obstacle."""
    modelled = old["latency_source"] == MODEL, now["latency_source"] == MODEL
    setting = ("timing_profile",) if any(modelled) else MACHINE
    for column in ("latency_source", *(() if across_machines else ("device", *setting))):
        if old[column] and now[column] and old[column] != now[column]:
            return f"not compared: {column} {old[column]} against {now[column]}"
    return ""


def measurements(pairs: Sequence[Pair], history: pd.DataFrame) -> list[Measured]:
    if not pairs:
        return []
    history = history[history["latency_us"].notna() & (history["latency_source"] != MODEL)]
    by_case = history.groupby("case_id").indices
    setting = ("compiler", "device", *MACHINE)
    past = {name: history[name].to_numpy(object) for name in (*setting, "run_id", "binary_hash")}
    latencies = history["latency_us"].to_numpy(float)
    times = (pd.to_datetime(history["timestamp"], utc=True) - _EPOCH).dt.total_seconds().to_numpy()
    cases = []
    for pair in pairs:
        old, now = pair.base[-1], pair.new[-1]
        rows = np.asarray(by_case.get(old["case_id"], []), int)
        for column in setting:
            if old[column]:
                rows = rows[past[column][rows] == old[column]]
        runs = past["run_id"][rows]
        is_base, is_new = (
            np.isin(runs, [r["run_id"] for r in side]) for side in (pair.base, pair.new)
        )
        # The change in question lies somewhere after the base, so those runs are kept apart.
        if is_base.any():
            is_later = np.arange(len(rows)) > np.flatnonzero(is_base)[-1]
        else:
            is_later = times[rows] > _seconds(old["timestamp"])
        is_other = ~(is_base | is_new)
        rows, later = (rows[is_other & part][-HISTORY_RUNS:] for part in (~is_later, is_later))
        base, new = _timed(pair.base), _timed(pair.new)
        hashes = [*past["binary_hash"][rows], *(row["binary_hash"] for row in base)]
        until_base = _logs([*latencies[rows], *(row["latency_us"] for row in base)])
        cases.append(
            Measured(
                base=_logs([row["latency_us"] for row in base]),
                new=_logs([row["latency_us"] for row in new]),
                base_samples=_logs(old["samples_us"]),
                new_samples=_logs(now["samples_us"]),
                history=[
                    Runs(until_base, hashes),
                    Runs(_logs(latencies[later]), list(past["binary_hash"][later])),
                ],
                identical=_identical(old, now),
            )
        )
    return cases


def _only_simulated(
    olds: Sequence[list[Record]], news: Sequence[list[Record]], closest: Sequence[Record]
) -> list[Record]:
    """The measured rows of a case that the base has from both back ends, and `new` from one."""
    if not closest or any(rows[-1]["latency_source"] != MODEL for rows in (closest, *news)):
        return []
    measured = (rows for rows in olds if rows[-1]["latency_source"] != MODEL)
    return next((rows for rows in measured if rows[-1]["device"] == closest[-1]["device"]), [])


def _left_out(
    olds: Sequence[list[Record]], news: Sequence[list[Record]], labelled: bool
) -> list[list[Record]]:
    """Of one case. Another device stands in for the base's only where the sides share none."""
    columns = ["compiler"] * labelled
    if {rows[-1]["device"] for rows in olds} & {rows[-1]["device"] for rows in news}:
        columns.append("device")
    present = {tuple(rows[-1][c] for c in columns) for rows in news}
    earlier = {tuple(rows[-1][c] for c in columns): rows for rows in olds}
    return [rows for identity, rows in earlier.items() if identity not in present]


def _spelled(cell: Any) -> str:
    """The same from Parquet, and from text that a spreadsheet saved."""
    text = "" if cell is None or cell is pd.NA else str(cell)
    if text.lower() in ("true", "false"):
        return text.lower()
    return "" if text == "nan" else text.removesuffix(".0")


def _series_by_case(rows: pd.DataFrame) -> dict[str, list[list[Record]]]:
    series: dict[tuple[str, ...], list[Record]] = {}
    for row in records(rows, [*_COLUMNS, *rows.columns.intersection(_RESOLVED_KEYS)]):
        key = row["case_id"], row["compiler"], row["device"], row["conditions"]
        series[key] = [*series.pop(key, []), row]  # the most recently run comes last
    by_case = defaultdict(list)
    for (case_id, *_), repeats in series.items():
        by_case[case_id].append(repeats)
    return by_case


def _likeness(old: Record, now: Record) -> tuple[bool, ...]:
    same = (old[column] == now[column] for column in ("device", "conditions", "latency_source"))
    return (not obstacle(old, now), *same)


def _timed(repeats: Sequence[Record]) -> list[Record]:
    """A commit with local edits may have built several binaries. The last one counts."""
    binary = repeats[-1]["binary_hash"]
    return [row for row in repeats if row["latency_us"] > 0 and row["binary_hash"] == binary]


def _identical(old: Record, now: Record) -> bool | None:
    """The same bytes on another driver or machine may really take another time."""
    if not (old["binary_hash"] and now["binary_hash"]):
        return None
    columns = ("binary_hash", *RUNTIME, *MACHINE)
    return all(old[c] == now[c] for c in columns if old[c] and now[c])


def _logs(values: Any) -> Values:
    numbers = np.array(values if isinstance(values, list | np.ndarray) else [], float)
    return np.asarray(np.log(numbers[np.isfinite(numbers) & (numbers > 0)]))


def _seconds(time: Any) -> float:
    return np.nan if pd.isna(time) else float(time.timestamp())
