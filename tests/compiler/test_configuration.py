"""The configuration relies on no register's value after reset, where other compilers set it."""

import pytest

from npubench.npu import bd, parameters
from npubench.npu.device import RESOURCES
from npubench.npu.registers import Role, locate
from tests.simulator.damage import Opened


@pytest.mark.parametrize("keys", [{}, {"device": "npu4", "l2_m": 128, "depth_c": 1}])
def test_every_lock_is_set_before_anything_that_uses_it_is_written_or_started(keys):
    locks, cores, bds = set(), {}, 0
    for command in Opened(**keys).static:
        tile, role, number, _ = locate(command.address)
        if role is Role.LOCK:
            locks.add((tile, number))
        elif role is Role.MEMORY:
            cores[tile] = parameters.decode(command.data)
        elif role is Role.BD:
            fields, bds = bd.decode(tile.kind, command.data), bds + 1
            named = [fields.acquire_id] * fields.acquire_enable
            named += [fields.release_id] * bool(fields.release_value)
            assert {(tile, lock % RESOURCES[tile.kind].locks) for lock in named} <= locks
        elif role is Role.CORE_CONTROL and command.value == 1:
            operands = cores.pop(tile).operands
            assert {(tile, lock) for x in operands for lock in (x.acquire, x.release)} <= locks
    assert bds
    assert not cores
