"""DRAM as a fluid that the shim channels share.

Each flow has a duration of its own. For a share of it, its *load*, it keeps busy its shim's port,
DRAM, and the translation of addresses. When the loads on a port add up to more than one, the flows
on that port are stretched. When those on DRAM or on translation do, all flows slow down alike, so
one clock, `progress`, times them all.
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
    stretch = max(1.0, load)
    for index in range(dram.count):
        flow = state.channels[dram.flows[index]]
        if flow.port == port and flow.stretch != stretch:
            change = stretch / flow.stretch
            flow.due = dram.progress + (flow.due - dram.progress) * change
            flow.read_load /= change
            flow.write_load /= change
            flow.page_load /= change
            flow.stretch = stretch


@compiled
def _share_out(state: Record) -> None:
    dram = state.dram
    reads = writes = pages = 0.0
    first_due = np.inf
    for index in range(dram.count):
        flow = state.channels[dram.flows[index]]
        reads += flow.read_load
        writes += flow.write_load
        pages += flow.page_load
        if flow.due < first_due:
            first_due, dram.next_flow = flow.due, index
    dram.slowdown = max(1.0, reads, writes, (reads + writes) / dram.duplex, pages)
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
