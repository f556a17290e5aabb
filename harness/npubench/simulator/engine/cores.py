"""The cores' lock protocol. Their operands are logged, and numpy does the arithmetic in batches."""

from npubench.simulator.engine.banks import note_operand_conflicts
from npubench.simulator.engine.data import copy_words
from npubench.simulator.engine.events import halt, jittered, record_busy, schedule
from npubench.simulator.engine.jit import Record, compiled
from npubench.simulator.engine.locks import acquire, release
from npubench.simulator.engine.state import FIRST_CORE, NONE, OUTPUT, Phase, Stop, Work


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
        halt(state, Stop.ARITHMETIC.value, agent, 0)


@compiled
def _give_back(state: Record, agent: int, operand: Record) -> None:
    if operand.depth:
        release(state, agent, operand.release, 1)
        operand.turn = (operand.turn + 1) % operand.depth


@compiled
def step_core(state: Record, work: Work, agent: int) -> None:
    core = state.cores[agent - FIRST_CORE]
    if core.phase == Phase.BUSY.value:
        record_busy(state, work, agent, core.started_at, NONE, 0)
        core.trip = (core.trip + 1) % core.trips
        core.held = 1 if core.trip else 0
        for index in range(OUTPUT + 1 - core.held):
            _give_back(state, agent, core.operands[index])
        core.phase = Phase.LOCKING.value
    while core.held <= OUTPUT:
        operand = core.operands[(core.held + OUTPUT) % (OUTPUT + 1)]  # the output first
        if operand.depth and not acquire(state, agent, operand.acquire, -1):
            return
        core.held += 1
    if state.moves_data:
        _log_inputs(state, work, agent)
    state.work_left -= core.trip_work + (0 if core.trip else core.output_work)
    note_operand_conflicts(state, core)
    duration = core.trip_ns + core.stall_ns + (0.0 if core.trip else core.output_ns)
    core.phase, core.stall_ns = Phase.BUSY.value, 0.0
    core.started_at, core.due = state.now, state.now + jittered(state, duration)
    schedule(state, agent, core.due)
