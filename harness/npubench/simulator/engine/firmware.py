"""The firmware, which works through the control code. Its safety is judged by proof alone."""

from npubench.simulator.engine.dma import begin_task
from npubench.simulator.engine.events import halt, jittered, record_busy, schedule
from npubench.simulator.engine.jit import Record, compiled
from npubench.simulator.engine.locks import learn, release
from npubench.simulator.engine.state import (
    CONTROL,
    MAX_TASKS,
    MAX_TOKENS,
    NONE,
    Phase,
    Step,
    Stop,
    Work,
)


@compiled
def _are_proven(state: Record, agent: int, tasks: int) -> bool:
    """Whether so many of a channel's tasks have finished, by its own tokens or by an output's."""
    channel = state.channels[agent]
    if channel.proven >= tasks:
        return True
    place = channel.shim_input
    if place == NONE or state.agents[CONTROL].clock.finished[place] < tasks:
        return False
    if state.merged.finished[place] >= tasks:
        state.proven_by_order = agent
    return True


@compiled
def _push(state: Record, step: Record) -> None:
    channel = state.channels[step.target]
    if not _are_proven(state, step.target, channel.pushed + 1 - MAX_TASKS):
        halt(state, Stop.QUEUE_FULL.value, step.target, step.value)
        return
    task = channel.tasks[channel.pushed % MAX_TASKS]
    task.first, task.runs, task.token = step.value, step.runs, step.token
    channel.pushed += 1
    if channel.phase == Phase.IDLE.value:
        begin_task(state, step.target)


@compiled
def _claim_token(state: Record, agent: int) -> bool:
    channel = state.channels[agent]
    tokens = state.tokens[channel.token_queue]
    if tokens.claimed == tokens.issued:
        state.control_waits = agent
        return False
    channel.proven = tokens.proves[tokens.claimed % MAX_TOKENS]
    learn(state.agents[CONTROL].clock, tokens.clocks[tokens.claimed % MAX_TOKENS])
    tokens.claimed += 1
    return True


@compiled
def step_control(state: Record, work: Work) -> None:
    while state.stop == Stop.RUNNING.value:
        step = work.steps[state.step]
        if step.delay_ns > 0 and state.step_paid <= state.step:
            state.step_paid, state.paying_since = state.step + 1, state.now
            schedule(state, CONTROL, state.now + jittered(state, step.delay_ns))
            return
        if state.paying_since >= 0:
            record_busy(state, work, CONTROL, state.paying_since, step.operation, 0)
            state.paying_since = -1.0
        if step.kind == Step.PUSH.value:
            _push(state, step)
        elif step.kind == Step.WAIT.value:
            if not _claim_token(state, step.target):
                return
        elif step.kind == Step.REWRITE.value:
            if not _are_proven(state, step.target, step.value):
                halt(state, Stop.BD_IN_USE.value, step.target, step.value)
        elif step.kind == Step.SET_LOCK.value:
            release(state, CONTROL, step.target, step.value - state.locks[step.target].value)
        elif step.kind == Step.STORE.value:
            state.memory[step.target] = state.memory[step.target] & step.runs | step.value
            state.written[step.target] = 1
        else:
            state.ended_at = state.now
            return
        if state.stop > Stop.TIMELINE_FULL.value:
            return  # the faulty step stays current, for the message
        state.step += 1
    schedule(state, CONTROL, state.now)
