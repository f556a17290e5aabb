"""The rules of hardware loops. The generator makes none, but other compilers do."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from npubench.compiler.cores.hazards.rules import HazardError, Located, Rule
from npubench.npu.device import WORD
from npubench.npu.isa import InstructionSet

LOOP_REGISTERS = ("ls", "le", "lc")
_FULL_BUNDLE = 16  # bytes
_SETUP_TO_END = 7 * _FULL_BUNDLE  # as LLVM asks
_SETUP_TO_START = 4 * _FULL_BUNDLE  # as Hello XDNA asks


class HardwareLoop(NamedTuple):
    first: int | None = None
    last: int | None = None
    setup: Located | None = None  # the latest write to one of its registers

    def after(self, write: Located) -> Self:
        register, address = write.instruction["dst"], write.instruction.values.get("src")
        if register == "lc":
            return self._replace(setup=write)
        if not isinstance(address, int):
            raise HazardError(Rule.KNOWN_PATH, str(register), write)
        if register == "ls":
            check_alignment(address, write)
            return self._replace(first=address, setup=write)
        return self._replace(last=address, setup=write)

    def check_end(
        self, isa: InstructionSet, size: int, last: Sequence[Located], jump: Located | None
    ) -> None:
        """Checks its `last` bundle, of `size` bytes, which may be in the delay slots of `jump`."""
        assert self.last is not None
        assert self.setup
        loop = f"the loop that ends at {self.last:#06x}"
        if jump:
            raise HazardError(Rule.DELAY_SLOT, loop, jump)
        if self.last % _FULL_BUNDLE or size != _FULL_BUNDLE:
            raise HazardError(Rule.LOOP_END, loop, self.setup, *last)
        if 0 < self.last + size - self.setup.address < _SETUP_TO_END:
            raise HazardError(Rule.LOOP_SETUP, loop, self.setup)
        for each in last:
            memory = each.instruction.form.memory
            # Phoenix has been seen to lose such a store.
            if isa.name == "AIE2" and memory and memory.store and memory.bytes < WORD:
                raise HazardError(Rule.LOOP_STORE, loop, each)

    def checked_start(self, strict: bool) -> int:
        assert self.setup
        if self.first is None:
            raise HazardError(Rule.KNOWN_PATH, "ls", self.setup)
        if strict and 0 <= self.first - self.setup.address < _SETUP_TO_START:
            raise HazardError(Rule.LOOP_SETUP, f"the loop from {self.first:#06x}", self.setup)
        return self.first


def check_alignment(target: int, culprit: Located) -> None:
    if target % _FULL_BUNDLE:
        raise HazardError(Rule.ALIGNMENT, f"the address {target:#06x}", culprit)
