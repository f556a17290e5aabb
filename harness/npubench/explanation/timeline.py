"""A launch's timeline in the Chrome trace format, which Perfetto opens."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npubench.errors import InputError
from npubench.files import atomic_write
from npubench.npu.channels import Channel
from npubench.npu.device import WORD, Tile
from npubench.simulator.machine import agent_of, awaited

MAX_SPANS = 3_000_000  # about 300 MB of JSON, which a browser can still load
_TRACKS = 100_000  # numbers for each process, since Perfetto wants no two tracks to share one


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
    agents = {number: agent_of(number) for number in np.unique(spans["agent"]).tolist()}
    first_track = process * _TRACKS
    for number, agent in agents.items():
        track = {"ph": "M", "pid": process, "tid": first_track + number}
        name = f"{agent} core" if isinstance(agent, Tile) else str(agent)
        yield {**track, "name": "thread_name", "args": {"name": name}}
    for number, what, words, start_ns, end_ns in spans.tolist():
        # Whole nanoseconds, so that a span never seems to overlap the next.
        start, end = round(start_ns), round(end_ns)
        event = {"ph": "X", "pid": process, "tid": first_track + number, "ts": start / 1000}
        event["dur"] = (end - start) / 1000
        if isinstance(agents[number], Channel):
            yield {**event, "name": f"BD {what}", "args": {"bytes": words * WORD}}
        elif isinstance(agents[number], Tile) and what < 0:
            yield {**event, "name": "work", "args": {"cycles lost to bank conflicts": words}}
        elif isinstance(agents[number], Tile):
            yield {**event, "name": f"waits for {awaited(what)}", "cat": "stall"}
        else:
            yield {**event, "name": "operations", "args": {"up to": what - 1}}
