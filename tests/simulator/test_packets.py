"""Packet-switched streams: rules, arbiters, headers and merges."""

import numpy as np
import pytest

from npubench.npu import channels, switch
from npubench.npu.access import Write
from npubench.npu.switch import Port, dma_port
from npubench.simulator.errors import DeadlockError, SimulationError, UnmodelledError
from tests.simulator.handmade import (
    MEM,
    READ,
    READ_1,
    SHIM,
    UNTOUCHED,
    WRITE,
    WRITE_1,
    Binary,
    into_l2,
    l2_bd,
    loopback,
    out_of_l2,
)
from tests.simulator.programmed import FIRST, CoreBinary, for_ever

jitters = pytest.mark.parametrize("jitter", [None, 1, 2])


def packet(number, **fields):
    return {"packet_enable": 1, "packet_id": number, **fields}


def switchboard():
    binary = Binary()
    binary.attach(READ, READ_1, WRITE, WRITE_1)
    return binary


def splitter():
    """Id 1 leaves by WRITE, 2 by WRITE_1, and 4 to 7 by both. Only WRITE_1 keeps the header."""
    binary = switchboard()
    binary.rule(SHIM, dma_port(READ), 1, arbiter=3, msel=0)
    binary.rule(SHIM, dma_port(READ), 2, arbiter=3, msel=1, slot=1)
    binary.rule(SHIM, dma_port(READ), 4, arbiter=3, msel=2, mask=0b11100, slot=2)
    binary.rule(SHIM, dma_port(READ), 5, arbiter=0, slot=3)  # an earlier slot has taken it
    binary.outlet(SHIM, dma_port(WRITE), arbiter=3, msels=0b101)
    binary.outlet(SHIM, dma_port(WRITE_1), arbiter=3, msels=0b110, drop_header=0)
    return binary


def both_outputs(binary, first, second):
    binary.receive(first)
    binary.receive(second, WRITE_1, number=14, at=first)
    binary.wait(WRITE)
    binary.wait(WRITE_1)


@jitters
def test_each_packet_goes_where_the_first_matching_rule_sends_it(jitter):
    binary = splitter()
    for number, packet_id in enumerate((2, 1, 5)):
        binary.send(2, number=number, at=10 * number, **packet(packet_id, packet_type=3))
    both_outputs(binary, 4, 6)
    # The column is npu1's first, 1. The top bit makes the number of ones odd.
    to_2, to_5 = 0x8020_3002, 0x0020_3005
    assert binary.run(words_out=10, jitter=jitter) == [10, 11, 20, 21, to_2, 0, 1, to_5, 20, 21]


def test_without_a_header_from_the_bd_the_first_word_is_one():
    binary = splitter()
    binary.send(3, number=0, at=33)
    binary.send(3, number=1, at=2)
    both_outputs(binary, 2, 3)
    assert binary.run(words_out=5) == [34, 35, 2, 3, 4]
    with pytest.raises(UnmodelledError, match="in a launch that moves no data"):
        binary.machine().time([256, 20])


def test_a_packet_goes_on_until_a_bd_marks_its_end():
    binary = splitter()
    binary.send(2, number=0, at=10, **packet(1, suppress_tlast=1))
    binary.send(2, number=1, at=2)
    binary.send(1, number=2, at=50, **packet(2))
    both_outputs(binary, 4, 2)
    assert binary.run(words_out=6) == [10, 11, 2, 3, 0x8020_0002, 50]


def test_a_circuit_carries_a_header_as_data():
    binary = loopback()
    binary.send(2, at=7, **packet(3))
    binary.receive(3)
    binary.wait(WRITE)
    assert binary.run(words_out=3) == [0x0020_0003, 7, 8]


def test_an_id_that_no_rule_takes_is_an_error():
    binary = splitter()
    binary.send(2, **packet(3))
    both_outputs(binary, 1, 1)
    with pytest.raises(SimulationError, match=r"id 3 from tile \(0,0\) MM2S 0 ends at slave"):
        binary.run()


def test_a_control_packet_is_refused_by_name():
    binary = switchboard()
    binary.rule(SHIM, dma_port(READ), 1, arbiter=0)
    binary.outlet(SHIM, Port("ctrl", 0), arbiter=0)
    binary.send(2, token=True, **packet(1))
    binary.wait(READ)
    with pytest.raises(UnmodelledError, match="a stream to port ctrl0"):
        binary.run()


def merge_in_l2(words):
    """Both inputs share one wire up to one buffer, which then goes out."""
    binary = switchboard()
    for packet_id, source in enumerate((READ, READ_1), 1):
        binary.rule(SHIM, dma_port(source), packet_id, arbiter=0)
    binary.outlet(SHIM, Port("north", 0), arbiter=0, drop_header=0)
    binary.rule(MEM, Port("south", 0), 0, arbiter=1, mask=0b11100)
    binary.outlet(MEM, dma_port(into_l2(0)), arbiter=1)
    binary.route(out_of_l2(0), WRITE)
    binary.lock(0, 1)
    binary.ring(into_l2(0), 0, l2_bd(0, 8, 0, 1))
    binary.ring(out_of_l2(0), 1, l2_bd(0, 8, 1, 0))
    iterating = {"runs": 2, "iteration_wrap": 2, "iteration_step": words}
    binary.send(words, READ, number=0, **iterating, **packet(1))
    binary.send(words, READ_1, number=1, at=2 * words, **iterating, **packet(2))
    binary.receive(4 * words)
    binary.wait(WRITE)
    return binary


