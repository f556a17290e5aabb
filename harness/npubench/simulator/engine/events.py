"""The event queue: a binary heap with at most one entry an agent. Ties go to the earlier entry."""

from npubench.simulator.engine.jit import Record, compiled
from npubench.simulator.engine.state import AGENTS, Stop, Work


@compiled
def _place(state: Record, index: int, time: float, serial: int, agent: int) -> None:
    event = state.events[index]
    event.time, event.serial, event.agent = time, serial, agent


@compiled
def _before(event: Record, time: float, serial: int) -> bool:
    return bool(event.time < time or (event.time == time and event.serial < serial))


@compiled
def schedule(state: Record, agent: int, time: float) -> None:
    state.serial += 1
    index = state.event_count
    state.event_count += 1
    while index > 0:
        parent = state.events[(index - 1) >> 1]
        if parent.time <= time:
            break
        _place(state, index, parent.time, parent.serial, parent.agent)
        index = (index - 1) >> 1
    _place(state, index, time, state.serial, agent)


@compiled
def take_next(state: Record) -> int:
    """Advances time to the first event, and gives its agent."""
    agent: int = state.events[0].agent
    state.now = state.events[0].time
    state.event_count -= 1
    last = state.events[state.event_count]
    index, child = 0, 1
    while child < state.event_count:
        left = state.events[child]
        if child + 1 < state.event_count and _before(
            state.events[child + 1], left.time, left.serial
        ):
            child += 1
        earliest = state.events[child]
        if not _before(earliest, last.time, last.serial):
            break
        _place(state, index, earliest.time, earliest.serial, earliest.agent)
        index, child = child, 2 * child + 1
    _place(state, index, last.time, last.serial, last.agent)
    return agent


@compiled
def jittered(state: Record, duration: float) -> float:
    """Most durations grow a little and a few grow a lot, which reorders events the most."""
    if state.jitter == 0:
        return duration
    state.random = (state.random * 48271) % 2147483647  # the "minimal standard" generator
    return float(duration * (1 + state.jitter * (state.random / 2147483647) ** 4))


@compiled
def halt(state: Record, reason: int, culprit: int, evidence: int) -> None:
    """The first fault is kept, and any fault outranks a pause."""
    if state.stop <= Stop.TIMELINE_FULL.value:
        state.stop, state.culprit, state.evidence = reason, culprit, evidence


@compiled
def record_busy(
    state: Record, work: Work, agent: int, start: float, descriptor: int, words: int
) -> None:
    """The agent has been busy from `start` until now."""
    state.agents[agent].busy_ns += state.now - start
    record_span(state, work, agent, start, descriptor, words)


@compiled
def record_span(
    state: Record, work: Work, agent: int, start: float, descriptor: int, words: int
) -> None:
    if work.timeline.size:
        span = work.timeline[state.span_count]
        span.agent, span.descriptor, span.words = agent, descriptor, words
        span.start, span.end = start, state.now
        state.span_count += 1
        if state.span_count + AGENTS > work.timeline.size and state.stop == Stop.RUNNING.value:
            state.stop = Stop.TIMELINE_FULL.value
