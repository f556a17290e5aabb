"""The forms in which a control stream is kept in a file."""

import codecs
import io
import re
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import SymbolTableSection

from npubench.npu import bd, dpu_sequence, elf, pdi, txn, xclbin
from npubench.npu.access import BlockWrite
from npubench.npu.device import SHIM_ROW, WORD, Kind
from npubench.npu.errors import FormatError
from npubench.npu.registers import Role, locate

_HEX_WORD = re.compile(rb"(0[xX])?[0-9a-fA-F]{1,8}")
_PATH = re.compile(rb"[ -~]{1,4096}\.(xclbin|pdi|bin|txt|elf|seq)")
_TEXT = re.compile(rb"\s*#|[\t-\r -~]{4}")  # no TXN header starts so
_SECTION = ".ctrltext"
_NUMBER = re.compile("[0-9]{1,9}")
_SHIM_ADDRESS = 5  # the relocation type of a shim BD's 48-bit address
_TYPE_IN_ADDEND = 1  # the ABI version that keeps the type in the addend's low four bits


class _Relocation(NamedTuple):
    position: int  # of a BD's first word, in bytes from the start of the stream
    type: int
    symbol: str  # a kernel argument's number
    addend: int


class _WrittenBd(NamedTuple):
    address: int
    words: tuple[int, ...]
    operation_end: int


def control_stream(data: bytes) -> bytes:
    """Checked TXN bytes, from binary, from hex text with one word a line, or from an ELF file.

    The content decides: mlir-aie has written both text and binary to files named `.txt`. A DPU
    sequence is translated.
    """
    if data.startswith((xclbin.MAGIC, pdi.MAGIC)):
        raise FormatError("this is an xclbin or a PDI, not a control stream")
    if data.startswith(elf.MAGIC):
        return _from_elf(data)
    if _PATH.fullmatch(data):
        raise FormatError(
            f"it holds only the path {data.decode()}, as git writes a symbolic link where "
            "core.symlinks is off: give that file"
        )
    stream = _words(data)
    if dpu_sequence.is_sequence(stream):
        return dpu_sequence.to_txn(stream)
    txn.decode(stream)
    return stream


def holds_sequence(data: bytes) -> bool:
    """Of a file that `control_stream` reads."""
    return dpu_sequence.is_sequence(_words(data))


def with_patches(stream: bytes, argument_at: Callable[[int], tuple[int, int] | None]) -> bytes:
    """Undoes XRT's relocation of an ELF file's stream: each shim BD's address becomes a patch.

    `argument_at` gives the argument that holds an address, and the offset in it.
    """
    written, patched = _shim_bds(stream)
    blanked, patches = bytearray(stream), []
    for position, (address, words, operation_end) in written.items():
        if place := argument_at(bd.decode(Kind.SHIM, words).byte_address - txn.HOST_BASE):
            blank = list(words)
            for field in (bd.LAYOUTS[Kind.SHIM][name] for name in ("address", "address_high")):
                blank[field.word] &= ~field.mask
            struct.pack_into(f"<{len(blank)}I", blanked, position, *blank)
            if position not in patched:
                patches.append((operation_end, txn.Patch(address + WORD * bd.ADDRESS_WORD, *place)))
    return txn.insert_patches(bytes(blanked), patches)


def _words(data: bytes) -> bytes:
    text = data.removeprefix(codecs.BOM_UTF8)
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise FormatError("it is UTF-16 text: save it as UTF-8")
    return _from_hex(text) if _TEXT.match(text) or _HEX_WORD.match(text.lstrip()) else data


def _from_hex(text: bytes) -> bytes:
    stream = bytearray()
    lines = io.BytesIO(text.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    for number, line in enumerate((line.partition(b"#")[0].strip() for line in lines), start=1):
        if _HEX_WORD.fullmatch(line):
            stream += int(line, 16).to_bytes(WORD, "little")
        elif line:
            raise FormatError(f"not a control stream: line {number} is not one hexadecimal word")
    return bytes(stream)


def _from_elf(data: bytes) -> bytes:
    """As aiebu-asm writes it. XRT applies the relocations on the host; here they become patches."""
    with elf.opened(data) as file:
        index = file.get_section_index(_SECTION)
        if index is None:
            raise FormatError(f"the ELF file has no {_SECTION} section, so no control stream")
        stream = elf.content(data, file.get_section(index))
        relocations = list(_relocations(file, index))
    written, patched = _shim_bds(stream)
    missing = [relocation for relocation in relocations if relocation.position not in patched]
    return txn.insert_patches(stream, [_patch(relocation, written) for relocation in missing])


def _relocations(file: ELFFile, section_index: int) -> Iterator[_Relocation]:
    table, symbols = file.get_section_by_name(".rela.dyn"), file.get_section_by_name(".dynsym")
    if table is None:
        return
    if not (
        isinstance(table, RelocationSection)
        and table.is_RELA()
        and isinstance(symbols, SymbolTableSection)
    ):
        raise FormatError("the ELF file's relocations are damaged")
    for entry in table.iter_relocations():
        symbol = symbols.get_symbol(entry["r_info_sym"])
        kind, addend = entry["r_info_type"], entry["r_addend"] & 0xFFFFFFFF
        if file["e_ident"]["EI_ABIVERSION"] == _TYPE_IN_ADDEND:
            addend, kind = divmod(addend, 16)
        if symbol["st_shndx"] == section_index:
            yield _Relocation(entry["r_offset"], kind, symbol.name, addend)


def _shim_bds(stream: bytes) -> tuple[dict[int, _WrittenBd], set[int]]:
    """The shim BDs that the stream writes, by position, and the positions of those it patches."""
    written, patched = {}, set()
    latest: dict[int, int] = {}
    size = bd.LAYOUTS[Kind.SHIM].words
    for operation, end in txn.walk(stream):
        if isinstance(operation, txn.Patch):
            patched.add(latest.get(operation.address - operation.address % bd.PITCH, -1))
        elif isinstance(operation, BlockWrite):
            for word in range(len(operation.data) - size + 1):
                address = operation.address + WORD * word
                at = locate(address)
                if (at.tile.row, at.role, at.part) == (SHIM_ROW, Role.BD, 0):
                    position = latest[address] = end - WORD * (len(operation.data) - word)
                    written[position] = _WrittenBd(address, operation.data[word : word + size], end)
    return written, patched


def _patch(relocation: _Relocation, written: dict[int, _WrittenBd]) -> tuple[int, txn.Patch]:
    position, kind, symbol, addend = relocation
    if kind != _SHIM_ADDRESS or position not in written:
        raise FormatError(f"the relocation at byte {position} is not of a shim BD's address")
    argument = int(symbol) - xclbin.FIRST_BUFFER_ARGUMENT if _NUMBER.fullmatch(symbol) else -1
    if argument < 0:
        raise FormatError(f"the relocation at byte {position} names {symbol[:40]!r}, not a buffer")
    address, words, operation_end = written[position]
    # XRT adds to the address in the BD, whereas a patch operation replaces it.
    offset = addend + bd.decode(Kind.SHIM, words).byte_address
    return operation_end, txn.Patch(address + WORD * bd.ADDRESS_WORD, argument, offset)
