"""The event loop."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numba
import numpy as np
from numpy.typing import NDArray

from npubench.simulator.engine import dram
from npubench.simulator.engine.cores import step_core
from npubench.simulator.engine.dma import step_channel
from npubench.simulator.engine.events import halt, take_next
from npubench.simulator.engine.firmware import step_control
from npubench.simulator.engine.jit import entry_point
from npubench.simulator.engine.state import CONTROL, FIRST_CORE, NONE, Stop, Work

# Words moved on chip with no DRAM access, an event counting as `_EVENT_WORK`. All of L2, sent to
# every core a hundred times, is less.
_SPIN_LIMIT = 1 << 29
_EVENT_WORK = 64


def _build(sources: str) -> Callable[[NDArray[np.void], Work], int]:
    @entry_point
    def run(states: NDArray[np.void], work: Work) -> int:
        """Runs until there is a reason to stop, and gives it."""
        sources  # noqa: B018  (numba's cache sees other files change only through this)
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

    return run


def _digest() -> str:
    """Of the engine, the hardware facts that are compiled into it, and how it is compiled."""
    engine = Path(__file__).parent
    files = sorted([*engine.glob("*.py"), *(engine.parents[1] / "npu").glob("*.py")])
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    # numba itself would load unchecked code from its cache under NUMBA_BOUNDSCHECK=1.
    return f"{digest}, bounds checks: {vars(numba.config)['BOUNDSCHECK']}"


run = _build(_digest())
