"""Control streams, against those of aie-rt and mlir-aie."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npubench.npu import txn
from npubench.npu.access import BlockWrite, MaskPoll, MaskWrite, Write
from npubench.npu.channels import Channel, Direction
from npubench.npu.counts import Counts, count
from npubench.npu.device import DEVICES, Tile
from tests.npu.samples import STREAM_CASES, stream_bytes

WRITTEN_FORM = {name: case for name, case in STREAM_CASES.items() if case["flavor"] == "mlir-aie"}


def operation(op):
    numbers = [int(op[key], 16) for key in ("address", "value", "mask") if key in op]
    match op["op"]:
        case "write":
            return Write(*numbers)
        case "mask_write":
            return MaskWrite(*numbers)
        case "mask_poll":
            return MaskPoll(*numbers)
        case "block_write":
            return BlockWrite(*numbers, tuple(int(word, 16) for word in op["data"]))
        case "ddr_patch":
            return txn.Patch(*numbers, op["arg_index"], op["arg_plus"])
        case "tct_sync":
            tile, direction = Tile(op["col"], op["row"]), Direction[op["direction"].upper()]
            return txn.Wait(Channel(tile, direction, op["channel"]), op["cols"], op["rows"])
        case "noop":
            return txn.Other((5,))
        case "preempt":
            return txn.Other((6 | op["level"] << 8,))
        case "load_pdi":
            return txn.Other((8 | op["id"] << 16, 0, 0, 0))


def typed(operations):
    """As tuples, a masked write, a poll and a patch can be equal."""
    return [(type(op), op) for op in operations]


@pytest.mark.parametrize("case", STREAM_CASES.values(), ids=STREAM_CASES)
def test_decode(case):
    header, operations = txn.decode(stream_bytes(case["name"]))
    assert header._asdict() == case["header"]
    assert header.device.name == case["device"]
    assert typed(operations) == typed(map(operation, case["ops"]))


@pytest.mark.parametrize("case", WRITTEN_FORM.values(), ids=WRITTEN_FORM)
def test_encode(case):
    expected = stream_bytes(case["name"])
    for op in case["ops"]:
        if "tile_hint" in op:  # optional, and npubench writes none
            (col, row), address = op["tile_hint"], int(op["address"], 16)
            hinted, plain = (struct.pack("<3I", 1, hint, address) for hint in (col | row << 8, 0))
            expected = expected.replace(hinted, plain)
    assert txn.encode(txn.Header(**case["header"]), map(operation, case["ops"])) == expected


def test_a_compact_stream_can_be_written_again():
    compact = txn.decode(stream_bytes("copy_4k_npu1_aie-rt-compact"))
    assert txn.encode(*compact) == stream_bytes("copy_4k_npu1_mlir-aie")


def test_counts():
    assert count(stream_bytes("copy_4k_npu1_mlir-aie")) == Counts(
        instructions=8,
        control_words=75,
        shim_tasks=2,
        writes=2,
        block_writes=2,
        mask_writes=1,
        patches=2,
        waits=1,
        other_ops=0,
    )


def test_a_memory_tile_push_is_no_shim_task():
    assert count(stream_bytes("iree_dma_start")).shim_tasks == 0


word, byte = st.integers(0, 2**32 - 1), st.integers(0, 255)
channel = st.builds(Channel, st.builds(Tile, byte, byte), st.sampled_from(Direction), byte)
any_operation = st.one_of(
    st.builds(Write, word, word),
    st.builds(MaskWrite, word, word, word),
    st.builds(MaskPoll, word, word, word),
    st.builds(BlockWrite, word, st.lists(word, max_size=20).map(tuple)),
    st.builds(txn.Patch, word, word, st.integers(0, 2**64 - 1)),
    st.builds(txn.Wait, channel, byte, byte),
)


@given(st.sampled_from(list(DEVICES.values())), st.lists(any_operation, max_size=12))
def test_round_trip(device, operations):
    stream = txn.decode(txn.encode(txn.Header.for_device(device), operations))
    assert stream.header.device == device
    assert typed(stream.operations) == typed(operations)
