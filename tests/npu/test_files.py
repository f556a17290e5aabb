"""The forms of a control stream in a file."""

import pytest

from npubench.npu import txn
from npubench.npu.access import BlockWrite
from npubench.npu.errors import FormatError
from npubench.npu.stream_files import control_stream
from tests.npu.elf_writer import Section, elf_file
from tests.npu.samples import STREAM_CASES, XCLBIN, control_elf, stream_bytes

COPY = "copy_4k_npu1_mlir-aie"
HEADER, OPERATIONS = txn.decode(stream_bytes(COPY))
UNPATCHED = txn.encode(HEADER, [op for op in OPERATIONS if not isinstance(op, txn.Patch)])


@pytest.mark.parametrize("name", [COPY, "copy_4k_npu1_aie-rt-compact"])
@pytest.mark.parametrize("line", ["{:08x}\n", "{:08X}\r\n", " {:#x}\n\n"])
def test_hex_text(name, line):
    text = "".join(line.format(int(word, 16)) for word in STREAM_CASES[name]["words"])
    assert control_stream(text.encode()) == stream_bytes(name)


def test_an_elf_that_keeps_its_patches_gets_no_more():
    wrapped = control_elf(stream_bytes(COPY), [(32, "3", 5, 0), (152, "4", 5, 0)])
    assert control_stream(wrapped) == stream_bytes(COPY)


def test_relocations_become_patches():
    wrapped = control_elf(UNPATCHED, [(104, "4", 5, 0), (32, "3", 5, 0)])
    assert control_stream(wrapped) == stream_bytes(COPY)


@pytest.mark.parametrize(("version", "kind", "addend"), [(2, 5, 0x400), (1, 0, 0x400 << 4 | 5)])
def test_a_patch_gets_the_addend_and_the_address_in_the_bd(version, kind, addend):
    two_bds = BlockWrite(0x0201D000, (64, 0, 0, 0, 0, 0, 0, 0, 64, 0x20, 0, 0, 0, 0, 0, 0))
    wrapped = control_elf(txn.encode(HEADER, [two_bds]), [(64, "5", kind, addend)], version)
    patch = txn.Patch(0x0201D024, argument=2, offset=0x420)
    assert txn.decode(control_stream(wrapped)).operations == [two_bds, patch]


REFUSALS = {
    "xclbin or a PDI": XCLBIN,
    "line 2 is not one hexadecimal word": b"06030100\n0104 0008\n",
    "no .ctrltext section": elf_file([Section(".text", bytes(16))]),
    "names 'scratch-pad-mem'": control_elf(UNPATCHED, [(32, "scratch-pad-mem", 5, 0)]),
    "names '9999": control_elf(UNPATCHED, [(32, "9" * 5000, 5, 0)]),
    "byte 36 is not of a shim BD": control_elf(UNPATCHED, [(36, "3", 5, 0)]),
    "byte 32 is not of a shim BD": control_elf(UNPATCHED, [(32, "3", 3, 0)]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(FormatError, match=message):
        control_stream(REFUSALS[message])
