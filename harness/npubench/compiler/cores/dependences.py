"""The instructions that an operation may become, and how far apart two operations must stay."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from npubench.compiler.cores.operations import Operation
from npubench.npu.errors import FieldError
from npubench.npu.isa import Access, Instruction, InstructionSet, distance, parse

_LABEL = re.compile(r"#([a-z]\w*)")
_BITS: dict[str, int] = {}  # one for each resource
# Status bits, which we never read.
_UNREAD = ("flags", "carry")
# Locks keep their order, as if each wrote this register.
_LOCK_ORDER = Access("", "locks", 1, None)


class Choice(NamedTuple):
    """One instruction, and the slots, ports and banks that it takes."""

    instruction: Instruction
    label: str | None  # that it jumps to
    resources: tuple[str, ...]
    needs: tuple[tuple[int, int], ...]  # cycles after its issue, and the resources' bits
    cycles: int  # until all that it does is done

    @property
    def is_lock(self) -> bool:
        return "lock" in self.resources


class Edge(NamedTuple):
    """An operation issues at least `cycles` after `earlier`, which may be in the trip before."""

    earlier: int
    cycles: int
    is_carried: bool


@cache
def choices(isa: InstructionSet, operation: Operation) -> tuple[Choice, ...]:
    """Those of its spellings that this core has. All read and write the same registers alike."""
    found = []
    for text in operation.spellings:
        with suppress(FieldError):
            found.append(_choice(isa, text, operation.bank))
    return tuple(found) or (_choice(isa, text, operation.bank),)  # which raises the cause


def _choice(isa: InstructionSet, text: str, bank: str | None) -> Choice:
    label = found[1] if (found := _LABEL.search(text)) else None
    instruction = parse(isa, text, {label: 0} if label else {})
    form = instruction.form
    uses = [(slot, 0) for slot in (("alu", "mv") if form.slot == "lng" else (form.slot,))]
    # Only a store of less than a word, which we never emit, clashes with a shared use.
    uses += [(use.resource, use.stage - 1) for use in instruction.uses if not use.shared]
    stages = [write.stage for write in instruction.writes] + [use.stage for use in form.uses]
    if form.memory:
        stages.append(stage := form.memory.store or form.memory.load or 0)
        uses += [(f"bank {bank}", stage - 1)] if bank else []
    needs: dict[int, int] = defaultdict(int)
    for resource, delay in uses:
        needs[delay] |= _BITS.setdefault(resource, 1 << len(_BITS))
    resources = tuple(resource for resource, _ in uses)
    return Choice(instruction, label, resources, tuple(needs.items()), max(stages, default=1))


def edges(isa: InstructionSet, operations: Sequence[Operation], in_loop: bool) -> list[list[Edge]]:
    """For each operation. Nothing waits for a result, so a distance may well be negative: a load
    can issue before the last reader of the value that it replaces.
    """
    accesses = [_accesses(isa, operation) for operation in operations]
    count = len(operations)
    writers: dict[str, tuple[int, Access]] = {}
    readers: dict[str, list[tuple[int, Access]]] = defaultdict(list)
    found: list[list[Edge]] = []
    # The first time round a loop only leaves the accesses that the second must respect.
    for index in range(-count if in_loop else 0, count):
        reads, writes = accesses[index]
        after = set()
        for part, read in reads:
            if part in writers:
                writer, write = writers[part]
                after.add((writer, distance(write, read)))
            readers[part].append((index, read))
        for part, write in writes:
            after.update((reader, 1 - distance(write, read)) for reader, read in readers[part])
            if part in writers:
                writer, earlier = writers[part]
                after.add((writer, earlier.stage - write.stage + 1))
            writers[part], readers[part] = (index, write), []
        if index >= 0:
            found.append([Edge(i % count, cycles, i < 0) for i, cycles in after if i != index])
    return found


_Accesses = list[tuple[str, Access]]


@cache
def _accesses(isa: InstructionSet, operation: Operation) -> tuple[_Accesses, _Accesses]:
    def by_part(accesses: Sequence[Access]) -> Iterator[tuple[str, Access]]:
        for access in accesses:
            if access.operand not in _UNREAD:
                yield from ((part, access) for part in isa.registers[access.register].parts)

    choice = choices(isa, operation)[0]
    order = [(_LOCK_ORDER.register, _LOCK_ORDER)] if choice.is_lock else []
    return [*by_part(choice.instruction.reads)], [*by_part(choice.instruction.writes), *order]
