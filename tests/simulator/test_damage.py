"""One wrong field in a compiled binary must not pass as a good result."""

from contextlib import suppress
from dataclasses import replace

import pytest

from npubench.npu import txn
from npubench.npu.channels import Direction
from npubench.simulator.errors import DeadlockError, SimulationError
from tests.simulator.damage import CORE, MATMUL, MEM, SHIM, Opened, positions


def waits(binary, direction):
    return [
        index
        for index, operation in enumerate(binary.control)
        if isinstance(operation, txn.Wait) and operation.channel.direction is direction
    ]


@pytest.mark.parametrize("fold_waits", [False, True])
def test_opening_and_closing_a_binary_does_no_damage(fold_waits):
    assert Opened(fold_waits=fold_waits).mismatches() == []


def test_a_stride_in_a_shim_bd():
    binary = Opened()
    binary.change_bd(binary.control, SHIM, lambda bd: {"d1_step": bd.d1_step - 1})
    assert len(binary.mismatches()) == 2


def test_a_stride_in_a_memory_tile_bd():
    """The swap still fills the buffer, so only the numbers can tell."""
    binary = Opened()
    binary.change_bd(
        binary.static,
        MEM,
        lambda bd: {"d1_step": bd.d0_wrap, "d2_step": bd.d0_wrap * bd.d1_wrap},
    )
    assert len(binary.mismatches()) == 2


@pytest.mark.parametrize("tile", [MEM, CORE], ids=["memory tile", "core"])
def test_any_count_of_free_buffers_that_starts_too_high(tile):
    locks = positions(Opened().static, tile, "LOCK")[::2]
    assert len(locks) >= 3
    for index in locks:
        binary = Opened()
        binary.static[index] = binary.static[index]._replace(value=3)
        with pytest.raises(SimulationError, match="starts at 3 and guards 2 buffers"):
            binary.mismatches()


def test_a_count_of_full_buffers_that_starts_too_high():
    binary = Opened()
    index = positions(binary.static, CORE, "LOCK")[-1]  # of C
    binary.static[index] = binary.static[index]._replace(value=1)
    with pytest.raises(SimulationError, match=r"tile \(1,3\).*(never written|lock 5)"):
        binary.mismatches()


@pytest.mark.parametrize("tile", [MEM, CORE], ids=["memory tile", "core"])
def test_a_lock_that_starts_too_low(tile):
    binary = Opened(depth_ab=1)
    index = positions(binary.static, tile, "LOCK")[0]
    assert binary.static[index].value == 1
    binary.static[index] = binary.static[index]._replace(value=0)
    with pytest.raises(DeadlockError, match=rf"lock 0 of tile \({tile.col},{tile.row}\) \(now 0\)"):
        binary.mismatches()


def test_a_bd_that_releases_too_much():
    binary = Opened()
    binary.change_bd(binary.static, MEM, lambda _: {"release_value": 2})
    with suppress(SimulationError):  # which of the two notices first depends on the timing
        assert binary.mismatches()


def test_a_bd_that_releases_too_little():
    binary = Opened()
    binary.change_bd(binary.static, MEM, lambda _: {"release_value": 0})
    with pytest.raises(DeadlockError, match=r"lock \d of tile \(0,1\)"):
        binary.mismatches()


@pytest.mark.parametrize("tile", [SHIM, MEM, CORE], ids=["shim", "memory tile", "core"])
def test_any_route_that_is_missing(tile):
    masters = positions(Opened().static, tile, "MASTER")
    assert len(masters) >= 3
    for index in masters:
        binary = Opened()
        del binary.static[index]
        with pytest.raises(SimulationError, match="route"):
            binary.mismatches()


def test_routes_that_exchange_a_and_b():
    binary = Opened()
    a, b = (
        index
        for index in positions(binary.static, CORE, "MASTER")
        if binary.static[index].address & 0xFF in (4, 8)  # the ports of S2MM 0 and 1
    )
    first, second = binary.static[a], binary.static[b]
    binary.static[a], binary.static[b] = (
        first._replace(value=second.value),
        second._replace(value=first.value),
    )
    assert len(binary.mismatches()) == 2


@pytest.mark.parametrize(("last", "state"), [(-2, "left in reset"), (-1, "never enabled")])
def test_a_core_that_does_not_start(last, state):
    binary = Opened()
    del binary.static[positions(binary.static, CORE, "CORE_CONTROL")[last]]
    with pytest.raises(SimulationError, match=rf"tile \(1,3\): the core is {state}"):
        binary.mismatches()


@pytest.mark.parametrize("fold_waits", [False, True])
def test_any_dropped_wait_for_an_output(fold_waits):
    indices = waits(Opened(fold_waits=fold_waits), Direction.S2MM)
    assert indices
    for index in indices:
        binary = Opened(fold_waits=fold_waits)
        del binary.control[index]
        with pytest.raises(SimulationError, match=r"S2MM 0, BD \d+: .*no wait proves"):
            binary.mismatches()


@pytest.mark.parametrize("delayed", [False, True], ids=["dropped", "delayed"])
def test_a_wait_for_an_input_that_is_dropped_or_delayed(delayed):
    """With chains, every BD of the queue is in use when the wait comes."""
    binary = Opened(l2_k=32, chain_bds=True)
    wait = binary.control.pop(waits(binary, Direction.MM2S)[0])
    binary.control += [wait] * delayed
    with pytest.raises(SimulationError, match=r"MM2S \d, BD \d+: .*rewrites the BD"):
        binary.mismatches()


def test_a_dropped_k_tile():
    one_tile_a_core = replace(MATMUL, m=64, n=64)
    binary = Opened(one_tile_a_core)
    binary.change_parameters(lambda core: replace(core, trips=core.trips - 1))
    first, *_ = binary.mismatches()
    assert 0.5 * 32 * 32 < first.wrong <= 32 * 32


def test_two_swapped_output_tiles():
    binary = Opened(grid=(1, 1))
    a, b, *_ = (
        index
        for index, operation in enumerate(binary.control)
        if isinstance(operation, txn.Patch) and operation.argument == 2
    )
    first, second = binary.control[a], binary.control[b]
    binary.control[a] = first._replace(offset=second.offset)
    binary.control[b] = second._replace(offset=first.offset)
    verdicts = binary.mismatches()
    assert len(verdicts) == 2
    assert all(32 * 32 < verdict.wrong <= 2 * 32 * 32 for verdict in verdicts)
