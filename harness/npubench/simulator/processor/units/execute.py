"""Carries out one micro-operation."""

from typing import Any

from npubench.simulator.processor.state import (
    DELAY_SLOTS,
    FORWARDED_A,
    FORWARDED_B,
    FRAME_BYTES,
    PIPELINE,
    POINTER_MASK,
    Op,
)
from npubench.simulator.processor.units import convert, memory, permute
from npubench.simulator.processor.units.file import copy, place, sign_extended, word
from npubench.simulator.processor.units.jit import Record, inlined, wide
from npubench.simulator.processor.units.lanewise import lanewise
from npubench.simulator.processor.units.multiply import accumulate, multiply
from npubench.simulator.processor.units.scalar import scalar, scalar_float


@inlined
def due_in(core: Record, delay: int) -> Record:
    return core.due[(core.cycle + delay) & (PIPELINE - 1)]


@inlined
def frame_from(core: Record, delay: int) -> int:
    """Of the bundle that issued `delay` cycles ago."""
    return int((core.cycle - delay) & (PIPELINE - 1)) * FRAME_BYTES


@inlined
def request(core: Record, kind: int, target: int, value: int, data: int) -> None:
    entry = core.requests[core.request_count]
    entry[0], entry[1], entry[2], entry[3] = kind, target, value, data
    core.request_count += 1


@inlined
def _forwarded(core: Record, writes: Any, register: int, size: int, bypass: int, spare: int) -> int:
    """Where to read a register through a bypass, which shows a write a cycle before it lands."""
    due, found = due_in(core, 0), register
    for index in range(due.write_count):
        write = writes[due.writes[index]]
        if write.bypass != bypass:
            continue
        to = wide(write.to)
        start, end = max(to, register), min(to + write.length, register + size)
        if start < end:
            source = write.source + frame_from(core, wide(write.delay)) + start - to
            if end - start == size:
                return int(source)
            if found == register:
                found = spare
                copy(core.u1, spare, core.u1, register, size)
            copy(core.u1, spare + start - register, core.u1, source, end - start)
    return found


@inlined
def execute(core: Record, writes: Any, data: Any, written: Any, operation: Record) -> None:
    frame = frame_from(core, wide(operation.delay))
    op, result = operation.op, wide(operation.result) + frame
    size, mode, pc = wide(operation.length), wide(operation.mode), wide(operation.pc)
    a, b, c = place(operation.a, frame), place(operation.b, frame), place(operation.c, frame)
    if operation.bypass & due_in(core, 0).bypasses:
        bypass = wide(operation.bypass)
        a = _forwarded(core, writes, a, wide(operation.a_bypassed), bypass, FORWARDED_A)
        if operation.b_bypassed:
            b = _forwarded(core, writes, b, wide(operation.b_bypassed), bypass, FORWARDED_B)
    number = word(core, b) + int(operation.constant)  # a register or a constant; the other is 0
    if op <= Op.STORE.value:
        address = (word(core, a) + number) & POINTER_MASK
        if op == Op.LOAD.value:
            memory.load(core, data, result, address, size, pc)
        else:
            memory.store(core, data, written, c, address, size, pc)
        memory.advance(core, a, word(core, wide(operation.d)) + mode)
    elif op == Op.MULTIPLY.value:
        d, e = wide(operation.d), wide(operation.e)
        multiply(core, operation, result, a, b, word(core, c), d, e)
    elif op == Op.ACCUMULATE.value:
        accumulate(core, operation, result, a, b, c, word(core, place(operation.d, frame)))
    elif op == Op.SCALAR.value:
        scalar(core, mode, result, word(core, a), number, word(core, c))
    elif op == Op.COPY.value:
        copy(core.u1, result, core.u1, a, size)
    elif op == Op.ADVANCE.value:
        memory.advance(core, a, number)
    elif op == Op.ADVANCE_PATTERN.value:
        memory.advance_pattern(core, a, b, c)
    elif op == Op.SHUFFLE.value:
        permute.shuffle(core, result, a, b, size, word(core, c), mode)
    elif op == Op.BROADCAST.value:
        permute.broadcast(core, result, a, number, size)
    elif op == Op.CONVERT.value:
        convert.convert(core, mode, result, a, size, number)
    elif op == Op.JUMP.value:
        if (word(core, a) != 0) == (size != 0):
            due = due_in(core, DELAY_SLOTS)
            due.jumps, due.target, due.jump_kind = 1, number, mode
            due.return_address = word(core, c)
    elif op == Op.LOAD_UNALIGNED.value:
        memory.load_unaligned(core, data, result, word(core, a) & POINTER_MASK, size)
    elif op == Op.STORE_UNALIGNED.value:
        memory.store_unaligned(core, data, written, b, word(core, a) & POINTER_MASK, size)
    elif op == Op.LOOK_UP.value:
        memory.look_up(core, data, result, a, size)
    elif op == Op.REQUEST.value:
        if word(core, c) & 1:
            value = sign_extended(word(core, a), 32)
            request(core, mode, number, value, place(operation.d, frame))
    elif op == Op.SCALAR_FLOAT.value:
        scalar_float(core, mode, result, a, number)
    elif op == Op.SHIFT.value:
        permute.shift(core, result, a, b, word(core, c), word(core, place(operation.d, frame)))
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
            shift, saturation = word(core, b), word(core, c)
            rounding = word(core, place(operation.f, frame))
            convert.narrow(core, operation, result, a, shift, signed, doubled, saturation, rounding)
