"""DMA channels and the circuits between them.

A circuit moves a *segment* when its source and every sink have a BD under way: as many words as
all of them still want. So the slowest sink holds back the rest. Switch FIFOs are taken as empty.
A packet's header is a segment of its own.
"""

from npubench.simulator.engine import dram
from npubench.simulator.engine.banks import note_conflicts
from npubench.simulator.engine.data import move_segment
from npubench.simulator.engine.events import halt, jittered, record_busy, schedule
from npubench.simulator.engine.jit import Record, compiled
from npubench.simulator.engine.locks import acquire, learn, release, remember
from npubench.simulator.engine.packets import (
    advance_packet,
    ends_packet,
    is_port,
    open_next_packet,
    queue_packet,
)
from npubench.simulator.engine.state import (
    CHANNELS_PER_PORT,
    CONTROL,
    MAX_TASKS,
    MAX_TOKENS,
    NONE,
    PORTS_START,
    Phase,
    Stop,
    Work,
)


@compiled
def begin_task(state: Record, agent: int) -> None:
    """Takes the next task of the queue, if there is one."""
    channel = state.channels[agent]
    channel.phase = Phase.IDLE.value
    if channel.finished < channel.pushed:
        task = channel.tasks[channel.finished % MAX_TASKS]
        channel.descriptor, channel.runs_left = task.first, task.runs
        channel.phase = Phase.LOCKING.value
        schedule(state, agent, state.now + jittered(state, channel.task_ns))


@compiled
def _load_descriptor(state: Record, work: Work, agent: int) -> None:
    channel = state.channels[agent]
    descriptor = work.descriptors[channel.descriptor]
    channel.phase = Phase.LOCKING.value
    if descriptor.acquire == NONE or acquire(
        state, agent, descriptor.acquire, descriptor.acquire_value
    ):
        channel.address = descriptor.address + descriptor.iteration * descriptor.iteration_step
        descriptor.iteration = (descriptor.iteration + 1) % descriptor.iteration_wrap
        channel.moved, channel.header_due = 0, descriptor.header != NONE
        channel.ready_at = state.now + descriptor.setup_ns
        channel.phase = Phase.READY.value
        if not descriptor.length:
            channel.phase = Phase.EMPTY.value
            schedule(state, agent, channel.ready_at)


@compiled
def _end_of(source: Record, source_id: int, index: int) -> int:
    """The ends of a circuit: -1 is its source, and the rest are its sinks."""
    return source_id if index < 0 else int(source.sinks[index])


@compiled
def _weigh_flow(state: Record, work: Work, source_id: int) -> None:
    """A circuit with several ends in host memory is held to the port that it loads most."""
    source = state.channels[source_id]
    source.port_load = source.read_load = source.write_load = source.page_load = 0.0
    words_per_ns = source.segment / source.duration
    for index in range(-1, source.sink_count):
        channel = state.channels[_end_of(source, source_id, index)]
        descriptor = work.descriptors[channel.descriptor]
        if descriptor.port_ns * words_per_ns > source.port_load:
            source.port = channel.shim_slot // CHANNELS_PER_PORT
            source.port_load = descriptor.port_ns * words_per_ns
        source.page_load += descriptor.page_ns * words_per_ns
        if index < 0:
            source.read_load = descriptor.dram_ns * words_per_ns
        else:
            source.write_load += descriptor.dram_ns * words_per_ns


