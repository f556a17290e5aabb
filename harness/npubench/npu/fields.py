"""Bit fields. One declaration serves encoding, decoding and the limits that the compiler obeys."""

from collections.abc import Iterable, Sequence

from npubench.npu.errors import FieldError


class Field:
    """Bits `high` to `low` of a word. The register holds the true value less `bias`."""

    __slots__ = ("bias", "low", "mask", "maximum", "minimum", "ones", "word")

    def __init__(self, high: int, low: int, word: int = 0, bias: int = 0, signed: bool = False):
        self.word, self.low, self.bias = word, low, bias
        self.ones = (1 << high - low + 1) - 1
        self.mask = self.ones << low
        self.minimum = -(self.ones + 1) // 2 if signed else bias
        self.maximum = self.minimum + self.ones

    def encode(self, value: int, name: str) -> int:
        if not self.minimum <= value <= self.maximum:
            raise FieldError(f"{name} is {value}; its field holds {self.minimum} to {self.maximum}")
        return (value - self.bias & self.ones) << self.low

    def decode(self, word: int) -> int:
        value = (word >> self.low & self.ones) + self.bias
        return value - self.ones - 1 if value > self.maximum else value


class Register:
    """Named fields over one or more words."""

    def __init__(self, **fields: Field):
        self.fields = fields
        self.words = 1 + max(field.word for field in fields.values())

    def __getitem__(self, name: str) -> Field:
        return self.fields[name]

    def encode_words(self, values: Iterable[tuple[str, int]]) -> tuple[int, ...]:
        """Fields that are left out stay zero."""
        words = [0] * self.words
        for name, value in values:
            field = self.fields[name]
            words[field.word] |= field.encode(value, name)
        return tuple(words)

    def decode_words(self, words: Sequence[int]) -> dict[str, int]:
        return {name: field.decode(words[field.word]) for name, field in self.fields.items()}

    def encode(self, **values: int) -> int:
        return self.encode_words(values.items())[0]

    def decode(self, word: int) -> dict[str, int]:
        return self.decode_words((word,))


def check_index(what: str, index: int, count: int) -> None:
    if not 0 <= index < count:
        raise FieldError(f"{what} {index} does not exist; there are 0 to {count - 1}")
