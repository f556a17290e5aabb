"""The programs that a binary writes into the cores, disassembled."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from npubench.npu import txn
from npubench.npu.access import BlockWrite, Write
from npubench.npu.device import DEVICES, WORD, Kind, Tile
from npubench.npu.isa import InstructionSet, Reached, instruction_set, reach
from npubench.npu.registers import Role, locate

_OWN_MEMORY = 0x70000  # where a core sees its tile's data memory


class Image(NamedTuple):
    """One program. The data is that of the first tile which holds it, by the core's addresses."""

    code: bytes
    data: dict[int, int]
    tiles: list[Tile]


def images(operations: Iterable[txn.Instruction]) -> list[Image]:
    """What the cores hold after the last operation. Identical programs come once."""
    written: dict[tuple[Tile, Role], dict[int, int]] = {}
    for op in operations:
        if isinstance(op, Write | BlockWrite):
            at = locate(op.address)
            if at.role in (Role.PROGRAM, Role.MEMORY) and at.tile.kind is Kind.CORE:
                words = op.data if isinstance(op, BlockWrite) else (op.value,)
                written.setdefault((at.tile, at.role), {}).update(enumerate(words, at.number))
    found: dict[bytes, Image] = {}
    for tile in sorted(tile for tile, role in written if role is Role.PROGRAM):
        program, memory = written[tile, Role.PROGRAM], written.get((tile, Role.MEMORY), {})
        indices = range(max(program, default=-1) + 1)
        code = b"".join(program.get(index, 0).to_bytes(WORD, "little") for index in indices)
        data = {_OWN_MEMORY + WORD * index: word for index, word in memory.items()}
        found.setdefault(code, Image(code, data, [])).tiles.append(tile)
    return [image for image in found.values() if any(image.code)]


def decode(image: Image) -> tuple[InstructionSet, Reached]:
    """A configuration does not name its device, so the instruction set that reads most wins."""
    sets = dict.fromkeys(map(instruction_set, DEVICES.values()))
    readings = [(isa, reach(isa, image.code, data=image.data)) for isa in sets]
    return max(readings, key=lambda reading: _operations(reading[1]))


def _operations(reached: Reached) -> int:
    return sum(len(bundle.instructions) for bundle in reached.bundles.values())


def program_lines(operations: Iterable[txn.Instruction], numbered: bool) -> Iterator[str]:
    for image in images(operations):
        isa, reached = decode(image)
        tiles = " ".join(f"({tile.col},{tile.row})" for tile in image.tiles)
        shown = sum(bundle.size for bundle in reached.bundles.values())
        yield ""
        if not _operations(reached):
            yield f"program in {tiles}: {len(image.code)} bytes, in no known instruction set"
            continue
        yield f"{isa.name} program in {tiles}: {len(image.code)} bytes, {shown} reached"
        yield from _bundle_lines(reached, numbered)


def _bundle_lines(reached: Reached, numbered: bool) -> Iterator[str]:
    labels = {address: f".L{index}" for index, address in enumerate(sorted(reached.targets))}
    end = 0
    for address in sorted({*reached.bundles, *reached.refused}):
        if address > end:
            yield f"      // {address - end} bytes are not reached"
        if address in labels:
            yield f"{labels[address]}:"
        place = f"{address:04x}" if numbered else ""
        if address in reached.refused:
            text, end = f"// refused: {reached.refused[address].reason}", address
        else:
            text, end = _text(reached, address, labels), address + reached.bundles[address].size
        yield f"{place:>4}  {text}"


def _text(reached: Reached, address: int, labels: dict[int, str]) -> str:
    texts = []
    for each in reached.bundles[address].instructions:
        target = reached.references.get((address, each.form.slot))
        texts.append(each.text(None if target is None else labels[target]))
    note = "  // to a computed address" if address in reached.unresolved else ""
    return ("; ".join(texts) or "nop") + note
