"""The event loop."""

from pathlib import Path
from typing import Any

import numpy as np

from npubench.simulator.engine import dram
from npubench.simulator.engine.cores import step_core
from npubench.simulator.engine.dma import step_channel
from npubench.simulator.engine.events import halt, take_next
from npubench.simulator.engine.firmware import step_control
from npubench.simulator.engine.state import (
    CONTROL,
    DESCRIPTOR,
    FIRST_CORE,
    NONE,
    SPAN,
    STATE,
    STEP,
    Stop,
    Work,
)
from npubench.simulator.native.entry import EntryPoint

# Words moved on chip with no DRAM access, an event counting as `_EVENT_WORK`. All of L2, sent to
# every core a hundred times, is less.
_SPIN_LIMIT = 1 << 29
_EVENT_WORK = 64


def _run(states: Any, steps: Any, descriptors: Any, host: Any, log: Any, timeline: Any) -> int:
    """Runs until there is a reason to stop, and gives it. The last five are a `Work`."""
    work = Work(steps, descriptors, host, log, timeline)
    state = states[0]
    state.stop = Stop.RUNNING.value
    while state.stop == Stop.RUNNING.value:
        if state.event_count and state.events[0].time < state.dram.next_end:
            agent = take_next(state)
        elif state.dram.count:
            agent = dram.end_next_flow(state)
        else:
            halt(state, Stop.QUIET.value, NONE, 0)
            break
        if agent < FIRST_CORE:
            step_channel(state, work, agent)
        elif agent < CONTROL:
            step_core(state, work, agent)
        else:
            step_control(state, work)
        if agent != CONTROL:
            state.idle_work += _EVENT_WORK
            state.work_left -= _EVENT_WORK
        if state.idle_work > _SPIN_LIMIT:
            halt(state, Stop.SPINNING.value, agent, 0)
        if state.work_left < 0:
            halt(state, Stop.OVERWORKED.value, agent, 0)
    return int(state.stop)


_ENGINE = Path(__file__).parent
run = EntryPoint(
    _run,
    (STATE, STEP, DESCRIPTOR, np.uint32, np.uint32, SPAN),
    [*_ENGINE.glob("*.py"), *(_ENGINE.parents[1] / "npu").glob("*.py")],
)
