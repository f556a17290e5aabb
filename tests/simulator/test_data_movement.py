"""What the DMA engines do with registers that our compiler would not write."""

import numpy as np
import pytest

from npubench.simulator.errors import DeadlockError
from tests.simulator.handmade import (
    READ,
    READ_1,
    UNTOUCHED,
    WRITE,
    WRITE_1,
    Binary,
    into_l2,
    l2_bd,
    loopback,
    out_of_l2,
    through_l2,
)

jitters = pytest.mark.parametrize("jitter", [None, 1, 2])


def received(binary, length):
    binary.receive(length)
    binary.wait(WRITE)
    return binary.run(words_out=length)


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ({"length": 3, "at": 5}, [5, 6, 7]),
        ({"length": 3, "d0_step": 7}, [0, 7, 14]),
        ({"length": 5, "d0_wrap": 2, "d1_step": 10}, [0, 1, 10, 11, 20]),
        (
            {"length": 8, "d0_wrap": 2, "d0_step": 4, "d1_wrap": 2, "d2_step": 30},
            [0, 4, 1, 5, 30, 34, 31, 35],
        ),
        ({"length": 2, "runs": 3}, [0, 1, 0, 1, 0, 1]),
        ({"length": 1, "runs": 256}, [0] * 256),
        ({"length": 2, "runs": 2, "iteration_wrap": 2, "iteration_step": 8}, [0, 1, 8, 9]),
        ({"length": 1, "runs": 5, "iteration_wrap": 3, "iteration_step": 8}, [0, 8, 16, 0, 8]),
        (
            {"length": 1, "runs": 2, "iteration_wrap": 3, "iteration_step": 8}
            | {"iteration_current": 2},
            [16, 0],
        ),
    ],
)
def test_a_shim_task_visits_these_words(task, expected):
    binary = loopback()
    binary.send(**task)
    assert received(binary, len(expected)) == expected
    assert (binary.launch.bytes_read, binary.launch.bytes_written) == (4 * len(expected),) * 2


def test_the_iteration_goes_on_where_the_last_task_left_it():
    binary = loopback()
    binary.send(1, runs=2, iteration_wrap=4, iteration_step=10)
    binary.push(READ, 0, runs=3)
    assert received(binary, 5) == [0, 10, 20, 30, 0]


def test_a_run_count_repeats_the_whole_chain():
    binary = loopback()
    binary.shim_bd(7, 0, length=1, at=50)
    binary.send(2, number=3, runs=2, use_next=1, next_bd=7, iteration_wrap=2, iteration_step=10)
    assert received(binary, 6) == [0, 1, 50, 10, 11, 50]


@jitters
def test_the_two_ends_of_a_stream_may_cut_it_differently(jitter):
    binary = loopback()
    for number, (at, length) in enumerate([(0, 3), (10, 1), (20, 4)]):
        binary.send(length, number=number, at=at)
    binary.send(5, WRITE, number=8, argument=1, d0_step=2)
    binary.receive(3, at=1, d0_step=2)
    binary.wait(WRITE)
    assert binary.run(words_out=9, jitter=jitter) == [0, 21, 1, 22, 2, 23, 10, UNTOUCHED, 20]


@jitters
def test_a_memory_tile_walks_four_dimensions(jitter):
    steps = {"d0_step": 8, "d1_step": 4, "d2_step": 2, "d3_step": 1}
    binary = through_l2(drain={**steps, "d0_wrap": 2, "d1_wrap": 2, "d2_wrap": 2})
    expected = np.arange(64).reshape(4, 2, 2, 2, 2).transpose(0, 4, 3, 2, 1)
    assert binary.run(jitter=jitter) == expected.ravel().tolist()


def test_an_iteration_in_a_ring_makes_two_buffers_of_one_bd():
    both = {"iteration_wrap": 2, "iteration_step": 16}
    assert through_l2(free=2, fill=both, drain=both).run(jitter=1) == list(range(64))


def broadcast(words, outputs_together):
    """Each of two L2 buffers of 8 words gets the input, and has an output of its own."""
    binary = Binary()
    for lane, output in enumerate((WRITE, WRITE_1)):
        free, full = 2 * lane, 2 * lane + 1
        binary.route(READ, into_l2(lane))
        binary.route(out_of_l2(lane), output)
        binary.lock(free, 1)
        binary.ring(into_l2(lane), 24 * lane, l2_bd(8 * lane, 8, free, full))
        binary.ring(out_of_l2(lane), 24 * lane + 1, l2_bd(8 * lane, 8, full, free))
    binary.send(words)
    binary.receive(words)
    if not outputs_together:
        binary.wait(WRITE)
    binary.receive(words, WRITE_1, number=14, at=words)
    binary.wait(WRITE_1)
    if outputs_together:
        binary.wait(WRITE)
    return binary


@jitters
@pytest.mark.parametrize(("words", "outputs_together"), [(64, True), (8, False)])
def test_every_sink_of_a_broadcast_gets_every_word(words, outputs_together, jitter):
    output = broadcast(words, outputs_together).run(words_out=2 * words, jitter=jitter)
    assert output == 2 * list(range(words))


def test_a_full_sink_holds_back_the_whole_broadcast():
    with pytest.raises(DeadlockError, match=r"tile \(0,1\) S2MM 1, BD 24 waits for lock 2"):
        broadcast(64, outputs_together=False).run(words_out=128)


@jitters
def test_a_join_waits_for_both_of_its_parts(jitter):
    binary = Binary()
    for part, source in enumerate((READ, READ_1)):
        binary.route(source, into_l2(part))
        binary.lock(2 * part, 1)
        binary.ring(into_l2(part), 24 * part, l2_bd(4 * part, 4, 2 * part, 2 * part + 1))
        binary.send(32, source, number=part, at=32 * part)
    binary.route(out_of_l2(0), WRITE)
    binary.ring(out_of_l2(0), 1, l2_bd(0, 4, 1, 0), l2_bd(4, 4, 3, 2))
    binary.receive(64)
    binary.wait(WRITE)
    expected = np.arange(64).reshape(2, 8, 4).swapaxes(0, 1)
    assert binary.run(jitter=jitter) == expected.ravel().tolist()


def test_a_lock_counts_the_pieces_of_a_buffer():
    binary = Binary()
    binary.route(READ, into_l2(0))
    binary.route(out_of_l2(0), WRITE)
    binary.lock(0, 2)
    binary.ring(into_l2(0), 0, l2_bd(4, 4, 0, 1), l2_bd(0, 4, 0, 1))
    binary.ring(out_of_l2(0), 2, l2_bd(0, 8, 1, 0, count=2))
    binary.send(16)
    assert received(binary, 16) == np.arange(16).reshape(2, 2, 4)[:, ::-1].ravel().tolist()


def test_time_is_repeatable_needs_no_data_and_follows_the_jitter():
    binary = through_l2()
    binary.run()
    latency = binary.launch.latency_us
    assert binary.machine().time([256, 256]).latency_us == latency
    assert binary.machine(jitter=1).time([256, 256]).latency_us > latency
