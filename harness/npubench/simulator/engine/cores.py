"""The cores' side of the locks, and the time that they work and wait.

A core that runs its code plays the *actions* that the interpreter hands over. Any other follows a
matmul's protocol: its operands are logged, and numpy does the arithmetic in batches.
"""

from npubench.simulator.engine.banks import note_operand_conflicts, stall
from npubench.simulator.engine.data import copy_words
from npubench.simulator.engine.events import halt, jittered, record_busy, record_span, schedule
from npubench.simulator.engine.jit import Record, compiled
from npubench.simulator.engine.locks import acquire, release
from npubench.simulator.engine.state import (
    FIRST_CORE,
    FIRST_FIFO_LOCK,
    LOCKS_PER_TILE,
    NONE,
    OUTPUT,
    Phase,
    Stop,
    Work,
)

_HAND_OVER_WORK = 512  # what calling the interpreter costs


@compiled
def _begin_work(state: Record, agent: int, duration: float) -> None:
    core = state.cores[agent - FIRST_CORE]
    core.bank_wait_ns += core.stall_ns
    core.phase, core.stall_cycles = Phase.BUSY.value, round(core.stall_ns / state.cycle_ns)
    core.started_at, core.due = state.now, state.now + jittered(state, duration)
    core.stall_ns = 0.0
    schedule(state, agent, core.due)


@compiled
def _take(state: Record, work: Work, agent: int, lock: int, value: int) -> bool:
    """Acquires the lock, and accounts for the wait."""
    core = state.cores[agent - FIRST_CORE]
    if not acquire(state, agent, lock, value):
        if core.waiting_since < 0:
            core.waiting_since = state.now
        return False
    if 0 <= core.waiting_since < state.now:
        if lock % LOCKS_PER_TILE < FIRST_FIFO_LOCK:
            core.lock_wait_ns += state.now - core.waiting_since
        else:
            core.stream_wait_ns += state.now - core.waiting_since
        record_span(state, work, agent, core.waiting_since, lock, 0)
    core.waiting_since = -1.0
    return True


@compiled
def _play_actions(state: Record, work: Work, agent: int) -> None:
    """A core that is given no action sleeps."""
    core = state.cores[agent - FIRST_CORE]
    while core.next_action < core.action_count:
        action = core.actions[core.next_action]
        if core.phase == Phase.IDLE.value and action.work_ns > 0:
            stall(state, core, action.conflicts)
            _begin_work(state, agent, action.work_ns + core.stall_ns)
            return
        core.phase = Phase.LOCKING.value
        if action.acquires:
            if not _take(state, work, agent, action.lock, action.value):
                return
        elif action.lock != NONE:
            release(state, agent, action.lock, action.value)
        core.phase = Phase.IDLE.value
        core.next_action += 1
    if core.action_count:
        core.next_action = core.action_count = 0
        state.idle_work += _HAND_OVER_WORK
        state.work_left -= _HAND_OVER_WORK
        schedule(state, agent, state.now)
        halt(state, Stop.CORE.value, agent, 0)


@compiled
def _log_inputs(state: Record, work: Work, agent: int) -> None:
    core = state.cores[agent - FIRST_CORE]
    for index in range(OUTPUT):
        operand = core.operands[index]
        start = operand.addresses[operand.turn]
        if operand.checked < operand.depth:  # once written, a word stays written
            operand.checked += 1
            for word in range(start, start + operand.words):
                if not state.written[word]:
                    halt(state, Stop.UNWRITTEN.value, agent, word)
        to = operand.log + core.logged * operand.words
        copy_words(work.log, to, state.memory[:], start, operand.words)
    core.logged += 1
    if core.logged == core.batch or core.trip + 1 == core.trips:
        halt(state, Stop.CORE.value, agent, 0)


@compiled
def _give_back(state: Record, agent: int, operand: Record) -> None:
    if operand.depth:
        release(state, agent, operand.release, 1)
        operand.turn = (operand.turn + 1) % operand.depth


@compiled
def _follow_behaviour(state: Record, work: Work, agent: int) -> None:
    core = state.cores[agent - FIRST_CORE]
    if core.phase == Phase.BUSY.value:
        core.trip = (core.trip + 1) % core.trips
        core.held = 1 if core.trip else 0
        core.outputs += 1 - core.held
        for index in range(OUTPUT + 1 - core.held):
            _give_back(state, agent, core.operands[index])
        core.phase = Phase.LOCKING.value
    while core.held <= OUTPUT:
        operand = core.operands[(core.held + OUTPUT) % (OUTPUT + 1)]  # the output first
        if operand.depth and not _take(state, work, agent, operand.acquire, -1):
            return
        core.held += 1
    if state.moves_data:
        _log_inputs(state, work, agent)
    state.work_left -= core.trip_work + (0 if core.trip else core.output_work)
    note_operand_conflicts(state, core)
    stall(state, core, core.trip_conflicts)
    _begin_work(state, agent, core.trip_ns + core.stall_ns + (0.0 if core.trip else core.output_ns))


@compiled
def step_core(state: Record, work: Work, agent: int) -> None:
    core = state.cores[agent - FIRST_CORE]
    if core.phase == Phase.BUSY.value:
        record_busy(state, work, agent, core.started_at, NONE, core.stall_cycles)
    if core.runs_code:
        _play_actions(state, work, agent)
    else:
        _follow_behaviour(state, work, agent)
