"""The instructions that an operation may become, and how far apart two operations must stay."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from npubench.compiler.cores.operations import Operation
from npubench.npu.errors import FieldError
from npubench.npu.isa import Access, Instruction, InstructionSet, distance, parse
from npubench.npu.isa.operands import family

_LABEL = re.compile(r"#([a-z]\w*)")
_BITS: dict[str, int] = {}  # one for each resource
# Status bits, which we never read.
_UNREAD = ("flags", "carry")
# Locks keep their order, as if each wrote this register.
_LOCK_ORDER = Access("", "locks", 1, None)
# No public program is known to take these instructions' registers to the tables' limits, so they
# get a cycle to spare. They are given by how the mnemonic starts, and by the registers' families.
_CAUTIOUS = {"AIE2P": {"vmac": "r", "vsrs": "wl", "vmov": "acc x", "vshuffle": "acc"}}
_CAUTIOUS["AIE2"] = {**_CAUTIOUS["AIE2P"], "vlda.ups": "acc", "vldb": "p m", "vclr": "acc"}


class Choice(NamedTuple):
    """One instruction, and the slots, ports and banks that it takes."""

    instruction: Instruction
    label: str | None  # that it jumps to
    resources: frozenset[str]
    needs: tuple[tuple[int, int], ...]  # cycles after its issue, and the resources' bits
    cycles: int  # until all that it does is done

    @property
    def is_lock(self) -> bool:
        return "lock" in self.resources


# For one operation, the earlier ones that it must follow, and by how many cycles at least.
# A negative index counts from the end of the trip before.
Dependences = dict[int, int]


class _Operand(NamedTuple):
    access: Access
    parts: tuple[str, ...]
    spare: int = 0  # cycles that are kept beyond what the tables ask for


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
    resources = frozenset(resource for resource, _ in uses)
    return Choice(instruction, label, resources, tuple(needs.items()), max(stages, default=1))


def dependences(
    isa: InstructionSet, operations: Sequence[Operation], in_loop: bool
) -> list[Dependences]:
    """For each operation. Nothing waits for a result, so a distance may well be negative: a load
    can issue before the last reader of the value that it replaces.
    """
    operands = [_operands(isa, operation) for operation in operations]
    history = _History()
    if in_loop:
        for index, (reads, writes) in enumerate(operands, -len(operands)):
            history.add(index, reads, writes)
    found = []
    for index, (reads, writes) in enumerate(operands):
        found.append(history.before(reads, writes))
        history.add(index, reads, writes)
    return found


class _History:
    """For each part of a register, the operation that last wrote it, and its readers since."""

    def __init__(self) -> None:
        self._writers: dict[str, tuple[int, _Operand]] = {}
        self._readers: dict[str, list[tuple[int, _Operand]]] = defaultdict(list)

    def add(self, index: int, reads: Sequence[_Operand], writes: Sequence[_Operand]) -> None:
        for read in reads:
            for part in read.parts:
                self._readers[part].append((index, read))
        for write in writes:
            for part in write.parts:
                self._writers[part], self._readers[part] = (index, write), []

    def before(self, reads: Sequence[_Operand], writes: Sequence[_Operand]) -> Dependences:
        needed = []
        for read in reads:
            for writer, write in self._last_writes(read):
                cycles = distance(write.access, read.access) + max(write.spare, read.spare)
                needed.append((writer, cycles))
        for write in writes:
            for writer, earlier in self._last_writes(write):
                needed.append((writer, earlier.access.stage - write.access.stage + 1 + write.spare))
            for part in write.parts:
                for reader, read in self._readers[part]:
                    spare = max(write.spare, read.spare)
                    needed.append((reader, 1 - distance(write.access, read.access) + spare))
        return dict(sorted(needed))  # which keeps the most cycles for each operation

    def _last_writes(self, operand: _Operand) -> list[tuple[int, _Operand]]:
        found = []
        for part in operand.parts:
            if (write := self._writers.get(part)) and write not in found:
                found.append(write)
        return found


@cache
def _operands(isa: InstructionSet, operation: Operation) -> tuple[list[_Operand], list[_Operand]]:
    """Those that it reads, and those that it writes."""
    choice = choices(isa, operation)[0]
    instruction = choice.instruction
    mnemonic, table = instruction.form.mnemonic, _CAUTIOUS[isa.name]
    cautious = next((table[start].split() for start in table if mnemonic.startswith(start)), [])
    reads, writes = (
        [
            _Operand(each, isa.registers[each.register].parts, family(each.register) in cautious)
            for each in accesses
            if each.operand not in _UNREAD
        ]
        for accesses in (instruction.reads, instruction.writes)
    )
    return reads, writes + [_Operand(_LOCK_ORDER, (_LOCK_ORDER.register,))] * choice.is_lock
