"""Follows every path through a program, until each loop brings nothing new to its first bundle."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from npubench.compiler.cores.hazards.loops import LOOP_REGISTERS, HardwareLoop, check_alignment
from npubench.compiler.cores.hazards.order import Accesses, Order, Places
from npubench.compiler.cores.hazards.resources import ROW_BITS, claims, clash
from npubench.compiler.cores.hazards.rules import HazardError, Located, Rule
from npubench.npu.isa import DELAY_SLOTS, DecodeError, Flow, InstructionSet, reach

_REMEMBERED = 16  # bundles, which is more than any instruction has stages


class _Pipeline(NamedTuple):
    """What one stretch of code leaves to the next."""

    claimed: int
    loop: HardwareLoop
    accesses: Accesses
    latest: tuple[list[Located], ...]  # only to name the culprits

    def summary(self) -> Hashable:
        return self.claimed, self.loop, self.accesses.summary()


# For a function's address and a pipeline that it was entered with, those that it can return with.
Checked = dict[tuple[int, Hashable], list[_Pipeline]]


class _Bundle(NamedTuple):
    size: int
    instructions: list[Located]
    jump: Located | None


def check(
    isa: InstructionSet, code: bytes, order: Order | None = None, checked: Checked | None = None
) -> None:
    """Raises `HazardError`. Code without an `order` is taken for another compiler's: its
    dependences are left unchecked, and so are the two rules that working code by Peano breaks.

    Programs that have the same functions at the same addresses can share one `checked`.
    """
    walk = _Walk(isa, code, order, {} if checked is None else checked)
    walk.returns(0, _Pipeline(0, HardwareLoop(), Accesses(), ()))


class _Walk:
    def __init__(
        self, isa: InstructionSet, code: bytes, order: Order | None, checked: Checked
    ) -> None:
        self._isa, self._code, self._checked = isa, code, checked
        self._places = Places(order) if order else None
        self._strict = order is not None
        self._bundles: dict[int, _Bundle] = {}
        self._callers: set[Located] = set()

    def returns(self, entry: int, pipeline: _Pipeline) -> list[_Pipeline]:
        found = {}
        seen = set()
        pending: list[tuple[int | None, _Pipeline]] = [(entry, pipeline)]
        while pending:
            address, pipeline = pending.pop()
            summary = pipeline.summary()
            if address is None:
                found[summary] = pipeline
            elif (address, summary) not in seen:
                seen.add((address, summary))
                pending += self._stretch(address, pipeline)
        return list(found.values())

    def _stretch(self, address: int, start: _Pipeline) -> Iterator[tuple[int | None, _Pipeline]]:
        """Issues bundles until the path parts. Gives where it goes on, with None for a return."""
        isa, places = self._isa, self._places
        claimed, loop, accesses, latest = start.claimed, start.loop, start.accesses, [*start.latest]
        accesses = accesses.carried()
        jump, slots_left = None, DELAY_SLOTS
        while True:
            bundle = self._bundle(address, latest)
            latest.append(bundle.instructions)
            claimed >>= ROW_BITS
            for each in bundle.instructions:
                made, excluded = claims(isa, each.instruction, self._strict)
                if claimed & excluded:
                    raise clash(isa, each, latest)
                claimed |= made
                if each.instruction.values.get("dst") in LOOP_REGISTERS:
                    loop = loop.after(each)
                if each.instruction.form.mnemonic == "done":  # halts the core
                    return
            if places:
                accesses.issue(isa, bundle.instructions, places.of[address])
            if jump:
                slots_left -= 1
                if bundle.jump:
                    raise HazardError(Rule.DELAY_SLOT, "the next address", jump, bundle.jump)
            jump = jump or bundle.jump
            if address == loop.last or not slots_left:
                break
            address += bundle.size
        pipeline = _Pipeline(claimed, loop, accesses, tuple(latest[-_REMEMBERED:]))
        if address == loop.last:
            loop.check_end(isa, bundle.size, bundle.instructions, jump)
            yield loop.checked_start(self._strict), pipeline
            yield address + bundle.size, pipeline
        elif jump:
            yield from self._jump(jump, address + bundle.size, pipeline)

    def _jump(
        self, jump: Located, end: int, pipeline: _Pipeline
    ) -> Iterator[tuple[int | None, _Pipeline]]:
        """`end` is the address after its delay slots."""
        flow = jump.instruction.form.flow
        if flow is Flow.RETURN:
            yield None, self._taken(jump, None, end, pipeline)
            return
        if flow is Flow.BRANCH:
            yield end, self._carried(pipeline, 0, end)
        for target in self._targets(jump):
            check_alignment(target, jump)
            taken = self._taken(jump, target, end, pipeline)
            if flow is Flow.CALL:
                for returned in self._call(jump, target, taken):
                    check_alignment(end, jump)
                    yield end, returned
            else:
                yield target, taken

    def _call(self, call: Located, target: int, pipeline: _Pipeline) -> list[_Pipeline]:
        key = target, pipeline.summary()
        if key not in self._checked:
            if call in self._callers:
                raise HazardError(Rule.KNOWN_PATH, "a recursion", call)
            self._callers.add(call)
            self._checked[key] = self.returns(target, pipeline)
            self._callers.remove(call)
        return self._checked[key]

    def _taken(self, jump: Located, target: int | None, end: int, pipeline: _Pipeline) -> _Pipeline:
        advance = self._places.advance(jump, target, end) if self._places else 0
        return self._carried(pipeline, advance, target or 0)

    def _carried(self, pipeline: _Pipeline, advance: int, address: int) -> _Pipeline:
        first = self._places.first_from(address) if self._places else 0
        return pipeline._replace(accesses=pipeline.accesses.carried(advance, first))

    def _targets(self, jump: Located) -> set[int]:
        target = jump.instruction["target"]
        if isinstance(target, int):
            return {target}
        if target not in self._code_pointers:
            raise HazardError(Rule.KNOWN_PATH, target, jump)
        return self._code_pointers[target]

    @cached_property
    def _code_pointers(self) -> dict[str, set[int]]:
        """The code addresses that are moved into each register, anywhere in the program."""
        reached = reach(self._isa, self._code)
        found: dict[str, set[int]] = {}
        for (address, slot), target in reached.references.items():
            for each in reached.bundles[address].slots:
                if each.form.slot == slot and not each.form.flow:
                    found.setdefault(str(each["dst"]), set()).add(target)
        return found

    def _bundle(self, address: int, latest: list[list[Located]]) -> _Bundle:
        if address not in self._bundles:
            try:
                size, slots = self._isa.decode(self._code, address)
            except DecodeError as error:
                before = [each for bundle in latest for each in bundle][-1:]
                raise HazardError(Rule.KNOWN_PATH, f"its bytes ({error})", *before) from None
            instructions = [Located(address, each) for each in slots if not each.form.is_nop]
            jump = next((each for each in instructions if each.instruction.form.flow), None)
            self._bundles[address] = _Bundle(size, instructions, jump)
        return self._bundles[address]
