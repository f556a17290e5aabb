"""Bank conflicts: two accesses to one bank in one cycle, of which one waits for the next.

They are estimated as each transfer begins, from the banks that it and whatever else is using the
tile's memory touch at a few instants of their overlap.
"""

from npubench.npu.device import L1_BANK_BYTES, L2_BANK_WIDTH, L2_BANKS, WORD
from npubench.simulator.engine.data import word_at
from npubench.simulator.engine.jit import Record, compiled
from npubench.simulator.engine.state import (
    CHANNELS_PER_TILE,
    L1_BANKS,
    L1_START,
    OUTPUT,
    Phase,
    Work,
)

_SAMPLES = 8
_GOLDEN = 0.6180339887  # spreads the samples so that they keep step with no stride
_ACCESS_WORDS = L2_BANK_WIDTH // WORD
_L1_BANK_WORDS = L1_BANK_BYTES // WORD
_HALF = 0.5  # an L1 bank is two halves, and an access takes one of them


@compiled
def _access_rate(state: Record, descriptor: Record, source: Record) -> float:
    """Accesses a cycle."""
    accesses = source.segment / min(descriptor.run, _ACCESS_WORDS)
    return float(accesses * state.cycle_ns / source.duration)


@compiled
def _l2_bank(channel: Record, descriptor: Record, source: Record, time: float) -> int:
    position = int((time - source.started_at) / source.duration * source.segment)
    word = channel.address + word_at(descriptor, channel.moved + position)
    return int(word // _ACCESS_WORDS % L2_BANKS)


@compiled
def _l2_conflicts(state: Record, work: Work, agent: int) -> float:
    """Gives the time lost. A channel that leaves cycles between its accesses loses none."""
    channel = state.channels[agent]
    descriptor, source = work.descriptors[channel.descriptor], state.channels[channel.source]
    rate = _access_rate(state, descriptor, source)
    conflicts = 0.0
    first = agent - agent % CHANNELS_PER_TILE
    for other_id in range(first, first + CHANNELS_PER_TILE):
        other = state.channels[other_id]
        if other_id == agent or other.phase < Phase.STARTING.value:
            continue
        theirs, their_source = work.descriptors[other.descriptor], state.channels[other.source]
        start = max(source.started_at, their_source.started_at)
        end = min(
            source.started_at + source.duration, their_source.started_at + their_source.duration
        )
        if end <= start:
            continue
        same = 0
        for sample in range(1, _SAMPLES + 1):
            time = start + (end - start) * (sample * _GOLDEN - int(sample * _GOLDEN))
            mine = _l2_bank(channel, descriptor, source, time)
            same += mine == _l2_bank(other, theirs, their_source, time)
        both_access = rate * _access_rate(state, theirs, their_source)
        conflicts += (end - start) / state.cycle_ns * both_access * same / _SAMPLES
    state.bank_conflicts += conflicts
    return float(conflicts * state.cycle_ns) if rate > _HALF else 0.0


@compiled
def _current_bank(operand: Record) -> int:
    return int((operand.addresses[operand.turn] + operand.words // 2) // _L1_BANK_WORDS)


@compiled
def stall(state: Record, core: Record, conflicts: float) -> None:
    state.bank_conflicts += conflicts
    core.stall_ns += conflicts * state.cycle_ns


@compiled
def note_conflicts(state: Record, work: Work, agent: int) -> float:
    """For one end of a transfer that is beginning. Gives the time that the transfer loses."""
    channel = state.channels[agent]
    descriptor, source = work.descriptors[channel.descriptor], state.channels[channel.source]
    if descriptor.in_host:
        return 0.0
    if channel.address < L1_START:
        return _l2_conflicts(state, work, agent)
    index = (channel.address - L1_START) // (L1_BANKS * _L1_BANK_WORDS)
    if index >= len(state.cores):  # the FIFO of a core's stream port
        return 0.0
    core = state.cores[index]
    if core.phase == Phase.BUSY.value:
        bank = (channel.address + descriptor.length // 2) // _L1_BANK_WORDS
        overlap = max(0.0, min(core.due - source.started_at, source.duration))
        accesses = overlap / state.cycle_ns * _access_rate(state, descriptor, source)
        counted_rate = core.bank_rates[(bank - L1_START // _L1_BANK_WORDS) % L1_BANKS]
        stall(state, core, accesses * counted_rate * _HALF)
        for operand in range(OUTPUT):
            if _current_bank(core.operands[operand]) == bank:
                stall(state, core, accesses * core.access_rate * _HALF)
    return 0.0


@compiled
def note_operand_conflicts(state: Record, core: Record) -> None:
    """For a trip that is beginning: the core loads A and B in the same cycles."""
    if _current_bank(core.operands[0]) == _current_bank(core.operands[1]):
        stall(state, core, core.trip_ns / state.cycle_ns * core.access_rate**2)
