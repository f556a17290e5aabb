"""What would hang or corrupt an NPU is an error that says where, however fast each part runs."""

from dataclasses import replace

import pytest

from npubench.npu import channels, switch, txn
from npubench.npu.access import Write
from npubench.npu.switch import Port
from npubench.simulator.errors import DeadlockError, SimulationError, UnmodelledError
from tests.simulator.damage import CORE, Opened
from tests.simulator.handmade import (
    MEM,
    OWN_MEMORY,
    READ,
    SHIM,
    WRITE,
    Binary,
    into_l2,
    loopback,
    out_of_l2,
    through_l2,
)

# Far longer than any transfer here takes, so by modelled time all of them have finished.
A_LONG_PAUSE = [txn.Other((txn.Opcode.NOOP,))] * 2000


def assert_refused(binary, *parts, error=SimulationError):
    for jitter in (None, 1):
        with pytest.raises(error) as refusal:
            binary.run(jitter=jitter)
        for part in parts:
            assert part in str(refusal.value)


def copy(binary, length=64, **fields):
    binary.send(length, number=5, **fields)
    binary.receive(length)
    binary.wait(WRITE)
    return binary


def queued(tasks):
    binary = loopback()
    binary.receive(tasks)
    for number in range(tasks):
        binary.send(1, number=number, at=number)
        binary.control += A_LONG_PAUSE
    binary.wait(WRITE)
    return binary


def test_one_task_runs_and_four_wait():
    assert queued(5).run(words_out=5) == [0, 1, 2, 3, 4]
    assert_refused(queued(6), "tile (0,0) MM2S 0, BD 5", "full queue")


def rewriting(proof):
    """Uses BD 3 twice, with a wait for `proof` between."""
    binary = loopback()
    binary.send(2, number=3, token=proof == READ)
    binary.send(2, WRITE, number=14, argument=1, token=proof == WRITE)
    binary.control += [txn.Wait(proof)] if proof else A_LONG_PAUSE
    binary.send(2, number=3, at=10)
    binary.receive(2, at=2)
    binary.wait(WRITE)
    return binary


def test_a_bd_is_not_free_just_because_time_has_passed():
    assert_refused(rewriting(None), "tile (0,0) MM2S 0, BD 3", "rewrites the BD")


@pytest.mark.parametrize("proof", [READ, WRITE], ids=["its own token", "the output's token"])
def test_a_token_frees_a_bd(proof):
    binary = rewriting(proof)
    assert binary.run(words_out=4) == [0, 1, 10, 11]
    assert binary.launch.warnings == ()


def test_an_output_does_not_prove_an_input_that_it_needed_only_part_of():
    binary = through_l2()
    binary.control.clear()
    binary.send(32, number=3)
    binary.receive(16)
    binary.wait(WRITE)
    binary.control += A_LONG_PAUSE
    binary.shim_bd(3, 0, 32)
    assert_refused(binary, "tile (0,0) MM2S 0, BD 3", "rewrites the BD")


def test_the_launch_may_not_end_before_its_output_is_proven():
    binary = copy(loopback())
    binary.control[-1:] = A_LONG_PAUSE
    assert_refused(binary, "tile (0,0) S2MM 0, BD 15", "may end before")


def test_timing_alone_makes_the_same_proofs():
    with pytest.raises(SimulationError, match="full queue"):
        queued(6).machine().time([256, 256])


def test_a_token_that_is_never_claimed_is_a_warning():
    binary = copy(loopback(), token=True)
    assert binary.run() == list(range(64))
    assert binary.launch.warnings == ("a token is never claimed from tile (0,0) MM2S 0",)


def test_a_missing_route():
    binary = through_l2()
    binary.static.remove(switch.connect(MEM, Port("south", 0), Port("dma", 0))[0])
    assert_refused(
        binary,
        "tile (0,1) S2MM 0, BD 2 has no route",
        "the route of tile (0,0) MM2S 0 ends at slave south0 of tile (0,1)",
    )


def test_a_shim_channel_that_is_not_attached():
    binary = Binary()
    binary.static += switch.connect(SHIM, Port("south", 3), Port("south", 2))
    assert_refused(copy(binary), "multiplexer does not attach tile (0,0) MM2S 0")


def test_a_missing_route_for_tokens():
    assert_refused(copy(loopback(tokens=False)), "tile (0,0) S2MM 0, BD 15", "token has no route")


def test_a_lock_beyond_a_channels_reach():
    binary = through_l2(fill={"release_id": 1})  # of the western neighbour, which column 0 lacks
    assert_refused(binary, "tile (0,1) S2MM 0, BD 2", "lock 1 is out of range")


