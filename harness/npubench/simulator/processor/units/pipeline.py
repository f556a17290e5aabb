"""The cycle: what is due runs, one bundle issues, results land, and the next address is chosen."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

from npubench.simulator.engine.jit import Record, compiled, entry_point
from npubench.simulator.processor.state import (
    DELAY_SLOTS,
    FRAME_BYTES,
    LC,
    LE,
    LS,
    PIPELINE,
    POINTER_MASK,
    PROGRAM_BYTES,
    Kind,
    Op,
    Stop,
)
from npubench.simulator.processor.units import convert, memory, permute
from npubench.simulator.processor.units.file import copy, place, set_word, sign_extended, wide, word
from npubench.simulator.processor.units.lanewise import lanewise
from npubench.simulator.processor.units.multiply import accumulate, multiply
from npubench.simulator.processor.units.scalar import scalar, scalar_float
from npubench.simulator.processor.units.simd import INTERPRETED

_LAST = PIPELINE - 1


@compiled
def _forward(core: Record, result: int, register: int, size: int, bypass: int) -> None:
    """Reads a register through a bypass, which shows a write one cycle before it lands."""
    copy(core.u1, result, core.u1, register, size)
    due = core.due[core.cycle & _LAST]
    for index in range(due.write_count):
        write = due.writes[index]
        if write.bypass == bypass:
            to = wide(write.to)
            start, end = max(to, register), min(to + write.size, register + size)
            if start < end:
                source = write.source + start - to
                copy(core.u1, result + start - register, core.u1, source, end - start)


@compiled
def _request(core: Record, kind: int, target: int, value: int, data: int) -> None:
    request = core.requests[core.request_count]
    request[0], request[1], request[2], request[3] = kind, target, value, data
    core.request_count += 1


@compiled
def _execute(core: Record, data: Any, written: Any, operation: Record) -> None:
    frame = ((core.cycle - operation.delay) & _LAST) * FRAME_BYTES
    result, a = place(operation.result, frame), place(operation.a, frame)
    b, c = place(operation.b, frame), place(operation.c, frame)
    op, size, mode, pc = (
        operation.op,
        wide(operation.size),
        wide(operation.mode),
        wide(operation.pc),
    )
    number = word(core, b) + int(operation.constant)  # a register or a constant; the other is 0
    address = (word(core, a) + number) & POINTER_MASK
    if op == Op.COPY.value:
        copy(core.u1, result, core.u1, a, size)
    elif op == Op.FORWARD.value:
        _forward(core, result, a, size, mode)
    elif op == Op.SCALAR.value:
        scalar(core, mode, result, word(core, a), number, word(core, c))
    elif op == Op.ADVANCE.value:
        set_word(core, a, address)
    elif op == Op.ADVANCE_PATTERN.value:
        memory.advance_pattern(core, a, b, c)
    elif op == Op.LOAD.value:
        memory.load(core, data, written, result, address, size, pc)
    elif op == Op.STORE.value:
        memory.store(core, data, written, c, address, size, pc)
    elif op == Op.MULTIPLY.value:
        d, e = place(operation.d, frame), place(operation.e, frame)
        multiply(core, operation, result, a, b, word(core, c), d, e)
    elif op == Op.ACCUMULATE.value:
        accumulate(core, operation, result, a, b, c, word(core, place(operation.d, frame)))
    elif op == Op.SHUFFLE.value:
        permute.shuffle(core, result, a, size, number, mode)
    elif op == Op.JUMP.value:
        if (word(core, a) != 0) == (size != 0):
            due = core.due[(core.cycle + DELAY_SLOTS) & _LAST]
            due.jumps, due.target, due.jump_kind = 1, number, mode
            due.return_address = word(core, c)
    elif op == Op.LOAD_UNALIGNED.value:
        memory.load_unaligned(core, data, written, result, address, size, pc)
    elif op == Op.STORE_UNALIGNED.value:
        memory.store_unaligned(core, data, written, c, address, size)
    elif op == Op.LOOK_UP.value:
        memory.look_up(core, data, written, result, a, size, pc)
    elif op == Op.REQUEST.value:
        if word(core, c) & 1:
            data_at = place(operation.d, frame)
            _request(core, mode, number, sign_extended(word(core, a), 32), data_at)
    elif op == Op.SCALAR_FLOAT.value:
        scalar_float(core, mode, result, a, number)
    elif op == Op.CONVERT.value:
        convert.convert(core, mode, result, a, size, number)
    elif op == Op.SHIFT.value:
        permute.shift(core, result, a, number, word(core, c))
    elif op == Op.BROADCAST.value:
        permute.broadcast(core, result, a, number, size)
    elif op == Op.INSERT.value:
        permute.insert(core, result, a, number, size, c)
    else:
        signed = word(core, place(operation.d, frame)) != 0
        doubled = word(core, place(operation.e, frame))
        if op == Op.EXTRACT.value:
            permute.extract(core, result, a, number, size, signed)
        elif op == Op.LANEWISE.value:
            lanewise(core, operation, result, a, b, c, signed)
        elif op == Op.WIDEN.value:
            convert.widen(core, operation, result, a, word(core, b), signed, doubled, word(core, c))
        else:
            shift, rounding = word(core, b), word(core, place(operation.f, frame))
            convert.narrow(
                core, operation, result, a, shift, signed, doubled, word(core, c), rounding
            )


@compiled
def _issue(core: Record, bundle: Record, operations: Any, writes: Any) -> None:
    for index in range(bundle.first_operation, bundle.end_operation):
        due = core.due[(core.cycle + operations[index].delay) & _LAST]
        due.operations[due.operation_count] = index
        due.operation_count += 1
    frame = (core.cycle & _LAST) * FRAME_BYTES
    for index in range(bundle.first_write, bundle.end_write):
        write = writes[index]
        due = core.due[(core.cycle + write.delay) & _LAST]
        pending = due.writes[due.write_count]
        pending.to, pending.source = write.to, place(write.source, frame)
        pending.size, pending.bypass, pending.mask = write.size, write.bypass, write.mask
        due.write_count += 1


@compiled
def _land(core: Record, due: Record) -> None:
    for index in range(due.write_count):
        write = due.writes[index]
        to, source = wide(write.to), wide(write.source)
        if write.size == 4:
            set_word(core, to, word(core, source) & write.mask)
        else:
            copy(core.u1, to, core.u1, source, wide(write.size))
    due.operation_count = due.write_count = 0


@compiled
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
                _request(core, Kind.CALL.value, core.pc, due.return_address, 0)
        elif due.jump_kind == Kind.RETURN.value and core.depth:
            if core.depth <= core.watch_depth:
                _request(core, Kind.RETURN.value, core.pc, 0, 0)
            core.depth -= 1


def _build(sources: str) -> Callable[..., int]:
    @entry_point
    def run(
        cores: Any, bundles: Any, operations: Any, writes: Any, data: Any, written: Any, end: int
    ) -> int:
        """Runs until `end` bundles have issued, or there is another reason to stop."""
        sources  # noqa: B018  (numba's cache sees other files change only through this)
        core = cores[0]
        while core.bundles < end or core.draining:
            size = 0
            if not core.draining:
                if core.pc >= PROGRAM_BYTES or core.pc & 1 or not bundles[core.pc >> 1].size:
                    return Stop.NOT_LOWERED.value
                bundle = bundles[core.pc >> 1]
                if bundle.end_operation > len(operations) or bundle.end_write > len(writes):
                    return Stop.NOT_LOWERED.value  # another thread has made the tables longer
                size = wide(bundle.size)
                _issue(core, bundle, operations, writes)
            due = core.due[core.cycle & _LAST]
            for index in range(due.operation_count):
                operation = operations[due.operations[index]]
                _execute(core, data, written, operation)
                if core.fault:
                    core.fault_pc = operation.pc
                    return Stop.FAULT.value
            _land(core, due)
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

    # Arithmetic wraps and overflows as it does on the core, which numpy would warn of.
    return np.errstate(all="ignore")(run) if INTERPRETED else run


def _digest() -> str:
    units = Path(__file__).parent
    files = sorted([*units.glob("*.py"), units.parent / "state.py"])
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    return f"{digest}, bounds checks: {vars(numba.config)['BOUNDSCHECK']}"


run = _build(_digest())
