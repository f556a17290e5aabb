"""What a core program is before it is scheduled: operations in order, and counted loops.

It means what it would if each operation finished before the next began.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count
from typing import NamedTuple

from npubench.compiler.errors import IllegalError

_STEP_REGISTERS = 8
_MOST_STEPS = 8  # a constant step has at least four bits, and counts in the access's size
_MOVES = ("mova", "movx", "mov", "movxm")


class Operation(NamedTuple):
    """`spellings` are instructions that do the same, of which the scheduler takes one."""

    spellings: tuple[str, ...]
    bank: str | None = None  # the buffer that it accesses, if that should be once a cycle at most


class Run(NamedTuple):
    """Operations with no jump among them. `jump` follows them."""

    operations: Sequence[Operation]
    jump: str | None = None
    label: str | None = None


class Loop(NamedTuple):
    """Its trips overlap if the body is a single `Run`. `counter` is a register of its own."""

    trips: int
    counter: str
    body: "Sequence[Run | Loop]"


Code = Sequence[Run | Loop]


def op(text: str) -> Operation:
    return Operation((text,))


def set_to(register: str, value: int) -> Operation:
    """Three slots can load a small constant. A large one takes two of them."""
    signed = (value + 2**31) % 2**32 - 2**31
    return Operation(tuple(f"{move} {register}, #{signed}" for move in _MOVES))


class Registers:
    """Hands out scalar registers, and remembers the constants that must be loaded first."""

    def __init__(self, free: range) -> None:
        self._free: Iterator[int] = iter(free)
        self._steps = count()
        self._constants: dict[tuple[str, int], str] = {}

    def variable(self) -> str:
        number = next(self._free, None)
        if number is None:
            raise IllegalError("the core program needs more scalar registers than a core has")
        return f"r{number}"

    @cached_property
    def temporary(self) -> str:
        """For a value that the next operation uses up."""
        return self.variable()

    def constant(self, value: int) -> str:
        if ("r", value) not in self._constants:
            self._constants["r", value] = self.variable()
        return self._constants["r", value]

    def step(self, value: int) -> str:
        """A register by which a load or store can move its pointer."""
        if ("m", value) not in self._constants:
            number = next(self._steps)
            assert number < _STEP_REGISTERS, "a kernel has fewer different steps than that"
            self._constants["m", value] = f"m{number}"
        return self._constants["m", value]

    def loading(self) -> list[Operation]:
        return [set_to(register, value) for (_, value), register in self._constants.items()]


class Cursor(NamedTuple):
    """A pointer register that walks through an operand, block by block."""

    pointer: str
    bank: str | None
    registers: Registers

    def access(
        self, mnemonics: Sequence[str], parts: Sequence[str], size: int, to_next: int
    ) -> Iterator[Operation]:
        """Moves a block in `parts` of `size` bytes. The next block is `to_next` bytes from it."""
        for index, part in enumerate(parts, 1):
            step = size if index < len(parts) else to_next - size * (len(parts) - 1)
            # Public programs mostly step by constants. A load of 16 bytes has no form with one.
            is_constant = size > 16 and step in range(-_MOST_STEPS * size, _MOST_STEPS * size, size)
            by = f"#{step}" if is_constant else self.registers.step(step)
            spellings = (f"{mnemonic} {part}, [{self.pointer}], {by}" for mnemonic in mnemonics)
            yield Operation(tuple(spellings), self.bank)
