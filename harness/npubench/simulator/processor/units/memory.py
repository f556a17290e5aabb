"""Addressing, loads and stores, and the conflicts between them over banks."""

from typing import Any

from npubench.simulator.engine.jit import Record, compiled
from npubench.simulator.processor.state import (
    BANK_BYTES,
    COUNT,
    DATA_START,
    LAST_COUNT,
    POINTER_MASK,
    READ,
    SP,
    STEP,
    VECTOR,
    WINDOW_BYTES,
    WINDOWS,
    WRAP_STEP,
    WRITTEN,
    ZEROS,
    Fault,
)
from npubench.simulator.processor.units.file import copy, fail, set_word, wide, word
from npubench.simulator.processor.units.simd import move_8

_HALF_BANK = 16  # a split bank is two memories of this width, interleaved
_GROUP = 8  # in memory, each exponent of bfp16 comes before this many mantissas


@compiled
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
    set_word(core, pointer, (word(core, pointer) + word(core, step)) & POINTER_MASK)


@compiled
def _use_bank(core: Record, offset: int, size: int) -> None:
    bank = offset // BANK_BYTES
    core.bank_accesses[bank] += 1
    halves = 1 << (offset // _HALF_BANK & 1) if core.split_banks and size <= _HALF_BANK else 3
    used = halves << 2 * bank
    if used & core.banks_once:
        core.conflicts = max(core.conflicts, 2 if used & core.banks_twice else 1)
        core.banks_twice |= used & core.banks_once
    core.banks_once |= used


@compiled
def _locate(core: Record, address: int, size: int, alignment: int) -> int:
    """Gives the offset in the simulator's memory, or -1 after a fault."""
    offset = address - DATA_START
    within = offset & (WINDOW_BYTES - 1)
    core.fault_size = size
    if not 0 <= offset < WINDOWS * WINDOW_BYTES or core.windows[offset // WINDOW_BYTES] < 0:
        fail(core, Fault.OUT_OF_BOUNDS.value, address)
    elif address & (alignment - 1):
        fail(core, Fault.MISALIGNED.value, address)
    elif within + size > WINDOW_BYTES:
        fail(core, Fault.OUT_OF_BOUNDS.value, address)
    else:
        return int(core.windows[offset // WINDOW_BYTES] + within)
    return -1


@compiled
def _truncated(core: Record, address: int, size: int, pc: int) -> int:
    """The hardware ignores the low bits of a vector's address. `Core` judges if that was meant."""
    if size < _HALF_BANK or not address & (size - 1):
        return address
    if core.misaligned_pc < 0:
        core.misaligned_pc, core.misaligned_address, core.misaligned_size = pc, address, size
    return address & -size


@compiled
def _trace(core: Record, address: int, size: int, flag: int) -> None:
    offset = address - DATA_START
    for index in range(offset >> 2, (offset + size + 3) >> 2):
        if not core.touched[index] & WRITTEN:
            core.touched[index] |= flag


@compiled
def _to_read(core: Record, written: Any, address: int, size: int, alignment: int, pc: int) -> int:
    at = _locate(core, address, size, alignment)
    if at < 0:
        return at
    if size and not written[at >> 2]:
        if core.strict_reads:
            fail(core, Fault.UNWRITTEN.value, address)
        elif core.unwritten_pc < 0:
            core.unwritten_pc, core.unwritten_address = pc, address
    if core.tracing:
        _trace(core, address, size, READ)
    return at


@compiled
def _to_write(core: Record, written: Any, address: int, size: int, alignment: int) -> int:
    if max(address, core.stack_limit) < min(address + size, word(core, SP)):
        fail(core, Fault.STACK_OVERFLOW.value, address)
        return -1
    at = _locate(core, address, size, alignment)
    if at < 0:
        return at
    for index in range(at >> 2, (at + size + 3) >> 2):
        written[index] = 1
    if core.tracing:
        _trace(core, address, size, WRITTEN)
    _use_bank(core, address - DATA_START, size)
    return at


@compiled
def load(
    core: Record, memory: Any, written: Any, result: int, address: int, size: int, pc: int
) -> None:
    address = _truncated(core, address, size, pc)
    at = _to_read(core, written, address, size, size, pc)
    if at >= 0:
        _use_bank(core, address - DATA_START, size)
        set_word(core, result, 0)
        copy(core.u1, result, memory, at, size)


@compiled
def store(
    core: Record, memory: Any, written: Any, source: int, address: int, size: int, pc: int
) -> None:
    at = _to_write(core, written, _truncated(core, address, size, pc), size, size)
    if at >= 0:
        copy(memory, at, core.u1, source, size)


@compiled
def load_unaligned(
    core: Record, memory: Any, written: Any, result: int, address: int, size: int, pc: int
) -> None:
    """Loads nothing, a vector, or a vector of bfp16, whose exponents follow it in the result."""
    at = _to_read(core, written, address, size, 1, pc)
    if at < 0:
        return
    _use_bank(core, address - DATA_START, VECTOR)
    if size <= VECTOR:
        copy(core.u1, result, memory, at, size)
        return
    for group in range(VECTOR // _GROUP):
        start = at + group * (_GROUP + 1)
        core.u1[result + VECTOR + group] = memory[start]
        move_8(core.u1, result + group * _GROUP, memory, start + 1)


@compiled
def store_unaligned(
    core: Record, memory: Any, written: Any, source: int, address: int, size: int
) -> None:
    at = _to_write(core, written, address, size, 1)
    if at < 0:
        return
    if size <= VECTOR:
        copy(memory, at, core.u1, source, size)
        return
    for group in range(VECTOR // _GROUP):
        start = at + group * (_GROUP + 1)
        memory[start] = core.u1[source + VECTOR + group]
        move_8(memory, start + 1, core.u1, source + group * _GROUP)


@compiled
def look_up(
    core: Record, memory: Any, written: Any, result: int, addresses: int, size: int, pc: int
) -> None:
    """Loads 8 bytes from each of four entries of a table, whose entries have `size` bytes.

    The table holds every 16 bytes twice, so that the two halves of a bank serve an address each,
    and addresses count as if each entry were doubled instead.
    """
    for lane in range(4):
        doubled = word(core, addresses + 4 * lane) & POINTER_MASK & -2 * size
        line = doubled & -2 * _HALF_BANK
        address = line + _HALF_BANK * (lane & 1) + (doubled - line) // 2
        at = _to_read(core, written, address, size, size, pc)
        if at < 0:
            return
        if not lane & 1:
            _use_bank(core, address - DATA_START, 2 * _HALF_BANK)
        core.i8[(result >> 3) + lane] = 0
        copy(core.u1, result + 8 * lane, memory, at, wide(size))