@jitters
@pytest.mark.parametrize("words", [4, 40])
def test_packets_merge_whole_and_in_each_sources_order(words, jitter):
    binary = merge_in_l2(words)
    packets = np.reshape(binary.run(4 * words, 4 * words, jitter), (4, words))
    order = (packets[:, 0] // words).tolist()
    assert np.array_equal(packets, np.arange(4 * words).reshape(4, words)[order])
    assert order.index(0) < order.index(1) and order.index(2) < order.index(3)
    assert binary.launch.warnings == ()


def test_a_proof_that_rests_on_the_order_of_a_merge_is_pointed_out():
    binary = merge_in_l2(4)
    binary.shim_bd(0, argument=0, length=1)
    binary.run()
    (warning,) = binary.launch.warnings
    assert "merge of packets proves the tasks of tile (0,0) MM2S 0" in warning


def overtaking(words, second_arbiter):
    """The first packet's sink gets its task only after the second packet has arrived."""
    binary = switchboard()
    binary.rule(SHIM, dma_port(READ), 1, arbiter=0)
    binary.rule(SHIM, dma_port(READ_1), 2, arbiter=second_arbiter, msel=1)
    binary.outlet(SHIM, dma_port(WRITE), arbiter=0)
    binary.outlet(SHIM, dma_port(WRITE_1), arbiter=second_arbiter, msels=0b10)
    binary.send(words, READ, number=0, **packet(1))
    binary.send(2, READ_1, number=1, at=60, **packet(2))
    binary.receive(2, WRITE_1, number=14)
    binary.wait(WRITE_1)
    binary.receive(words, at=2)
    binary.wait(WRITE)
    return binary


@pytest.mark.parametrize(("words", "second_arbiter"), [(40, 1), (4, 0)])
def test_a_stalled_packet_holds_up_neither_another_arbiter_nor_from_a_fifo(words, second_arbiter):
    assert overtaking(words, second_arbiter).run(words_out=words + 2) == [60, 61, *range(words)]


def test_a_long_stalled_packet_blocks_its_arbiter():
    with pytest.raises(DeadlockError) as raised:
        overtaking(40, second_arbiter=0).run()
    assert "waits for an arbiter, which a packet from tile (0,0) MM2S 0 holds" in str(raised.value)
    assert "tile (0,0) S2MM 0 has no task left" in str(raised.value)


@pytest.mark.slow
def test_a_core_sends_packets_from_its_own_port():
    """It takes each pair of words as a header and one word of data."""
    binary, port = CoreBinary(), Port("core", 0)
    binary.feed(FIRST, port)
    binary.drain(FIRST, port)
    binary.attach(WRITE_1)
    for msel, (packet_id, output) in enumerate(((0, WRITE), (2, WRITE_1))):
        binary.rule(SHIM, Port("north", 0), packet_id, arbiter=0, msel=msel, mask=2, slot=msel)
        binary.outlet(SHIM, dma_port(output), arbiter=0, msels=1 << msel)
    forward = "mov r0, SS\nwait 7\nmov{} ms, r0\n"
    binary.program(FIRST, for_ever(forward.format("") + forward.format(".tlast")))
    binary.send(8)
    both_outputs(binary, 2, 2)
    assert binary.run(words_out=4) == [1, 5, 3, 7]


def traced():
    binary = loopback()
    binary.attach(WRITE_1)
    binary.rule(SHIM, Port("trace", 0), 1, arbiter=0)
    binary.outlet(SHIM, dma_port(WRITE_1), arbiter=0, drop_header=0)
    binary.control += Write(SHIM.address(0x340D0), 0x7F), Write(MEM.address(0x94000), 0x7F00)
    binary.receive(8, WRITE_1, number=14, at=2, **packet(1))
    binary.send(2, at=5)
    binary.receive(2)
    binary.wait(WRITE)
    return binary


def test_trace_is_left_out_with_a_warning_and_cannot_be_waited_for():
    binary = traced()
    assert binary.run(words_out=10) == [5, 6, *[UNTOUCHED] * 8]
    (warning,) = binary.launch.warnings
    assert warning.startswith("trace is not modelled") and not binary.launch.needs_reload
    binary.wait(WRITE_1)
    with pytest.raises(UnmodelledError, match="takes trace"):
        binary.run()


def task_in_l2(has_route):
    """Reads out an L2 buffer only once that tile's own token says that it is full."""
    binary = Binary(tokens=False)
    binary.route(READ, into_l2(0))
    binary.route(out_of_l2(0), WRITE)
    binary.rule(SHIM, switch.TOKEN_SLAVE, 0, arbiter=5)
    binary.rule(SHIM, Port("north", 3), 26, arbiter=5)
    binary.outlet(SHIM, switch.TOKEN_MASTER, arbiter=5, drop_header=0)
    if has_route:
        binary.static += switch.connect(MEM, switch.TOKEN_SLAVE, Port("south", 3))
    for number in (0, 1):
        binary.bd(MEM, number, address=1 << 17, length=4)
    binary.control.append(
        Write(into_l2(0).control_address, channels.CONTROL[MEM.kind].encode(controller_id=26))
    )
    binary.push(into_l2(0), 0, token=True)
    binary.send(4, at=3)
    binary.wait(into_l2(0))
    binary.push(out_of_l2(0), 1)
    binary.receive(4)
    binary.wait(WRITE)
    return binary


def test_a_memory_tile_gives_a_token_if_it_has_a_route():
    assert task_in_l2(has_route=True).run(words_out=4) == [3, 4, 5, 6]
    with pytest.raises(SimulationError, match="no token is routed"):
        task_in_l2(has_route=False).run()
