"""The forms in which a control stream is kept in a file."""

import codecs
import io
import re

from npubench.npu import control_elf, elf, pdi, txn, xclbin
from npubench.npu.device import WORD
from npubench.npu.errors import FormatError

_HEX_WORD = re.compile(rb"(0[xX])?[0-9a-fA-F]{1,8}")


def control_stream(data: bytes) -> bytes:
    """Checked TXN bytes, from binary, from hex text with one word a line, or from an ELF file.

    The content decides: mlir-aie has written both text and binary to files named `.txt`.
    """
    if data.startswith((xclbin.MAGIC, pdi.MAGIC)):
        raise FormatError("this is an xclbin or a PDI, not a control stream")
    if data.startswith(elf.MAGIC):
        return control_elf.unwrap(data)
    text = data.removeprefix(codecs.BOM_UTF8)
    stream = _from_hex(text) if _HEX_WORD.match(text.lstrip()) else data
    txn.decode(stream)
    return stream


def _from_hex(text: bytes) -> bytes:
    stream = bytearray()
    lines = io.BytesIO(text.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    for number, line in enumerate(map(bytes.strip, lines), start=1):
        if _HEX_WORD.fullmatch(line):
            stream += int(line, 16).to_bytes(WORD, "little")
        elif line:
            raise FormatError(f"not a control stream: line {number} is not one hexadecimal word")
    return bytes(stream)
