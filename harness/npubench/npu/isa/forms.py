"""A form is one encoding of one operation. An instruction is a form with its operands chosen."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from npubench.npu.errors import FieldError
from npubench.npu.isa.layout import Layout
from npubench.npu.isa.operands import ByFamily, Immediate, Operand, Value, family

_WORD = re.compile(r"([a-z]\w*)")
_HEX_FROM = 1 << 16  # addresses and bit patterns read better in hexadecimal


class Mode(StrEnum):
    """How `ptr` gives an address. The `POST` modes use it as it is, and then move it by `step`."""

    PLAIN = "plain"
    OFFSET_IMM = "offset_imm"
    OFFSET_REG = "offset_reg"
    STACK = "stack"
    POST_IMM = "post_imm"
    POST_REG = "post_reg"
    POST_2D = "post_2d"
    POST_3D = "post_3d"


class Flow(StrEnum):
    JUMP = "jump"
    BRANCH = "branch"
    CALL = "call"
    RETURN = "return"


class Memory(NamedTuple):
    """The size of an access, and the stages in which it reads and writes memory."""

    bytes: int
    load: int | None = None
    store: int | None = None


class Use(NamedTuple):
    """A port or unit, taken in one stage. Two uses in one cycle clash unless both are shared."""

    resource: str
    stage: int
    shared: bool = False


class Access(NamedTuple):
    operand: str
    register: str
    stage: int
    bypass: str | None


def distance(write: Access, read: Access) -> int:
    """The fewest bundles after the writer at which the reader sees the new value."""
    plain = write.stage - read.stage + 1
    is_forwarded = plain > 0 and write.bypass is not None and write.bypass == read.bypass
    return plain - is_forwarded


@dataclass(frozen=True, eq=False, repr=False)
class Form:
    slot: str
    mnemonic: str
    syntax: str  # what follows the mnemonic; operands that it does not name are implicit
    pattern: str
    operands: Mapping[str, Operand]
    uses: tuple[Use, ...] = ()
    mode: Mode | None = None
    memory: Memory | None = None
    flow: Flow | None = None

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.pattern, {name: each.kind.bits for name, each in self.operands.items()})

    @cached_property
    def operation(self) -> str:
        """The mnemonic without the addressing mode."""
        return re.sub(r"\.[23]d\b", "", self.mnemonic)

    @cached_property
    def is_nop(self) -> bool:
        return self.mnemonic.startswith("nop")

    @cached_property
    def tokens(self) -> list[str]:
        """The syntax, cut so that each operand's name stands alone."""
        return _WORD.split(self.syntax)

    def decode(self, word: int) -> "Instruction | None":
        if word & self.layout.mask != self.layout.fixed:
            return None
        return self._from_codes(self.layout.unpack(word))

    def __call__(self, **values: Value) -> "Instruction":
        """Operands that take no bits of their own may be left out."""
        codes = self.codes(values)
        missing = self.layout.pieces.keys() - codes.keys()
        instruction = None if missing else self._from_codes(codes)
        if instruction is None:
            raise FieldError(f"{self} needs the operands {', '.join(self.layout.pieces)}")
        return instruction

    def codes(self, values: Mapping[str, Value]) -> dict[str, int]:
        codes: dict[str, int] = {}
        for name, value in values.items():
            operand = self.operands[name]
            code = operand.kind.encode(value)
            if code is None:
                raise FieldError(f"in `{self}`, {name} is {operand.kind}, not {value}")
            if codes.setdefault(operand.field or name, code) != code:
                raise FieldError(f"in `{self}`, {operand.field or name} does not go with {value}")
        return codes

    def _from_codes(self, codes: Mapping[str, int]) -> "Instruction | None":
        values = {}
        for name, operand in self.operands.items():
            value = operand.kind.decode(codes.get(operand.field or name, 0))
            if value is None:
                return None
            values[name] = value
        return Instruction(self, values)

    def __repr__(self) -> str:
        return f"{self.mnemonic} {self.syntax}".rstrip()


@dataclass(frozen=True, repr=False)
class Instruction:
    form: Form
    values: Mapping[str, Value]  # of every operand, implicit ones too

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.form, frozenset(self.values.items())))

    def __getitem__(self, operand: str) -> Value:
        return self.values[operand]

    def encode(self) -> int:
        return self._word

    @cached_property
    def _word(self) -> int:
        return self.form.layout.pack(self.form.codes(self.values))

    @cached_property
    def reads(self) -> tuple[Access, ...]:
        operands = self.form.operands.items()
        return tuple(self._access(name, each.read) for name, each in operands if each.read)

    @cached_property
    def writes(self) -> tuple[Access, ...]:
        operands = self.form.operands.items()
        return tuple(self._access(name, each.write) for name, each in operands if each.write)

    @cached_property
    def uses(self) -> frozenset[Use]:
        """The form's own, and the ports that these particular registers take."""
        uses = set(self.form.uses)
        for name, operand in self.form.operands.items():
            if stage := operand.write or operand.read:
                ports = self._for_family(name, operand.ports) or ""
                uses.update(Use(port, stage) for port in ports.split())
        return frozenset(uses)

    def _access(self, name: str, stage: int) -> Access:
        bypass = self._for_family(name, self.form.operands[name].bypass)
        return Access(name, str(self[name]), stage, bypass)

    def _for_family(self, operand: str, table: ByFamily) -> str | None:
        return table.get(family(str(self[operand])), table.get("*"))

    def text(self, label: str | None = None) -> str:
        """In LLVM's spelling. A label takes the place of the immediate."""
        words = []
        for token in self.form.tokens:
            value = self.values.get(token, token)
            if token in self.values and isinstance(self.form.operands[token].kind, Immediate):
                value = label or (f"{value:#x}" if abs(int(value)) >= _HEX_FROM else value)
            words.append(str(value))
        return f"{self.form.mnemonic} {''.join(words)}".rstrip()

    def __repr__(self) -> str:
        return self.text()
