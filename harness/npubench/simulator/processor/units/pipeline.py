"""The cycle: one bundle issues, what is due runs, results land, and the next address is chosen."""

from pathlib import Path
from typing import Any

import numpy as np

from npubench.simulator.native.entry import EntryPoint
from npubench.simulator.processor.state import (
    BUNDLE,
    CORE,
    LC,
    LE,
    LS,
    OPERATION,
    PROGRAM_BYTES,
    WRITE,
    Kind,
    Stop,
)
from npubench.simulator.processor.units.execute import due_in, execute, frame_from, request
from npubench.simulator.processor.units.file import copy, set_word, word
from npubench.simulator.processor.units.jit import Record, inlined, unsigned, wide


@inlined
def _issue(core: Record, bundle: Record, operations: Any, writes: Any) -> None:
    for index in range(bundle.first_delayed, bundle.end_operation):
        due = due_in(core, wide(operations[index].delay))
        due.operations[due.operation_count] = index
        due.operation_count += 1
    for index in range(bundle.first_write, bundle.end_write):
        due = due_in(core, wide(writes[index].delay))
        due.writes[due.write_count] = index
        due.write_count += 1
        due.bypasses |= writes[index].bypass


@inlined
def _land(core: Record, due: Record, writes: Any) -> None:
    for index in range(due.write_count):
        write = writes[due.writes[index]]
        to, source = wide(write.to), wide(write.source) + frame_from(core, wide(write.delay))
        if write.length == 4:
            set_word(core, to, word(core, source) & write.mask)
        else:
            copy(core.u1, to, core.u1, source, wide(write.length))
    due.operation_count = due.write_count = due.bypasses = 0


@inlined
def _go_on(core: Record, due: Record, size: int) -> None:
    pc = core.previous_pc = core.pc
    core.pc = pc + size
    if pc == word(core, LE) and word(core, LC):
        set_word(core, LC, word(core, LC) - 1)
        if word(core, LC):
            core.pc = word(core, LS)
    if due.jumps:
        due.jumps, core.pc = 0, due.target
        if due.jump_kind == Kind.CALL.value:
            core.depth += 1
            if core.depth <= core.watch_depth:
                request(core, Kind.CALL.value, core.pc, due.return_address, 0)
        elif due.jump_kind == Kind.RETURN.value and core.depth:
            if core.depth <= core.watch_depth:
                request(core, Kind.RETURN.value, core.pc, 0, 0)
            core.depth -= 1


def _run(
    cores: Any, bundles: Any, operations: Any, writes: Any, data: Any, written: Any, end: int
) -> int:
    """Runs until `end` bundles have issued, or there is another reason to stop."""
    core = cores[0]
    while core.bundles < end or core.draining:
        size = first = end_now = 0
        if not core.draining:
            if core.pc >= PROGRAM_BYTES or core.pc & 1:
                return Stop.NOT_LOWERED.value
            bundle = bundles[unsigned(core.pc >> 1)]
            size = wide(bundle.length)
            # Another thread may have lowered it, into longer tables than these.
            if not size or bundle.end_operation > len(operations):
                return Stop.NOT_LOWERED.value
            if bundle.end_write > len(writes):
                return Stop.NOT_LOWERED.value
            _issue(core, bundle, operations, writes)
            first, end_now = wide(bundle.first_operation), wide(bundle.first_delayed)
        due = due_in(core, 0)
        earlier = wide(due.operation_count)  # those of earlier bundles go first
        for turn in range(earlier + end_now - first):
            index = due.operations[unsigned(turn)] if turn < earlier else first + turn - earlier
            operation = operations[unsigned(index)]
            execute(core, writes, data, written, operation)
            if core.fault:
                core.fault_pc = operation.pc
                return Stop.FAULT.value
        _land(core, due, writes)
        core.stalls += core.conflicts
        core.conflicts = core.banks_once = core.banks_twice = 0
        core.cycle += 1
        if core.draining:
            core.draining -= 1
        else:
            core.bundles += 1
            _go_on(core, due, size)
        if core.request_count:
            return Stop.REQUESTS.value
    return Stop.BUDGET.value


_UNITS = Path(__file__).parent
run = EntryPoint(
    _run,
    (CORE, BUNDLE, OPERATION, WRITE, np.uint8, np.uint8, None),
    [*_UNITS.glob("*.py"), _UNITS.parent / "state.py"],
    [f"{__package__}.intrinsics"],
)
