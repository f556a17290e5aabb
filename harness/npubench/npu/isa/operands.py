"""Registers, and what an operand can hold, how it is coded and when it is read or written."""

from collections.abc import Iterable, Mapping
from functools import cache
from types import MappingProxyType
from typing import Any, NamedTuple

Value = int | str  # an immediate, already scaled, or a register's name
ByFamily = Mapping[str, str]  # by `family` of the register; "*" stands for all others
EMPTY: Mapping[Any, Any] = MappingProxyType({})


class Register(NamedTuple):
    """Two registers overlap where they share a part. One that has no smaller parts is its own."""

    name: str
    bits: int
    parts: tuple[str, ...]  # lowest first


class RegisterFile(dict[str, Register]):
    def add(self, names: Iterable[str], bits: int) -> None:
        self.update({name: Register(name, bits, (name,)) for name in names})

    def join(self, name: str, *members: str) -> None:
        """Names the members, lowest first, as one register."""
        parts = tuple(part for member in members for part in self[member].parts)
        self[name] = Register(name, sum(self[part].bits for part in parts), parts)


@cache
def family(register: str) -> str:
    """The name without its number. All parts of accumulators are `acc`, and a pair is `r`."""
    stem = register.partition(":")[0].rstrip("0123456789")
    return "acc" if stem.startswith(("am", "bm", "cm", "dm")) else stem


class Registers:
    """The registers that a field can name. The codes that are left over belong to other forms."""

    def __init__(self, bits: int, codes: Mapping[str, int]) -> None:
        self.bits = bits
        self.codes = codes
        self._names = {code: name for name, code in codes.items()}
        self._spellings = {name.lower(): code for name, code in codes.items()}

    def decode(self, code: int) -> str | None:
        return self._names.get(code)

    def encode(self, value: Value) -> int | None:
        return self._spellings.get(str(value).lower())

    def __str__(self) -> str:
        runs: dict[str, list[str]] = {}
        for name in self.codes:
            runs.setdefault(name.partition(":")[0].rstrip("0123456789"), []).append(name)
        return ", ".join(run[0] + f" to {run[-1]}" * (len(run) > 1) for run in runs.values())


class Immediate:
    def __init__(self, bits: int, lowest: int, scale: int = 1) -> None:
        """The field holds the low bits of a count of `scale`, from `lowest` up."""
        self.bits = bits
        self.values = range(lowest * scale, (lowest + (1 << bits)) * scale, scale)

    def decode(self, code: int) -> int:
        lowest = self.values.start // self.values.step
        return self.values[(code - lowest) % (1 << self.bits)]

    def encode(self, value: Value) -> int | None:
        if isinstance(value, str):
            return None
        is_bit_pattern = self.bits == 32 and 0 <= value < 1 << 32
        if value not in self.values and not is_bit_pattern:
            return None
        return value // self.values.step % (1 << self.bits)

    def __str__(self) -> str:
        steps = f" in steps of {self.values.step}" * (self.values.step > 1)
        return f"{self.values[0]} to {self.values[-1]}{steps}"


class Operand(NamedTuple):
    """Stages count from 1, the cycle of issue."""

    kind: Registers | Immediate
    read: int | None = None
    write: int | None = None
    bypass: ByFamily = EMPTY
    ports: ByFamily = EMPTY  # taken in the stage of the write, or else of the read
    field: str | None = None  # the operand whose bits also choose this one


def signed(bits: int, scale: int = 1) -> Operand:
    return Operand(Immediate(bits, -(1 << bits - 1), scale))


def unsigned(bits: int) -> Operand:
    return Operand(Immediate(bits, 0))


def negative(bits: int, scale: int) -> Operand:
    return Operand(Immediate(bits, -(1 << bits), scale))


def read(
    kind: Registers | str, stage: int = 1, bypass: ByFamily = EMPTY, ports: ByFamily = EMPTY
) -> Operand:
    """A name in place of `kind` is a register that takes no bits."""
    return Operand(_kind(kind), stage, None, bypass, ports)


def write(
    kind: Registers | str, stage: int = 1, bypass: ByFamily = EMPTY, ports: ByFamily = EMPTY
) -> Operand:
    return Operand(_kind(kind), None, stage, bypass, ports)


def update(kind: Registers | str, stage: int = 1) -> Operand:
    return Operand(_kind(kind), stage, stage)


def tied(field: str, operand: Operand) -> Operand:
    return operand._replace(field=field)


def _kind(kind: Registers | str) -> Registers:
    return Registers(0, {kind: 0}) if isinstance(kind, str) else kind


def series(names: Iterable[str], first: int = 0, step: int = 1) -> dict[str, int]:
    """Evenly spaced codes."""
    return {name: first + step * index for index, name in enumerate(names)}


def numbered(stem: str, count: int, start: int = 0) -> list[str]:
    return [f"{stem}{number}" for number in range(start, start + count)]


def interleaved(stems: str, count: int) -> list[str]:
    """`interleaved("wl wh", 2)` is wl0, wh0, wl1, wh1."""
    return [f"{stem}{number}" for number in range(count) for stem in stems.split()]


def in_order(names: list[str]) -> Registers:
    return Registers((len(names) - 1).bit_length(), series(names))
