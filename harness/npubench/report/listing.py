"""A whole binary as text: what it is, its counts and its disassembly; and two of them compared."""

import difflib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import zip_longest
from pathlib import Path

from npubench.errors import InputError
from npubench.matrix.binaries import read_binary
from npubench.npu import cdo, dpu_sequence, pdi, txn, xclbin
from npubench.npu.access import BlockWrite, MaskWrite, Write
from npubench.npu.counts import count
from npubench.npu.device import WORD
from npubench.npu.errors import FormatError
from npubench.npu.registers import Role, locate
from npubench.npu.stream_files import control_stream, holds_sequence
from npubench.report.core_programs import program_lines
from npubench.report.disassembly import disassemble

MAX_DIFF_LINES = 20_000  # difflib takes quadratic time

_SECTION_NAMES = {section.value: section.name for section in xclbin.Section}


@dataclass(frozen=True)
class Part:
    """A control stream, or one PDI. It has a title if the file holds several."""

    title: str
    counts: dict[str, int]
    operations: Sequence[txn.Instruction]


@dataclass(frozen=True)
class Listing:
    path: Path
    kind: str
    facts: list[str]
    parts: Sequence[Part]

    @property
    def counts(self) -> dict[str, int]:
        return {name: sum(p.counts[name] for p in self.parts) for name in self.parts[0].counts}


def read_listing(path: Path) -> Listing:
    def parse(data: bytes) -> Listing:
        if data.startswith(xclbin.MAGIC):
            return _xclbin(path, data)
        if data.startswith(pdi.MAGIC):
            return _configuration(path, [data], [])
        return _control_stream(path, control_stream(data), holds_sequence(data))

    return read_binary(path, parse)


def _control_stream(path: Path, insts: bytes, is_translated: bool) -> Listing:
    header, operations = txn.decode(insts)
    try:
        device = header.device.name
    except FormatError:
        device = "an unknown device"
    fact = (
        f"TXN {header.major}.{header.minor} for {device} "
        f"(generation {header.generation}), columns {header.cols}, rows {header.rows}"
    )
    facts = [dpu_sequence.NOTICE, fact] if is_translated else [fact]
    return Listing(path, "control stream", facts, [Part("", asdict(count(insts)), operations)])


def _xclbin(path: Path, data: bytes) -> Listing:
    designs = xclbin.decode_each(data)
    facts = [
        f"section {_SECTION_NAMES.get(kind, kind)}: {len(content)} bytes"
        for kind, content in xclbin.read_sections(data).items()
    ]
    starts = " or ".join(map(str, designs[0].start_columns))
    facts.append(f"partition: width {designs[0].columns}, from column {starts}")
    return _configuration(path, [design.pdi for design in designs], facts)


def _configuration(path: Path, images: Sequence[bytes], facts: list[str]) -> Listing:
    parts = []
    for number, image in enumerate(images, 1):
        title = f"PDI {number} of {len(images)}" if len(images) > 1 else ""
        try:
            body, note = pdi.read(image)
            parts.append(_cdo(title, body))
        except FormatError as error:
            raise FormatError(f"{title}: {error}" if title else error) from None
        facts.append(f"{title or 'PDI'}: {len(image)} bytes" + (f", {note}" if note else ""))
    return Listing(path, "configuration", facts, parts)


def _cdo(title: str, body: bytes) -> Part:
    commands = cdo.decode(body)
    kinds = Counter(map(type, commands))
    # Masked writes are left out: they set parts of registers that are counted here whole.
    words = Counter[tuple[Role, int]]()
    for command in commands:
        if not isinstance(command, MaskWrite):
            size = len(command.data) if isinstance(command, BlockWrite) else 1
            places = (locate(command.address + WORD * word) for word in range(size))
            words.update((at.role, at.part) for at in places)
    counts = {
        "commands": len(commands),
        "cdo_words": len(body) // WORD,
        "writes": kinds[Write],
        "block_writes": kinds[BlockWrite],
        "mask_writes": kinds[MaskWrite],
        "bds": words[Role.BD, 0],
        "tasks": sum(number for (role, _), number in words.items() if role is Role.QUEUE),
        "switch_masters": words[Role.MASTER, 0],
        "program_bytes": WORD * words[Role.PROGRAM, 0],
    }
    return Part(title, counts, commands)


def show(listing: Listing) -> Iterator[str]:
    yield f"{listing.path}: {listing.kind}"
    yield from listing.facts
    for part in listing.parts:
        yield from ("", f"{part.title}:") if part.title else ("",)
        yield from _part_lines(part)


def _part_lines(part: Part) -> Iterator[str]:
    for name, value in part.counts.items():
        yield f"{name:<15}{value:>10}"
    yield ""
    width = len(str(len(part.operations)))
    for index, operation in enumerate(part.operations):
        for further, line in enumerate(disassemble(operation)):
            yield f"{'' if further else index:>{width}}  {line}"
    yield from program_lines(part.operations, numbered=True)


def compare(old: Listing, new: Listing) -> Iterator[str]:
    if old.kind != new.kind:
        raise InputError(
            f"{old.path} is a {old.kind} and {new.path} is a {new.kind}: "
            "only two of a kind can be compared"
        )
    yield f"{'':<15}{'first':>10}{'second':>10}{'change':>10}"
    for name, before in old.counts.items():
        after = new.counts[name]
        change = f"{after - before:>+10}" if after != before else ""
        yield f"{name:<15}{before:>10}{after:>10}{change}"
    yield ""
    yield from _diff(old, new)


def _diff(old: Listing, new: Listing) -> Iterator[str]:
    first, second = _text(old), _text(new)
    if first == second:
        yield "The disassemblies are the same."
        return
    if max(len(first), len(second)) > MAX_DIFF_LINES:
        start = next(n for n, (a, b) in enumerate(zip_longest(first, second)) if a != b)
        first, second = (lines[start : start + MAX_DIFF_LINES] for lines in (first, second))
        yield f"The first {start} lines are the same. Up to {MAX_DIFF_LINES} more are compared."
    yield from difflib.unified_diff(first, second, str(old.path), str(new.path), lineterm="")


def _text(listing: Listing) -> list[str]:
    """Without numbers and addresses, which one insertion would change on every later line."""
    lines = list(listing.facts)
    for part in listing.parts:
        lines += [f"{part.title}:"] if part.title else []
        lines += (line for op in part.operations for line in disassemble(op))
        lines += program_lines(part.operations, numbered=False)
    return lines
