"""Checks that each read sees the write that comes last before it in the unscheduled program.

Code may rightly read a register's old value while a write is in flight, so the bytes alone cannot
show this. It holds if each register is accessed in the operations' order, but for two reads.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from typing import NamedTuple, Self

from npubench.compiler.cores.hazards.resources import is_lock
from npubench.compiler.cores.hazards.rules import HazardError, Located, Rule
from npubench.npu.isa import Access, Instruction, InstructionSet, distance

_LONG_AGO = 1 << 24  # more than a program's operations
# Locks and memory accesses keep their order, as if the locks wrote a register that the others read.
_LOCKS = Access("", "the locks", 1, None)


class Order(NamedTuple):
    """Where each instruction stood before it was scheduled.

    What comes after a jump's delay slots is later than all before, unless trips overlap there.
    Then each trip of the loop makes its instructions later by the operations of one trip.
    """

    places: Mapping[int, Mapping[str, int]]  # by address and slot, for all bundles in turn
    overlapping: Mapping[int, int]  # the operations of one trip, by the loop's first address
    entries: Mapping[int, int]  # the first place after each other label, by its address


class Places:
    """An `Order`, with what its jumps need to know."""

    def __init__(self, order: Order) -> None:
        self.of, self._overlapping, self._entries = order
        addresses, bundles = list(self.of), [each.values() for each in self.of.values()]
        firsts = (min(places, default=_LONG_AGO) for places in reversed(bundles))
        lasts = (max(places, default=-1) for places in bundles)
        self._first_from = dict(zip(reversed(addresses), accumulate(firsts, min), strict=True))
        self._last_before = dict(zip(addresses, accumulate(lasts, max, initial=-1), strict=False))

    def first_from(self, address: int) -> int:
        return self._first_from.get(address, _LONG_AGO)

    def advance(self, jump: Located, target: int | None, end: int) -> int:
        """How much later all instructions become by this jump, whose delay slots stop at `end`."""
        if target is not None and target in self._overlapping:
            trip = self._overlapping[target]
            body = (places for address, places in self.of.items() if target <= address < end)
            if sorted(place % trip for each in body for place in each.values()) != [*range(trip)]:
                raise HazardError(Rule.ONCE_A_TRIP, f"the loop from {target:#06x}", jump)
            return trip
        # No operation may cross the jump, or the label that it goes to, in either direction.
        borders = {end: self.of[jump.address][jump.instruction.form.slot] + 1}
        if target is not None and target in self._entries:
            borders[target] = self._entries[target]
        for address, first in borders.items():
            if (
                address in self.of
                and not self._last_before[address] < first <= self._first_from[address]
            ):
                raise HazardError(Rule.ONCE_A_TRIP, f"the code around {address:#06x}", jump)
        return _LONG_AGO


_Parts = tuple[str, ...]
_Event = tuple[int, _Parts, Access, Located]  # starts with the operation's place


class Accesses:
    """Along one path, the accesses that are yet to happen, and the latest in order that have."""

    def __init__(self) -> None:
        self._cycle = 0
        self._reads: dict[int, list[_Event]] = defaultdict(list)  # by cycle
        self._writes: dict[int, list[_Event]] = defaultdict(list)
        self._read: dict[str, _Event] = {}  # by the part of a register
        self._written: dict[str, _Event] = {}

    def issue(
        self, isa: InstructionSet, bundle: Sequence[Located], places: Mapping[str, int]
    ) -> None:
        for each in bundle:
            place = places[each.instruction.form.slot]
            reads, writes, status = _accesses(isa, each.instruction)
            if status:
                raise HazardError(Rule.STATUS, status, each)
            for parts, access in reads:
                self._reads[self._cycle + access.stage].append((place, parts, access, each))
            for parts, access in writes:
                self._writes[self._cycle + access.stage].append((place, parts, access, each))
        self._cycle += 1
        self._happen(self._reads.pop(self._cycle, ()), self._writes.pop(self._cycle, ()))

    def _happen(self, reads: Iterable[_Event], writes: Sequence[_Event]) -> None:
        """Within a cycle a read sees the old value, unless a bypass brings it the new one."""
        bypassed = [write for write in writes if write[2].bypass]
        forwarded = []
        for read in reads:
            _, parts, access, _ = read
            if bypassed and access.bypass:
                new = {part for each in bypassed if _forwards(each[2], access) for part in each[1]}
                if not new.isdisjoint(parts):
                    forwarded.append((read, new.intersection(parts)))
                    parts = tuple(part for part in parts if part not in new)
            self._note_read(read, parts)
        for write in writes:
            self._note_write(write)
        for read, new in forwarded:
            self._note_read(read, new)

    def _note_read(self, read: _Event, parts: Iterable[str]) -> None:
        place, written, latest = read[0], self._written, self._read
        for part in parts:
            if part in written and written[part][0] > place:
                raise HazardError(Rule.OVERWRITTEN, part, read[3], written[part][3])
            if part not in latest or latest[part][0] < place:
                latest[part] = read

    def _note_write(self, write: _Event) -> None:
        place, written, latest = write[0], self._written, self._read
        for part in write[1]:
            if part in latest and latest[part][0] > place:
                raise HazardError(Rule.READ_TOO_EARLY, part, write[3], latest[part][3])
            if part in written and written[part][0] > place:
                raise HazardError(Rule.WRITE_ORDER, part, write[3], written[part][3])
            written[part] = write

    def carried(self, advance: int = 0, first: int = -_LONG_AGO) -> Self:
        """A copy for code that is `advance` later, and has no place before `first`."""

        def moved(event: _Event) -> _Event:
            return event[0] - advance, *event[1:]

        copy = type(self)()
        for due, copied in ((self._reads, copy._reads), (self._writes, copy._writes)):
            for cycle, events in due.items():
                copied[cycle - self._cycle] = [*map(moved, events)]
                first = min(first, *(event[0] - advance for event in events))
        # Dropping what nothing can come before lets the trips of a loop become alike.
        for past, kept in ((self._read, copy._read), (self._written, copy._written)):
            kept.update((part, moved(e)) for part, e in past.items() if e[0] - advance > first)
        return copy

    def summary(self) -> Hashable:
        """Two copies with equal summaries accept the same code."""
        due = (
            frozenset((cycle, *event[:3]) for cycle, events in each.items() for event in events)
            for each in (self._reads, self._writes)
        )
        past = (
            frozenset((part, event[0]) for part, event in each.items())
            for each in (self._read, self._written)
        )
        return *due, *past


def _forwards(write: Access, read: Access) -> bool:
    return distance(write, read) <= write.stage - read.stage


_ByParts = list[tuple[_Parts, Access]]


@lru_cache(maxsize=1 << 14)
def _accesses(isa: InstructionSet, instruction: Instruction) -> tuple[_ByParts, _ByParts, str]:
    """Its reads, its writes, and any status register that it reads."""
    status, registers = _status_registers(isa), isa.registers
    reads = [(registers[read.register].parts, read) for read in instruction.reads]
    writes = [
        (registers[write.register].parts, write)
        for write in instruction.writes
        if write.register not in status
    ]
    if instruction.form.memory:
        reads.append(((_LOCKS.register,), _LOCKS))
    if is_lock(instruction):
        writes.append(((_LOCKS.register,), _LOCKS))
    return reads, writes, next((read.register for _, read in reads if read.register in status), "")


@cache
def _status_registers(isa: InstructionSet) -> set[str]:
    operands = (form.operands.get(name) for form in isa.forms for name in ("flags", "carry"))
    return {str(operand.kind.decode(0)) for operand in operands if operand}
