"""Text in LLVM's spelling to machine code. It schedules nothing: one line is one bundle."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import NamedTuple

from npubench.npu.core import PROGRAM_BYTES
from npubench.npu.errors import FieldError
from npubench.npu.isa.bundles import FULL_BYTES, InstructionSet
from npubench.npu.isa.forms import Form, Instruction
from npubench.npu.isa.operands import EMPTY, Immediate, Value

_NAME = r"[A-Za-z_.][\w.]*"
_LABEL = re.compile(rf"\s*({_NAME}):(?!\w)")
_LABEL_USE = re.compile(rf"#\s*({_NAME})")
_NUMBER = r"[-+]?(?:0x[0-9a-f]{1,16}|[0-9]{1,20})"


class AssemblyError(FieldError):
    """The text is no program."""


class Program(NamedTuple):
    code: bytes
    labels: dict[str, int]


def assemble(isa: InstructionSet, text: str) -> Program:
    """`;` parts instructions, `name:` is a label, `#name` its address, and `//` starts a comment.

    `.align` moves on to a multiple of 16. It widens earlier bundles, so it costs no cycle.
    """
    lines = [line.partition("//")[0] for line in text.splitlines()]
    unplaced = {found[1]: 0 for found in map(_LABEL.match, lines) if found}
    sources: list[tuple[int, str]] = []
    contents: list[list[Instruction]] = []
    aligned: set[int] = set()
    positions: dict[str, int] = {}
    for number, line in enumerate(lines, 1):
        with _at_line(number):
            if found := _LABEL.match(line):
                if found[1] in positions:
                    raise FieldError(f"the label {found[1]} is defined twice")
                positions[found[1]] = len(sources)
                line = line[found.end() :]
            if line.strip() == ".align":
                aligned.add(len(sources))
            elif line.strip():
                instructions = parse_bundle(isa, line, unplaced)
                isa.bundle(instructions)  # refuses those that cannot go together
                sources.append((number, line))
                contents.append(instructions)
    sizes = sizes_of(isa, contents, aligned)
    labels = {name: sum(sizes[:position]) for name, position in positions.items()}
    code = bytearray()
    for (number, line), size in zip(sources, sizes, strict=True):
        with _at_line(number):
            code += isa.encode(isa.bundle(parse_bundle(isa, line, labels), size))
    return Program(bytes(code), labels)


def sizes_of(
    isa: InstructionSet,
    bundles: Iterable[Iterable[Instruction]],
    aligned: Container[int],
    origin: int = 0,
) -> list[int]:
    """The bundles at the positions `aligned` start at a multiple of 16, as `origin` must."""
    choices: list[list[int]] = []  # for each bundle, the sizes that it may still have
    for instructions in bundles:
        choices.append(isa.sizes(instructions))
        if len(choices) in aligned:
            _align(choices)
    sizes = [each[0] for each in choices]
    if (end := origin + sum(sizes)) > PROGRAM_BYTES:
        raise AssemblyError(f"the code takes {end} bytes, and a core holds {PROGRAM_BYTES}")
    return sizes


@contextmanager
def _at_line(number: int) -> Iterator[None]:
    try:
        yield
    except FieldError as error:
        raise AssemblyError(f"line {number}: {error}") from None


def _align(choices: list[list[int]]) -> None:
    """At worst every bundle since the last aligned one becomes a full one."""
    missing = -sum(sizes[0] for sizes in choices) % FULL_BYTES
    for sizes in reversed(choices):
        if not missing:
            return
        size = sizes[0] + missing if sizes[0] + missing in sizes else FULL_BYTES
        missing = (missing - (size - sizes[0])) % FULL_BYTES
        sizes[:] = [size]


def parse_bundle(isa: InstructionSet, line: str, labels: Mapping[str, int]) -> list[Instruction]:
    texts = (text.strip() for text in line.split(";"))
    return [parse(isa, text, labels) for text in texts if text.lower() not in ("", "nop")]


def parse(isa: InstructionSet, text: str, labels: Mapping[str, int] = EMPTY) -> Instruction:
    """One instruction. Only labels mind their letter case."""

    def address(use: re.Match[str]) -> str:
        if use[1] not in labels:
            raise FieldError(f"there is no label {use[1]}")
        return f"#{labels[use[1]]}"

    return _parse(isa, _LABEL_USE.sub(address, text))


@lru_cache(maxsize=1 << 14)  # generated code repeats itself
def _parse(isa: InstructionSet, text: str) -> Instruction:
    mnemonic, *words = text.lower().split()
    forms = isa.named(mnemonic)
    if not forms:
        raise FieldError(f"{isa.name} has no operation {mnemonic}")
    refusals = []
    for form in forms:
        if found := _expression(form).fullmatch("".join(words)):
            try:
                return form(**{name: _value(word) for name, word in found.groupdict().items()})
            except FieldError as error:
                refusals.append(str(error))
    spellings = " or ".join(dict.fromkeys(f"`{form}`" for form in forms))
    raise FieldError(f"`{text}`: {'; '.join(refusals) or f'it is written {spellings}'}")


@cache
def _expression(form: Form) -> re.Pattern[str]:
    pieces = []
    for token in form.tokens:
        if token not in form.operands:
            pieces.append(re.escape(token.replace(" ", "").lower()))
        elif isinstance(form.operands[token].kind, Immediate):
            pieces.append(f"(?P<{token}>{_NUMBER})")
        else:
            pieces.append(rf"(?P<{token}>[a-z][\w:]*)")
    return re.compile("".join(pieces))


def _value(word: str) -> Value:
    return word if word[0].isalpha() else int(word, 16 if "x" in word else 10)
