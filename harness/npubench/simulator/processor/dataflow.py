"""Follows the values of registers through a program, along every path and without running it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from npubench.npu.isa import DELAY_SLOTS, Access, Flow, Instruction, InstructionSet, Reached
from npubench.simulator.processor.state import PIPELINE

_ARGUMENTS = [*(f"r{n}" for n in range(8)), *(f"p{n}" for n in range(6))]
_SAVES = ("st", "mov", "movs")  # how a function keeps its caller's registers
_SCALAR_BITS = 32
_ANYWHERE = -1  # follows a jump to a computed address

_Found = tuple[int, Instruction]  # with its address


class Dataflow:
    """A set of registers is a mask, with a bit for each of their smallest parts."""

    def __init__(self, isa: InstructionSet, reached: Reached) -> None:
        self._isa, self._bundles, self._bits = isa, reached.bundles, _bits_of(isa)
        self._arguments = sum(self._bits[name] for name in _ARGUMENTS)
        self._next = {pc: [pc + bundle.size] for pc, bundle in self._bundles.items()}
        self._after_calls: set[int] = set()
        self._inputs: dict[int, tuple[str, ...]] = {}
        constants = defaultdict(list)  # the code addresses that each register is given
        for (pc, slot), address in reached.references.items():
            (mover,) = (each for each in self._bundles[pc].slots if each.form.slot == slot)
            constants[mover.values.get("dst")].append(address)
        for last in self._next.keys() & constants["le"]:
            self._next[last] += sorted(first for first in constants["ls"] if first <= last)[-1:]
        for pc, jump in self._instructions():
            if jump.form.flow:
                target = jump["target"]
                self._link(pc, jump, [target] if isinstance(target, int) else constants[target])

    def inputs(self, function: int) -> tuple[str, ...]:
        """The scalar registers on which a call may depend, in lower case."""
        if function not in self._inputs:
            used, scalars = 0, _scalars_of(self._isa)
            for _, reader, read in self._readers([function], sum(scalars.values())):
                is_save = reader is not None and reader.form.mnemonic in _SAVES
                used |= read & self._arguments if is_save else read
            self._inputs[function] = tuple(name for name, bit in scalars.items() if used & bit)
        return self._inputs[function]

    def realigns(self, pc: int) -> bool:
        """Whether a bundle's access is part of an unaligned load or store, as AMD's library has it.

        It loads whole vectors and shifts them. To store, it selects shifted lanes into them.
        """
        if pc not in self._bundles:
            return False
        loads = [(pc, each) for each in self._bundles[pc].instructions if each.form.memory]
        return pc in self._merged_stores or not self._shifts_and_merges.isdisjoint(
            self._users(loads)
        )

    @cached_property
    def _shifts_and_merges(self) -> set[_Found]:
        shifts = {found for found in self._instructions() if _is(found, "vshift")}
        return shifts | {found for found in self._users(shifts) if _is(found, "vsel")}

    @cached_property
    def _merged_stores(self) -> set[int]:
        merges = (found for found in self._shifts_and_merges if _is(found, "vsel"))
        return {pc for pc, user in self._users(merges) if user.form.memory}

    def _instructions(self) -> Iterator[_Found]:
        return ((pc, each) for pc, bundle in self._bundles.items() for each in bundle.instructions)

    def _link(self, pc: int, jump: Instruction, targets: list[int]) -> None:
        for _ in range(DELAY_SLOTS):
            if (pc := pc + self._bundles[pc].size) not in self._bundles:
                return
        following = pc + self._bundles[pc].size
        self._next[pc] = [] if jump.form.flow is Flow.RETURN else [*(targets or [_ANYWHERE])]
        if jump.form.flow in (Flow.BRANCH, Flow.CALL):
            self._next[pc].append(following)
        if jump.form.flow is Flow.CALL:
            self._after_calls.add(following)

    def _users(self, makers: Iterable[_Found]) -> set[_Found]:
        """The instructions that may read their results, directly or after vector moves."""
        users: set[_Found] = set()
        makers = list(makers)
        for pc, maker in makers:
            for result in (access for access in maker.writes if access.operand == "dst"):
                for at, user, _ in self._readers(self._landing(pc, result), self._mask([result])):
                    if user and (at, user) not in users:
                        users.add((at, user))
                        makers += [(at, user)] * _is((at, user), "vmov")
        return users

    def _landing(self, pc: int, result: Access) -> set[int]:
        """The bundles that can first see a result, through a bypass."""
        places = {pc}
        for _ in range(max(1, result.stage - 1)):
            places = {following for at in places for following in self._next.get(at, ())}
        return places

    def _readers(
        self, starts: Iterable[int], held: int
    ) -> Iterator[tuple[int, Instruction | None, int]]:
        """Who may read what these registers hold at the start, and which of them, up to a return.

        None stands for code that is not known.
        """
        # For each of the coming cycles, the registers that may still hold their value then.
        seen: dict[int, list[int]] = defaultdict(lambda: [0] * PIPELINE)
        paths = [(pc, [held] * PIPELINE) for pc in starts]
        while paths:
            pc, ahead = paths.pop()
            kept = ~self._arguments if pc in self._after_calls else -1
            ahead = [new & kept | old for new, old in zip(ahead, seen[pc], strict=True)]
            if ahead == seen[pc]:
                continue
            seen[pc], later = ahead, [*ahead[1:], ahead[-1]]
            if pc not in self._bundles:
                yield pc, None, ahead[0]
                continue
            for each in self._bundles[pc].instructions:
                if read := ahead[0] & self._mask(each.reads):
                    yield pc, each, read
                for access in each.writes:
                    if (written := self._bits[access.register]) & later[first := access.stage - 1]:
                        later[first:] = [mask & ~written for mask in later[first:]]
            paths += [(following, later) for following in self._next[pc]]

    def _mask(self, accesses: Iterable[Access]) -> int:
        mask = 0
        for access in accesses:
            mask |= self._bits[access.register]
        return mask


def _is(found: _Found, name: str) -> bool:
    return found[1].form.mnemonic.partition(".")[0] == name


@cache
def _bits_of(isa: InstructionSet) -> dict[str, int]:
    numbers = {name: number for number, name in enumerate(isa.registers)}
    return {
        name: sum(1 << numbers[part] for part in register.parts)
        for name, register in isa.registers.items()
    }


def _scalars_of(isa: InstructionSet) -> dict[str, int]:
    return {
        name.lower(): _bits_of(isa)[name]
        for name, register in isa.registers.items()
        if register.bits <= _SCALAR_BITS and len(register.parts) == 1
    }
