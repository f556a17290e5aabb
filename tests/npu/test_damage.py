"""Whatever happens to a file, a reader gives a result or a FormatError."""

import random
import struct

import pytest

from npubench.npu import cdo, parameters, pdi, txn, xclbin
from npubench.npu.core_elf import read_program
from npubench.npu.errors import FormatError
from npubench.npu.stream_files import control_stream
from npubench.report.disassembly import disassemble
from tests.core.stand_in import program_elf
from tests.npu.samples import (
    CDO,
    CORE,
    GROUPED_PDI,
    PDI,
    XCLBIN,
    control_elf,
    stream_bytes,
    with_pdis,
)
from tests.npu.test_files import UNPATCHED

MUTATIONS = 600


def read_stream(data):
    return [disassemble(op) for op in txn.decode(control_stream(data)).operations]


def read_cdo(data):
    return [disassemble(command) for command in cdo.decode(data)]


def read_parameters(data):
    return parameters.decode(struct.unpack_from(f"<{len(data) // 4}I", data))


READERS = {
    "xclbin": (xclbin.decode, XCLBIN),
    "pdi": (pdi.unwrap, PDI[: 0x150 + len(CDO)]),  # without the padding, which nothing needs
    "regrouped pdi": (pdi.unwrap, GROUPED_PDI[:-20]),  # as short as xclbinutil ever wrote it
    "two pdis": (xclbin.decode_each, with_pdis(GROUPED_PDI, GROUPED_PDI)),
    "cdo": (read_cdo, CDO),
    "txn 0.1": (read_stream, stream_bytes("strided_copy_npu4_mlir-aie")),
    "txn 1.0": (read_stream, stream_bytes("strided_copy_npu4_aie-rt-compact")),
    "txn rare operations": (read_stream, stream_bytes("other_ops_aie-rt")),
    "txn memory tile": (read_stream, stream_bytes("iree_dma_start")),
    "elf": (read_stream, control_elf(UNPATCHED, [(32, "3", 5, 0), (104, "4", 5, 0)])),
    "parameters": (read_parameters, struct.pack("<32I", *parameters.encode(CORE))),
}
each_reader = pytest.mark.parametrize(("read", "data"), READERS.values(), ids=READERS)


def mutate(data, chance):
    damaged = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data) // 4) * 4
        (old,) = struct.unpack_from("<I", data, at)
        flipped, small = old ^ 1 << chance.randrange(32), chance.randrange(20)
        new = chance.choice([flipped, flipped, small, 0, 0xFFFFFFFF, chance.getrandbits(32)])
        struct.pack_into("<I", damaged, at, new)
    return bytes(damaged)


@each_reader
def test_every_truncation_is_refused(read, data):
    read(data)
    for size in range(len(data)):
        with pytest.raises(FormatError):
            read(data[:size])


@each_reader
def test_damage_gives_a_result_or_a_format_error(read, data):
    chance, refused = random.Random(0), 0
    for _ in range(MUTATIONS):
        try:
            read(mutate(data, chance))
        except FormatError:
            refused += 1
    assert 0 < refused < MUTATIONS


def damage_section_table(data, chance):
    """Small numbers are the valid section types, links and entry sizes."""
    damaged = bytearray(data)
    (table,) = struct.unpack_from("<I", data, 32)
    for _ in range(chance.randint(1, 3)):
        value = chance.choice([chance.randrange(20), chance.randrange(len(data)), 0xFFFFFFFF])
        struct.pack_into("<I", damaged, chance.randrange(table, len(data), 4), value)
    return bytes(damaged)


@pytest.mark.parametrize(
    ("read", "data"), [READERS["elf"], (read_program, program_elf())], ids=["control", "program"]
)
def test_a_damaged_section_table_gives_a_result_or_a_format_error(read, data):
    chance, refused = random.Random(0), 0
    for _ in range(MUTATIONS):
        try:
            read(damage_section_table(data, chance))
        except FormatError:
            refused += 1
    assert 0 < refused < MUTATIONS


def noops(claimed, present):
    size = 16 + 4 * present
    return struct.pack("<6B2xII", 0, 1, 3, 6, 4, 1, claimed, size) + b"\5\0\0\0" * present


def test_too_many_operations_are_refused_before_they_are_decoded():
    with pytest.raises(FormatError, match="the limit is 4194304"):
        txn.decode_header(noops(txn.MAX_OPERATIONS + 1, 1))
    operations = txn.walk(noops(1, 100))
    next(operations)
    with pytest.raises(FormatError, match="1 operations, and there are more"):
        next(operations)


def test_what_the_drivers_heap_cannot_hold_is_refused():
    with pytest.raises(FormatError, match="64 MiB"):
        txn.decode(noops(1, txn.MAX_BYTES // 4))
    with pytest.raises(FormatError, match="64 MiB"):
        pdi.unwrap(PDI + bytes(txn.MAX_BYTES))
