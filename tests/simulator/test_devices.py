"""A design is held to its device's record, and not to the largest array."""

from dataclasses import replace

import pytest

from npubench.errors import InputError
from npubench.npu.access import Write
from npubench.npu.device import DEVICES, Tile
from npubench.simulator.errors import SimulationError
from npubench.simulator.profile import select_profile
from tests.simulator.handmade import MEM, OWN_MEMORY, through_l2


@pytest.fixture
def register(monkeypatch):
    def run(name, **changes):
        monkeypatch.setitem(DEVICES, name, replace(DEVICES["npu1"], name=name, **changes))

    return run


def test_a_new_device_takes_the_profile_of_one_with_the_same_cores(register):
    register("wide", columns=5)
    register("other", peano_target="aie9")
    assert select_profile("wide", "AMD Ryzen 7 8700G").name == "npu1"
    with pytest.raises(InputError, match="no timing profile is shipped for other"):
        select_profile("other")


@pytest.mark.parametrize(
    ("smaller", "address", "message"),
    [
        ({"core_rows": 2}, Tile(0, 4).address(0), "outside the partition"),
        ({"l1_bytes": 1024}, Tile(0, 2).address(1024), "0x400 is out of range"),
        ({"l2_bytes": 1024}, MEM.address(1024), "0x400 is out of range"),
    ],
)
def test_a_write_to_what_the_device_lacks(register, smaller, address, message):
    binary = through_l2()
    binary.static.append(Write(address, 1))
    assert binary.run() == list(range(64))
    register("npu1", **smaller)
    with pytest.raises(SimulationError, match=message):
        binary.run()


def test_a_bd_may_reach_the_end_of_a_smaller_memory_and_no_further(register):
    register("npu1", l2_bytes=1024)
    at_end, beyond = ({"address": OWN_MEMORY + word} for word in (240, 241))
    assert through_l2(fill=at_end, drain=at_end).run() == list(range(64))
    with pytest.raises(SimulationError, match=r"BD 2: address .* is out of range"):
        through_l2(fill=beyond, drain=beyond).run()
