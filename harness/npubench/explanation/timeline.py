"""A launch's timeline in the Chrome trace format, which Perfetto opens."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npubench.errors import InputError
from npubench.files import atomic_write
from npubench.npu.device import WORD
from npubench.simulator.engine.state import CONTROL, FIRST_CORE, channel_of, core_tile

MAX_SPANS = 3_000_000  # about 300 MB of JSON, which a browser can still load


def write_timeline(path: Path, timelines: Mapping[str, NDArray[np.void]]) -> None:
    """Each case is a process, and each channel, each core and the control code is a track."""
    if (count := sum(map(len, timelines.values()))) > MAX_SPANS:
        raise InputError(
            f"{path}: the timeline has {count:,} spans, over the limit of {MAX_SPANS:,}. "
            "Explain a smaller shape with the same tile"
        )
    events = (
        event
        for process, (title, spans) in enumerate(timelines.items(), start=1)
        for event in _events(process, title, spans)
    )
    with atomic_write(path) as file:
        file.write(b'{"displayTimeUnit": "ns", "traceEvents": [\n')
        for index, event in enumerate(events):
            file.write((",\n" * bool(index) + json.dumps(event, separators=(",", ":"))).encode())
        file.write(b"\n]}\n")


def _events(process: int, title: str, spans: NDArray[np.void]) -> Iterator[dict[str, Any]]:
    yield {
        "ph": "M",
        "name": "process_name",
        "pid": process,
        "args": {"name": f"{title} (modelled)"},
    }
    first_track = process * (CONTROL + 1)  # Perfetto wants a track's number to be unique
    for agent in np.unique(spans["agent"]).tolist():
        track = {"ph": "M", "pid": process, "tid": first_track + agent}
        yield {**track, "name": "thread_name", "args": {"name": _track_name(agent)}}
    for agent, what, words, start_ns, end_ns in spans.tolist():
        # Whole nanoseconds, so that a span never seems to overlap the next.
        start, end = round(start_ns), round(end_ns)
        event = {"ph": "X", "pid": process, "tid": first_track + agent, "ts": start / 1000}
        event["dur"] = (end - start) / 1000
        if agent == CONTROL:
            yield {**event, "name": "operations", "args": {"up to": what - 1}}
        elif agent >= FIRST_CORE:
            yield {**event, "name": "trip"}
        else:
            yield {**event, "name": f"BD {what}", "args": {"bytes": words * WORD}}


def _track_name(agent: int) -> str:
    if agent == CONTROL:
        return "control code"
    return f"{core_tile(agent)} core" if agent >= FIRST_CORE else str(channel_of(agent))