@compiled
def _start_segment(state: Record, work: Work, source_id: int) -> None:
    source = state.channels[source_id]
    if source.is_switched and not source.is_open:
        if source.route == NONE and source.phase == Phase.READY.value:
            queue_packet(state, work, source_id)
        return
    words = 1 if source.header_due or source.at_header else 1 << 62
    start, word_ns = state.now, 0.0
    for index in range(-1, source.sink_count):
        channel = state.channels[_end_of(source, source_id, index)]
        if channel.phase != Phase.READY.value:
            return
        descriptor = work.descriptors[channel.descriptor]
        words = min(words, descriptor.length - channel.moved)
        start = max(start, channel.ready_at)
        word_ns = max(word_ns, descriptor.word_ns)
    source.segment, source.started_at = words, start
    source.duration = jittered(state, words * word_ns)
    lost, touches_host = 0.0, False
    for index in range(-1, source.sink_count):
        agent = _end_of(source, source_id, index)
        lost = max(lost, note_conflicts(state, work, agent))
        state.channels[agent].phase = Phase.BUSY.value
        touches_host |= state.channels[agent].shim_slot != NONE
    source.duration += lost
    state.work_left -= words * (1 + source.sink_count)
    if touches_host:
        _weigh_flow(state, work, source_id)
        source.phase = Phase.STARTING.value
        schedule(state, source_id, start)
        state.idle_work = 0
    else:
        schedule(state, source_id, start + source.duration)
        state.idle_work += words


@compiled
def _end_task(state: Record, agent: int) -> None:
    channel, clock = state.channels[agent], state.agents[agent].clock
    wants_token = channel.tasks[channel.finished % MAX_TASKS].token
    channel.finished += 1
    if channel.shim_input != NONE:
        clock.finished[channel.shim_input] = channel.finished
    if wants_token:
        tokens = state.tokens[channel.token_queue]
        if tokens.issued - tokens.claimed == MAX_TOKENS:
            halt(state, Stop.TOKENS_PILE_UP.value, agent, MAX_TOKENS)
        tokens.proves[tokens.issued % MAX_TOKENS] = channel.finished
        remember(tokens.clocks[tokens.issued % MAX_TOKENS], clock)
        tokens.issued += 1
        if state.control_waits == agent:
            state.control_waits = NONE
            schedule(state, CONTROL, state.now)
    begin_task(state, agent)


@compiled
def _end_descriptor(state: Record, work: Work, agent: int) -> None:
    channel = state.channels[agent]
    descriptor = work.descriptors[channel.descriptor]
    descriptor.tracked = state.moves_data and descriptor.iteration_wrap == 1
    if descriptor.release_value:
        release(state, agent, descriptor.release, descriptor.release_value)
    if descriptor.following != NONE:
        channel.descriptor = descriptor.following
    elif channel.runs_left > 1:
        channel.runs_left -= 1
        channel.descriptor = channel.tasks[channel.finished % MAX_TASKS].first
    else:
        _end_task(state, agent)
        return
    _load_descriptor(state, work, agent)


@compiled
def _end_segment(state: Record, work: Work, source_id: int) -> None:
    source = state.channels[source_id]
    if state.moves_data:
        move_segment(state, work, source_id)
    is_last = ends_packet(state, work.descriptors[source.descriptor], source)
    # The source goes first, so that its sinks learn of a task that these words ended.
    for index in range(-1, source.sink_count):
        agent = _end_of(source, source_id, index)
        channel = state.channels[agent]
        learn(state.agents[agent].clock, state.agents[source_id].clock)
        record_busy(state, work, agent, source.started_at, channel.descriptor, source.segment)
        if channel.is_merge:
            learn(state.merged, state.agents[source_id].clock)
        if index >= 0 and is_port(channel):
            state.ends_packet[channel.address - PORTS_START] = is_last
        channel.moved += 0 if channel.header_due else source.segment
        channel.phase, channel.header_due = Phase.READY.value, 0
        if channel.moved == work.descriptors[channel.descriptor].length:
            _end_descriptor(state, work, agent)
    if source.is_switched:
        advance_packet(state, source, is_last)


@compiled
def step_channel(state: Record, work: Work, agent: int) -> None:
    channel = state.channels[agent]
    if channel.phase == Phase.STARTING.value:
        channel.phase = Phase.BUSY.value
        dram.start_flow(state, agent)
        return
    if channel.phase == Phase.BUSY.value:
        _end_segment(state, work, agent)
    elif channel.phase == Phase.EMPTY.value:
        _end_descriptor(state, work, agent)
    else:
        _load_descriptor(state, work, agent)
    if channel.source != NONE:
        _start_segment(state, work, channel.source)
    while state.waiting_count:
        source_id = open_next_packet(state, work)
        if source_id == NONE:
            break
        _start_segment(state, work, source_id)
