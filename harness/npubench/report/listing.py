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
class Listing:
    path: Path
    kind: str
    facts: list[str]
    counts: dict[str, int]
    operations: Sequence[txn.Instruction]


def read_listing(path: Path) -> Listing:
    def parse(data: bytes) -> Listing:
        if data.startswith(xclbin.MAGIC):
            return _xclbin(path, data)
        if data.startswith(pdi.MAGIC):
            return _configuration(path, data, [])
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
    return Listing(path, "control stream", facts, asdict(count(insts)), operations)


def _xclbin(path: Path, data: bytes) -> Listing:
    design = xclbin.decode(data)
    facts = [
        f"section {_SECTION_NAMES.get(kind, kind)}: {len(content)} bytes"
        for kind, content in xclbin.read_sections(data).items()
    ]
    starts = " or ".join(map(str, design.start_columns))
    facts.append(f"partition: width {design.columns}, from column {starts}")
    return _configuration(path, design.pdi, facts)


def _configuration(path: Path, image: bytes, facts: list[str]) -> Listing:
    body = pdi.unwrap(image)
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
    return Listing(path, "configuration", [*facts, f"PDI: {len(image)} bytes"], counts, commands)


def show(listing: Listing) -> Iterator[str]:
    yield f"{listing.path}: {listing.kind}"
    yield from listing.facts
    yield ""
    for name, value in listing.counts.items():
        yield f"{name:<15}{value:>10}"
    yield ""
    width = len(str(len(listing.operations)))
    for index, operation in enumerate(listing.operations):
        for part, line in enumerate(disassemble(operation)):
            yield f"{'' if part else index:>{width}}  {line}"
    yield from program_lines(listing.operations, numbered=True)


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
    operations = (line for op in listing.operations for line in disassemble(op))
    return [*listing.facts, *operations, *program_lines(listing.operations, numbered=False)]
