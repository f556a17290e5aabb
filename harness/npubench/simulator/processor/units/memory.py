"""Addressing, loads and stores, and the conflicts between them over banks."""

from typing import Any

from npubench.simulator.processor.state import (
    BANK_SHIFT,
    COUNT,
    DATA_START,
    LAST_COUNT,
    POINTER_MASK,
    READ,
    SP,
    STEP,
    VECTOR,
    WINDOW_BYTES,
    WINDOW_SHIFT,
    WRAP_STEP,
    WRITTEN,
    ZEROS,
    Fault,
)
from npubench.simulator.processor.units.file import copy, set_word, word
from npubench.simulator.processor.units.jit import Record, compiled, inlined, unsigned
from npubench.simulator.processor.units.simd import bytes_8, put

_HALF_BANK = 16  # a split bank is two memories of this width, interleaved
_GROUP = 8  # in memory, each exponent of bfp16 comes before this many mantissas


@inlined
def advance(core: Record, pointer: int, step: int) -> None:
    set_word(core, pointer, (word(core, pointer) + step) & POINTER_MASK)


@inlined
def _counts_on(core: Record, dimension: int) -> bool:
    count = word(core, dimension + COUNT)
    goes_on = count < word(core, dimension + LAST_COUNT)
    set_word(core, dimension + COUNT, count + 1 if goes_on else 0)
    return goes_on


@compiled
def advance_pattern(core: Record, pointer: int, inner: int, outer: int) -> None:
    """Steps through two dimensions, or three if there is an `outer`."""
    if _counts_on(core, inner):
        step = inner + STEP
    elif outer != ZEROS and _counts_on(core, outer):
        step = outer + STEP
    else:
        step = inner + WRAP_STEP
    advance(core, pointer, word(core, step))


@inlined
def _fail(core: Record, fault: int, address: int, size: int) -> int:
    core.fault, core.fault_value, core.fault_size = fault, address, size
    return -1


@inlined
def _use_bank(core: Record, address: int, size: int) -> None:
    bank = (address - DATA_START) >> BANK_SHIFT
    core.bank_accesses[unsigned(bank)] += 1
    halves = 3
    if size <= _HALF_BANK and core.split_banks:
        halves = 2 if address & _HALF_BANK else 1
    used = halves << 2 * bank
    if used & core.banks_once:
        core.conflicts = max(core.conflicts, 2 if used & core.banks_twice else 1)
        core.banks_twice |= used & core.banks_once
    core.banks_once |= used


@inlined
def _aligned(core: Record, address: int, size: int, pc: int) -> int:
    """The hardware ignores the low bits of a vector's address. `Core` judges if that was meant."""
    if address & (size - 1):
        if size < _HALF_BANK:
            _fail(core, Fault.MISALIGNED.value, address, size)
        elif not core.misaligned[unsigned(pc >> 1), 1]:
            first = core.misaligned[unsigned(pc >> 1)]
            first[0], first[1] = address, size
            core.misaligned_count += 1
    return address & -size


@inlined
def _locate(core: Record, address: int, size: int) -> int:
    """Gives the offset in the simulator's memory, or -1 after a fault."""
    window, within = core.windows[unsigned(address >> WINDOW_SHIFT)], address & (WINDOW_BYTES - 1)
    if window < 0 or within + size > WINDOW_BYTES:
        return _fail(core, Fault.OUT_OF_BOUNDS.value, address, size)
    return int(window + within)


@compiled
def _trace(core: Record, address: int, size: int, flag: int) -> None:
    offset = address - DATA_START
    for index in range(offset >> 2, (offset + size + 3) >> 2):
        if not core.touched[unsigned(index)] & WRITTEN:
            core.touched[unsigned(index)] |= flag


@inlined
def _to_read(core: Record, address: int, size: int) -> int:
    at = _locate(core, address, size)
    if at >= 0 and core.tracing:
        _trace(core, address, size, READ)
    return at


@inlined
def _to_write(core: Record, written: Any, address: int, size: int) -> int:
    if max(address, core.stack_limit) < min(address + size, word(core, SP)):
        return _fail(core, Fault.STACK_OVERFLOW.value, address, size)
    at = _locate(core, address, size)
    if at < 0 or core.fault:
        return -1
    for index in range(at >> 2, (at + size + 3) >> 2):
        written[unsigned(index)] = 1
    if core.tracing:
        _trace(core, address, size, WRITTEN)
    _use_bank(core, address, size)
    return at


@inlined
def load(core: Record, memory: Any, result: int, address: int, size: int, pc: int) -> None:
    address = _aligned(core, address, size, pc)
    at = _to_read(core, address, size)
    if at >= 0:
        _use_bank(core, address, size)
        copy(core.u1, result, memory, at, size)


@compiled
def store(
    core: Record, memory: Any, written: Any, source: int, address: int, size: int, pc: int
) -> None:
    at = _to_write(core, written, _aligned(core, address, size, pc), size)
    if at >= 0:
        copy(memory, at, core.u1, source, size)


@compiled
def load_unaligned(core: Record, memory: Any, result: int, address: int, size: int) -> None:
    """Loads nothing, a vector, or a vector of bfp16, whose exponents follow it in the result."""
    at = _to_read(core, address, size)
    if at < 0:
        return
    _use_bank(core, address, VECTOR)
    stride = _GROUP + 1 if size > VECTOR else _GROUP
    for group in range(size // stride):
        start = at + group * stride
        if size > VECTOR:
            core.u1[result + VECTOR + group] = memory[start]
        put(core.u1, result + group * _GROUP, bytes_8(memory, start + stride - _GROUP))


@compiled
def store_unaligned(
    core: Record, memory: Any, written: Any, source: int, address: int, size: int
) -> None:
    at = _to_write(core, written, address, size)
    if at < 0:
        return
    stride = _GROUP + 1 if size > VECTOR else _GROUP
    for group in range(size // stride):
        start = at + group * stride
        if size > VECTOR:
            memory[start] = core.u1[source + VECTOR + group]
        put(memory, start + stride - _GROUP, bytes_8(core.u1, source + group * _GROUP))


@compiled
def look_up(core: Record, memory: Any, result: int, addresses: int, size: int) -> None:
    """Loads four entries of a table, of `size` bytes, into 8 bytes each.

    The table holds every 16 bytes twice, so that the two halves of a bank serve an address each,
    and addresses count as if each entry were doubled instead.
    """
    for lane in range(4):
        doubled = word(core, addresses + 4 * lane) & POINTER_MASK & -2 * size
        line = doubled & -2 * _HALF_BANK
        address = line + _HALF_BANK * (lane & 1) + ((doubled - line) >> 1)
        at = _to_read(core, address, size)
        if at < 0:
            return
        if not lane & 1:
            _use_bank(core, address, 2 * _HALF_BANK)
        core.i8[(result >> 3) + lane] = 0
        copy(core.u1, result + 8 * lane, memory, at, size)
