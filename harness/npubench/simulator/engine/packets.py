"""Packet switching. From its header to its last word, a packet is a circuit of its own.

It takes all the arbiters on its route at once, in the order in which packets became ready, and
holds them to its end.
"""

from npubench.npu.switch import PACKET_IDS
from npubench.simulator.engine.data import word_at
from npubench.simulator.engine.events import halt
from npubench.simulator.engine.jit import Record, compiled
from npubench.simulator.engine.state import COLUMNS, NONE, PORTS_START, Phase, Stop, Work

# A packet of so few words fits in the FIFOs behind an arbiter, so a busy sink blocks no other.
_BUFFERED_WORDS = 16


@compiled
def is_port(channel: Record) -> bool:
    """Whether the channel stands for a core's own end of a stream."""
    return bool(channel.shim_slot == NONE and channel.address >= PORTS_START)


@compiled
def ends_packet(state: Record, descriptor: Record, source: Record) -> bool:
    """Whether the last word of the source's segment carries the end-of-packet mark, TLAST."""
    if source.header_due or source.moved + source.segment < descriptor.length:
        return False
    if is_port(source):
        return bool(state.ends_packet[source.address - PORTS_START])
    return bool(descriptor.ends_packet)


@compiled
def queue_packet(state: Record, work: Work, source_id: int) -> None:
    """Reads the header that is next on the stream, which the BD adds or the data holds."""
    source = state.channels[source_id]
    descriptor = work.descriptors[source.descriptor]
    header = descriptor.header
    if not source.header_due:
        if descriptor.padded or not (state.moves_data or is_port(source)):
            halt(state, Stop.HEADER_UNKNOWN.value, source_id, descriptor.padded)
            return
        word = source.address + word_at(descriptor, source.moved)
        header = work.host[word] if descriptor.in_host else state.memory[word]
    source.route = source.routes[header % PACKET_IDS]
    if source.route == NONE:
        halt(state, Stop.NO_ROUTE.value, source_id, header % PACKET_IDS)
        return
    state.waiting[state.waiting_count] = source_id
    state.waiting_count += 1


@compiled
def _may_open(state: Record, work: Work, source: Record) -> bool:
    route, descriptor = state.routes[source.route], work.descriptors[source.descriptor]
    for col in range(COLUMNS):
        if state.held_arbiters[col] & route.arbiters[col]:
            return False
    if descriptor.ends_packet and descriptor.length <= _BUFFERED_WORDS:
        for index in range(route.sink_count):
            if state.channels[route.sinks[index]].phase != Phase.READY.value:
                return False
    return True


@compiled
def open_next_packet(state: Record, work: Work) -> int:
    """Gives the source of the first waiting packet that can go, or NONE."""
    for place in range(state.waiting_count):
        source_id: int = state.waiting[place]
        source = state.channels[source_id]
        if _may_open(state, work, source):
            route = state.routes[source.route]
            for col in range(COLUMNS):
                state.held_arbiters[col] |= route.arbiters[col]
            for index in range(route.sink_count):
                source.sinks[index] = route.sinks[index]
                state.channels[route.sinks[index]].source = source_id
            source.sink_count, source.is_open, source.at_header = route.keepers, 1, 1
            state.waiting_count -= 1
            for later in range(place, state.waiting_count):
                state.waiting[later] = state.waiting[later + 1]
            return source_id
    return NONE


@compiled
def advance_packet(state: Record, source: Record, is_over: bool) -> None:
    """After a segment. The sinks that drop the header join in once it has passed."""
    route = state.routes[source.route]
    source.sink_count, source.at_header = route.sink_count, 0
    if is_over:
        for col in range(COLUMNS):
            state.held_arbiters[col] &= ~route.arbiters[col]
        source.route, source.is_open = NONE, 0
