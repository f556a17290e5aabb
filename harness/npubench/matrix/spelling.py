"""The kinds of value that a key takes: each reads what people write, and has one spelling."""

import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import ClassVar

from npubench.errors import InputError
from npubench.npu.device import DEVICES
from npubench.npu.dtypes import DType
from npubench.text import refuse_thousands

Value = bool | int | float | str | tuple[int, ...]
Cell = bool | int | float | str  # a value as it stands in a result column

LARGEST_NUMBER = 2**32

TIMES = "x*\N{MULTIPLICATION SIGN}"
SWITCH_WORDS = {
    **dict.fromkeys(("true", "on", "yes", "1"), True),
    **dict.fromkeys(("false", "off", "no", "0"), False),
}
_RESERVED_FLAGS = ("o", "compile-to", "compile-from", "iree-hal-dump-executable-files-to")
_SYNONYMS: dict[str, tuple[str, ...]] = {
    "bf16": ("bfloat16",),
    "f32": ("float32", "fp32"),
    "i8": ("int8",),
    "i16": ("int16",),
    "i32": ("int32",),
    "row": ("row_major",),
    "col": ("column", "col_major", "column_major"),
}
# Element types as MLIR, numpy, torch and C spell them. None of these is a slip for another.
_A_TYPE = re.compile(
    r"(torch\.|np\.|mx|nv)?(([su]?i|u?int|u|b?fp?|b?float|[nt]f|complex)(1|2|4|6|8|16|32|64|128)"
    r"(_?e\w+|_t)?|half|double|bool)"
)


def fold(word: str) -> str:
    """A word without the differences of case and separator that carry no meaning."""
    return re.sub(r"[\s_-]+", "_", word.strip().lower())


def suggestion(word: str, known: Collection[str]) -> str:
    """What to tell someone who wrote a word that is not among the known ones."""
    nearest = get_close_matches(fold(word), known, n=1, cutoff=0.5)
    return f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(known)}"


class ValueKind(ABC):
    cell_type: ClassVar[type[Cell]] = str

    @abstractmethod
    def parse(self, text: str) -> Value:
        """The value that `text` stands for. Raises InputError."""

    def cell(self, value: Value) -> Cell:
        return self.cell_type(value)  # type: ignore[arg-type]

    def split(self, text: str) -> list[str]:
        """The values listed in one command-line argument."""
        return text.split(",")


class Text(ValueKind):
    def parse(self, text: str) -> str:
        if not text.strip():
            raise InputError("it is empty")
        return text

    def split(self, text: str) -> list[str]:
        return [text]


class Words(Text):
    """A comma-separated list in one string, in which single letters are capitals."""

    def parse(self, text: str) -> str:
        words = re.split(r"\s*[,;\s]\s*", super().parse(text).strip())
        return ",".join(word.upper() if len(word) == 1 else word.lower() for word in words)


@dataclass(frozen=True)
class Notation(Text):
    """Text in a form of an operation's own. `spell` checks it, and gives its one spelling."""

    spell: Callable[[str], str]

    def parse(self, text: str) -> str:
        return self.spell(super().parse(text))


class Flags(Text):
    """Words for iree-compile, split as a shell would. No shell ever sees them."""

    def parse(self, text: str) -> str:
        try:
            words = shlex.split(text)
        except ValueError as error:
            raise InputError(f"it cannot be split into words: {str(error).lower()}") from None
        if "\0" in text or (words and not words[0].startswith("-")):
            raise InputError(
                "write flags as on a command line, such as --iree-amdaie-stack-size=2048"
            )
        for name in (word.lstrip("-").partition("=")[0] for word in words if word[:1] == "-"):
            if name == "iree-amdaie-target-device":
                raise InputError(f"use the key device instead of --{name}")
            if name in _RESERVED_FLAGS:
                raise InputError(f"npubench sets --{name} itself")
        return shlex.join(words)


class Switch(ValueKind):
    cell_type = bool

    def parse(self, text: str) -> bool:
        if fold(text) not in SWITCH_WORDS:
            raise InputError("write true or false")
        return SWITCH_WORDS[fold(text)]


@dataclass(frozen=True)
class Number(ValueKind):
    minimum: int
    cell_type = int

    def parse(self, text: str) -> int:
        digits = text.strip()
        if not re.fullmatch(r"-?[0-9]+", digits):
            raise InputError(f"'{digits}' is not a whole number")
        if len(digits) > 20 or int(digits) > LARGEST_NUMBER:
            raise InputError(f"the limit on a number is {LARGEST_NUMBER:,}")
        if int(digits) < self.minimum:
            raise InputError(f"a number here must be at least {self.minimum}")
        return int(digits)


class Real(ValueKind):
    cell_type = float

    def parse(self, text: str) -> float:
        try:
            return float(text)
        except ValueError:
            raise InputError("write a number, such as -1, 0.5 or -inf") from None


@dataclass(frozen=True)
class Numbers(ValueKind):
    """A tuple in one string. `length` is None where any will do."""

    separator: str
    minimum: int
    length: int | None = None

    def parse(self, text: str) -> tuple[int, ...]:
        inside = text.lower().strip(" \t[]()")
        refuse_thousands(inside)
        if re.search("[0-9],[0-9]{3}(?![0-9])", inside) and set(inside) & set(TIMES):
            raise InputError("a comma separates numbers: leave out the thousands separator")
        parts = re.split(rf"\s*[,{TIMES}]\s*", inside) if inside else []
        if self.length not in (None, len(parts)):
            raise InputError(f"write {self.length} numbers joined by '{self.separator}'")
        return tuple(Number(self.minimum).parse(part) for part in parts)

    def cell(self, value: Value) -> str:
        assert isinstance(value, tuple)
        return self.separator.join(map(str, value))

    def split(self, text: str) -> list[str]:
        # Commas list tuples only when something else joins the numbers of each.
        return text.split(",") if set(text.lower()) & set(TIMES) else [text]


@dataclass(frozen=True)
class Choice(ValueKind):
    choices: Collection[str]

    def parse(self, text: str) -> str:
        spellings = self.spellings()
        if fold(text) in spellings:
            return spellings[fold(text)]
        typed = _A_TYPE.fullmatch(fold(text))
        if typed and set(self.choices) <= set(DType):
            bare = typed[2].removesuffix("_t")
            if typed[1] in ("mx", "nv") or bare not in spellings:
                supported = ", ".join(self.choices)
                raise InputError(f"that type is not supported. Supported types: {supported}")
            return spellings[bare]
        nearest = get_close_matches(fold(text), spellings, n=1, cutoff=0.5)
        guess = f"did you mean '{spellings[nearest[0]]}'? " if nearest else ""
        raise InputError(f"{guess}Known values: {', '.join(self.choices)}")

    def spellings(self) -> Mapping[str, str]:
        synonyms = _SYNONYMS | {name: device.aliases for name, device in DEVICES.items()}
        return {
            spelling: choice
            for choice in self.choices
            for spelling in (fold(choice), *synonyms.get(choice, ()))
        }
