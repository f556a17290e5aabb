"""BDs whose length is not what they move of memory: those that pad, and those of length 0."""

import numpy as np
import pytest

from npubench.npu.access import Write
from npubench.npu.bd import Bd
from npubench.npu.device import L2_BYTES
from npubench.npu.extents import reach
from npubench.simulator.errors import DeadlockError, SimulationError
from tests.simulator.handmade import (
    MEM,
    READ,
    WRITE,
    Binary,
    into_l2,
    l2_bd,
    loopback,
    out_of_l2,
    through_l2,
)


def padding_fields(shape, padding):
    """For a row-major array of four dimensions. `padding` is numpy's, for the last three."""
    steps = np.empty(shape, np.int8).strides
    fields = {"d3_step": steps[0]}
    for d, (before, after) in enumerate(reversed(padding)):
        fields |= {f"d{d}_wrap": shape[3 - d], f"d{d}_step": steps[3 - d]}
        fields |= {f"d{d}_pad_before": before, f"d{d}_pad_after": after}
    return fields


def padder(words, length, fields, at=0, device="npu1"):
    """Takes words 1 to `words` of its input. The output has two BDs, which cut a row."""
    binary = Binary(device=device)
    binary.route(READ, into_l2(0))
    binary.route(out_of_l2(0), WRITE)
    binary.lock(0, 1)
    binary.ring(into_l2(0), 0, l2_bd(at, words, 0, 1))
    binary.ring(out_of_l2(0), 1, l2_bd(0, length, 1, 0, **fields))
    binary.send(words, at=1)
    binary.send(length // 3, WRITE, number=14, argument=1)
    binary.receive(length - length // 3, at=length // 3)
    binary.wait(WRITE)
    return binary


@pytest.mark.parametrize("seed", range(12))
def test_a_memory_tile_pads_as_numpy_does(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 7, 4).tolist()
    padding = rng.integers(0, 4, (3, 2)).tolist()
    data = np.arange(1, np.prod(shape) + 1).reshape(shape)
    expected = np.pad(data, [(0, 0), *padding]).ravel()
    fields = padding_fields(shape, padding)
    binary = padder(data.size, expected.size, fields)
    assert binary.run(data.size + 1, expected.size) == expected.tolist()
    for length in rng.integers(0, expected.size, 20).tolist():
        assert reach(Bd(length, **fields), 1) == expected[:length].max(initial=0)


def test_padding_may_reach_past_the_end_of_memory():
    last = L2_BYTES // 4 - 4
    fields = {"d0_wrap": 4, "d0_pad_after": 60, "address": 2 * L2_BYTES // 4 - 4}
    binary = padder(4, 64, fields, at=last)
    assert binary.run() == [1, 2, 3, 4] + [0] * 60


def test_only_npu4_has_a_padding_value():
    binaries = [
        padder(2, 4, {"d0_wrap": 2, "d0_pad_before": 1, "d0_pad_after": 1}, device=device)
        for device in ("npu4", "npu1")
    ]
    for binary in binaries:
        binary.static.insert(0, Write(MEM.address(0xA06E0), 77))
    assert binaries[0].run(words_out=4) == [77, 1, 2, 77]
    with pytest.raises(SimulationError, match="npu1 pads only with zeros"):
        binaries[1].run()


def test_padding_does_not_hide_a_read_of_unwritten_memory():
    with pytest.raises(SimulationError, match="reads memory at 0x8 that was never written"):
        padder(2, 4, {"d0_wrap": 3, "d0_pad_after": 1}).run()


def test_a_receiving_channel_cannot_pad():
    with pytest.raises(SimulationError, match="S2MM 0, BD 2: it asks for padding"):
        through_l2(fill={"d0_wrap": 4, "d0_pad_after": 1}).run()


@pytest.mark.parametrize("jitter", [None, 1])
def test_a_bd_of_length_0_passes_a_lock_on_without_a_route(jitter):
    binary = through_l2(drain={"acquire_id": 64 + 2})
    with pytest.raises(DeadlockError, match="lock 2"):
        binary.run()
    binary.ring(out_of_l2(2), 4, l2_bd(0, 0, acquire=1, release=2))
    assert binary.run(jitter=jitter) == list(range(64))


def test_a_bd_of_length_0_may_start_with_its_lock_since_it_reads_nothing():
    binary = through_l2(free=0)
    binary.lock(2, 1)
    binary.ring(out_of_l2(2), 4, l2_bd(0, 0, acquire=2, release=0))
    assert binary.run() == list(range(64))


def test_a_shim_task_of_length_0_gives_its_token_and_moves_nothing():
    binary = loopback()
    binary.send(0, number=1, token=True)
    binary.wait(READ)
    binary.send(2, at=5)
    binary.receive(2)
    binary.wait(WRITE)
    assert binary.run(words_out=2) == [5, 6]
    assert binary.launch.bytes_read == 8
