"""Locks. Each unit of a lock's value remembers the clock of whoever released it."""

from npubench.simulator.engine.events import halt, schedule
from npubench.simulator.engine.jit import Record, compiled
from npubench.simulator.engine.state import LOCK_MAX, NONE, SHIM_INPUTS, Stop


@compiled
def learn(clock: Record, other: Record) -> None:
    for index in range(SHIM_INPUTS):
        clock.finished[index] = max(clock.finished[index], other.finished[index])


@compiled
def remember(slot: Record, clock: Record) -> None:
    for index in range(SHIM_INPUTS):
        slot.finished[index] = clock.finished[index]


@compiled
def acquire(state: Record, agent: int, lock_id: int, value: int) -> bool:
    """A negative value takes that much; any other waits for equality. Failing, it queues."""
    lock, taker = state.locks[lock_id], state.agents[agent]
    if lock.value < -value or (value >= 0 and lock.value != value):
        taker.lock, taker.next_waiter, lock.waiter = lock_id, lock.waiter, agent
        return False
    for unit in range(abs(value)):
        learn(taker.clock, lock.clocks[(lock.taken + unit) & LOCK_MAX])
    if value < 0:
        lock.taken -= value
        lock.value += value
    return True


@compiled
def release(state: Record, agent: int, lock_id: int, value: int) -> None:
    lock = state.locks[lock_id]
    for unit in range(value):
        slot = lock.clocks[(lock.taken + lock.value + unit) & LOCK_MAX]
        remember(slot, state.agents[agent].clock)
    lock.value += value
    if not 0 <= lock.value <= lock.limit:
        halt(state, Stop.LOCK_OUT_OF_RANGE.value, agent, lock_id)
    while lock.waiter != NONE:
        schedule(state, lock.waiter, state.now)
        lock.waiter = state.agents[lock.waiter].next_waiter
