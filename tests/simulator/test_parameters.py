"""Control code that writes to on-chip memory and to locks in the middle of a launch."""

import pytest

from npubench.npu import channels, locks
from npubench.npu.access import BlockWrite, MaskWrite, Write
from npubench.simulator.errors import DeadlockError, UnmodelledError
from tests.simulator.handmade import MEM, WRITE, Binary, l2_bd, out_of_l2


def sends_twice(second_start):
    """L2 sends two words each time that lock 1 is set."""
    binary = Binary()
    binary.route(out_of_l2(0), WRITE)
    binary.ring(out_of_l2(0), 0, l2_bd(0, 2, acquire=1, release=0))
    binary.control += BlockWrite(MEM.address(0), (0x1234, 7)), locks.set_lock(MEM, 1, 1)
    binary.receive(2)
    binary.wait(WRITE)
    binary.control += MaskWrite(MEM.address(0), 0xA0, 0xF0), Write(MEM.address(4), 8), second_start
    binary.receive(2, at=2)
    binary.wait(WRITE)
    return binary


@pytest.mark.parametrize("jitter", [None, 1])
def test_each_store_and_lock_takes_effect_at_its_place_in_the_control_code(jitter):
    start = locks.set_lock(MEM, 1, 1)
    for write in (start, MaskWrite(*start, mask=0x3F)):
        assert sends_twice(write).run(words_out=4, jitter=jitter) == [0x1234, 7, 0x12A4, 8]


def test_a_lock_that_is_not_set_again_is_named():
    with pytest.raises(DeadlockError, match=r"waits for lock 1 of tile \(0,1\)"):
        sends_twice(locks.set_lock(MEM, 2, 1)).run()


def test_resetting_a_running_channel_is_refused_by_name():
    with pytest.raises(UnmodelledError, match="control code that resets it"):
        sends_twice(channels.set_reset(out_of_l2(0), True)).run()
