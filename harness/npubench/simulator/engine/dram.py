"""DRAM as a fluid that the shim channels share.

Each flow has a duration of its own. For a share of it, its *load*, it keeps busy its shim's port,
DRAM, and the way to fresh pages. When the loads on DRAM or on pages add up to more than one, all
flows slow down alike, so one clock, `progress`, times them all. The flows on a port that is still
overloaded at that pace are stretched further.
"""

import numpy as np

from npubench.simulator.engine.jit import Record, compiled


@compiled
def _catch_up(state: Record) -> None:
    dram = state.dram
    dram.progress += (state.now - dram.updated_at) / dram.slowdown
    dram.updated_at = state.now


@compiled
def _share_port(state: Record, port: int) -> None:
    dram = state.dram
    load = 0.0
    for index in range(dram.count):
        flow = state.channels[dram.flows[index]]
        if flow.port == port:
            load += flow.port_load
    for index in range(dram.count):
        flow = state.channels[dram.flows[index]]
        if flow.port == port:
            flow.port_total = load


@compiled
def _filling(free: float, held: float) -> float:
    """The slowdown at which the `free` load just fills what the `held` load leaves."""
    return free / max(1.0 - held, 1e-12)


@compiled
def _least_slowdown(state: Record) -> float:
    """Flows that their port holds back more than that leave the rest to the others."""
    dram, slowdown = state.dram, np.inf
    while True:
        reads = writes = pages = held_reads = held_writes = held_pages = busiest_free = 0.0
        for index in range(dram.count):
            flow = state.channels[dram.flows[index]]
            if flow.port_total > slowdown:
                held_reads += flow.read_load / flow.port_total
                held_writes += flow.write_load / flow.port_total
                held_pages += flow.page_load / flow.port_total
            else:
                reads += flow.read_load
                writes += flow.write_load
                pages += flow.page_load
                busiest_free = max(busiest_free, flow.port_total)
        needed = max(
            _filling(reads, held_reads),
            _filling(writes, held_writes),
            _filling((reads + writes) / dram.duplex, (held_reads + held_writes) / dram.duplex),
            _filling(pages, held_pages),
        )
        slowdown = min(slowdown, needed)
        if slowdown <= 1.0 or not busiest_free > slowdown:
            return max(slowdown, 1.0)


@compiled
def _share_out(state: Record) -> None:
    dram = state.dram
    dram.slowdown = _least_slowdown(state)
    first_due = np.inf
    for index in range(dram.count):
        flow = state.channels[dram.flows[index]]
        stretch = flow.port_total / dram.slowdown if flow.port_total > dram.slowdown else 1.0
        if stretch != flow.stretch:
            flow.due = dram.progress + (flow.due - dram.progress) * stretch / flow.stretch
            flow.stretch = stretch
        if flow.due < first_due:
            first_due, dram.next_flow = flow.due, index
    dram.next_end = state.now + max(first_due - dram.progress, 0.0) * dram.slowdown


@compiled
def start_flow(state: Record, source: int) -> None:
    dram, flow = state.dram, state.channels[source]
    _catch_up(state)
    flow.due, flow.stretch = dram.progress + flow.duration, 1.0
    dram.busy_ns += flow.duration * (flow.read_load + flow.write_load)
    dram.flows[dram.count] = source
    dram.count += 1
    _share_port(state, flow.port)
    _share_out(state)


@compiled
def end_next_flow(state: Record) -> int:
    """Advances time to the end of the first flow, and gives its source channel."""
    dram = state.dram
    state.now = dram.next_end
    _catch_up(state)
    source: int = dram.flows[dram.next_flow]
    dram.count -= 1
    dram.flows[dram.next_flow] = dram.flows[dram.count]
    _share_port(state, state.channels[source].port)
    _share_out(state)
    return source
