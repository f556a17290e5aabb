"""The xclbin, the PDI, the CDO and the parameter block."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npubench.npu import cdo, parameters, pdi, xclbin
from npubench.npu.access import BlockWrite, MaskWrite, Write
from npubench.npu.dtypes import DType
from npubench.npu.errors import FormatError
from npubench.npu.kernels import Kernel
from npubench.npu.parameters import CoreOperand, CoreParameters
from npubench.npu.xclbin import Partition
from tests.npu.samples import PDI, XCLBIN

word = st.integers(0, 2**32 - 1)
command = st.one_of(
    st.builds(Write, word, word),
    st.builds(MaskWrite, word, word, word),
    # From 253 words on, the length moves to a word of its own.
    st.builds(BlockWrite, word, st.sampled_from([0, 8, 252, 253, 254]).map(range).map(tuple)),
)


@given(st.lists(command, max_size=6), st.integers(1, 8), st.lists(st.integers(0, 7), max_size=4))
def test_round_trip_through_all_three_containers(commands, columns, starts):
    design = Partition(pdi.wrap(cdo.encode(commands)), columns, tuple(starts))
    read = xclbin.decode(xclbin.encode(design))
    assert read == design
    assert cdo.decode(pdi.unwrap(read.pdi)) == commands


def test_cdo_words():
    """A CDO has the mask before the value, and the high half of a block's address first."""
    body = (0x30102, 0x32000, 3, 1, 0x10111, 0xDEAD, 0x30105, 0, 0x20000, 7)
    header = (4, 0x4F4443, 0x200, len(body), 0xFFB0B9AE)
    commands = cdo.decode(struct.pack("<15I", *header, *body))
    assert commands == [MaskWrite(0x32000, value=1, mask=3), BlockWrite(0x20000, (7,))]


def test_different_designs_get_different_uuids():
    other = xclbin.encode(Partition(pdi.wrap(cdo.encode([])), 1, (1, 2)))
    assert other[0x1A0:0x1B0] != XCLBIN[0x1A0:0x1B0]


@pytest.mark.parametrize("offset", [0x14, 0x94, 0xD4, 0x158])
def test_each_header_checksum_is_verified(offset):
    damaged = bytearray(PDI)
    damaged[offset] ^= 2
    with pytest.raises(FormatError, match="wrong checksum"):
        cdo.decode(pdi.unwrap(bytes(damaged)))


addresses = st.lists(st.integers(0, 0xFFFF), min_size=1, max_size=parameters.MAX_DEPTH).map(tuple)
operand = st.builds(CoreOperand, st.integers(0, 15), st.integers(0, 15), addresses)


@given(
    st.builds(
        CoreParameters,
        tile=st.tuples(*[st.integers(1, 64).map(lambda blocks: 8 * blocks)] * 3),
        block=st.tuples(*[st.sampled_from([1, 2, 4, 8])] * 3),
        dtype=st.sampled_from(DType),
        out_dtype=st.sampled_from(DType),
        kernel=st.sampled_from(Kernel),
        trips=st.integers(1, 2**32 - 1),
        repeats=word,
        **dict.fromkeys("abc", operand),
        **dict.fromkeys(["blocks_by_column", "a_transposed", "b_transposed"], st.booleans()),
    )
)
def test_parameter_block_round_trip(core):
    assert parameters.decode(parameters.encode(core)) == core