@pytest.mark.parametrize(("value", "reached"), [(63, "to 64"), (-5, "to -4")])
def test_a_lock_value_out_of_range(value, reached):
    binary = through_l2(fill={"release_value": value})
    binary.lock(1, 1)
    binary.static.remove(channels.push(out_of_l2(0), 3))
    assert_refused(binary, "tile (0,1) S2MM 0, BD 2", "lock 1 of tile (0,1)", reached)


def test_a_lock_that_grants_more_buffers_than_there_are():
    assert_refused(through_l2(free=2), "tile (0,1)", "lock 0 starts at 2 and guards 1")


def test_a_lock_that_grants_a_buffer_before_it_is_filled():
    binary = through_l2()
    binary.lock(1, 1)
    binary.control.clear()
    binary.send(16)
    binary.control += A_LONG_PAUSE
    binary.receive(16)
    binary.wait(WRITE)
    assert_refused(binary, "tile (0,1)")


@pytest.mark.parametrize(
    "fields",
    [
        {"at": 1},
        {"length": 33, "d0_step": 2},
        {"length": 3, "d0_wrap": 2, "d0_step": 64},  # the highest word is not the last
        {"length": 8, "runs": 2, "iteration_wrap": 2, "iteration_step": 57},
        {"argument": 2},
    ],
)
def test_a_host_access_out_of_bounds(fields):
    assert_refused(copy(loopback(), **fields), "tile (0,0) MM2S 0, BD 5", "out of bounds")


def test_an_on_chip_access_out_of_bounds():
    binary = through_l2(drain={"address": OWN_MEMORY - 1})
    assert_refused(binary, "tile (0,1) MM2S 0, BD 3", "0x7fffc is out of range")


def test_a_read_of_memory_that_was_never_written():
    binary = through_l2(drain={"address": OWN_MEMORY + 1})
    assert_refused(binary, "tile (0,1) MM2S 0, BD 3", "0x40 that was never written")


def test_a_channel_left_in_reset():
    binary = through_l2()
    binary.static.insert(0, channels.set_reset(into_l2(0), True))
    assert_refused(binary, "tile (0,1) S2MM 0, BD 2", "in reset")


def test_a_bd_outside_its_channels_half():
    assert_refused(through_l2(fill={"next_bd": 24}), "tile (0,1) S2MM 0 cannot run BD 24")


def test_a_bd_that_is_not_valid():
    assert_refused(copy(loopback(), valid=0), "tile (0,0) MM2S 0, BD 5", "not valid")


def test_a_bd_that_was_never_patched():
    binary = copy(loopback())
    del binary.control[1]
    assert_refused(binary, "tile (0,0) MM2S 0, BD 5", "no patch")


def test_a_forbidden_switch_connection():
    binary = through_l2()
    straight_on, _ = switch.connect(MEM, Port("south", 1), Port("north", 1))
    binary.static.append(Write(switch.master_address(MEM, Port("north", 2)), straight_on.value))
    assert_refused(binary, "tile (0,1)", "cannot connect slave south1 to master north2")


def test_a_burst_that_the_device_lacks():
    assert_refused(copy(loopback(), burst=3), "tile (0,0) MM2S 0, BD 5", "no burst longer than 256")


@pytest.mark.parametrize(("address", "what"), [(0, "parameter block"), (512, "stack")])
def test_a_buffer_over_a_cores_own_memory(address, what):
    binary = Opened()
    binary.change_bd(binary.static, CORE, lambda _: {"address": address // 4})
    with pytest.raises(SimulationError, match=rf"tile \(1,3\) S2MM 0, BD 0: .* over the {what}"):
        binary.mismatches()
    binary = Opened()
    binary.change_parameters(lambda core: replace(core, c=core.c._replace(addresses=(address,))))
    with pytest.raises(SimulationError, match=rf"tile \(1,3\), operand C .* over the {what}"):
        binary.mismatches()


def test_a_deadlock_says_who_waits_for_whom():
    assert_refused(
        through_l2(free=0),
        "waits for a token from tile (0,0) S2MM 0; "
        "tile (0,0) S2MM 0, BD 15 waits on its stream for tile (0,1) MM2S 0; "
        "tile (0,1) MM2S 0, BD 3 waits for lock 1 of tile (0,1) (now 0); "
        "tile (0,1) S2MM 0, BD 2 waits for lock 0 of tile (0,1) (now 0)",
        error=DeadlockError,
    )


def test_an_unmodelled_feature_is_refused_by_name():
    binary = through_l2(drain={"compression": 1})
    assert_refused(binary, "tile (0,1) MM2S 0, BD 3", "compression", error=UnmodelledError)
