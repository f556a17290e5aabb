"""No binary can take the simulator outside its arrays, or keep it busy without end."""

from dataclasses import replace

import pytest

from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.compiler.routing import Router
from npubench.npu import bd, cdo, channels, locks, parameters, pdi, txn, xclbin
from npubench.npu.access import BlockWrite
from npubench.npu.bd import Bd
from npubench.npu.channels import Channel, Direction
from npubench.npu.core import set_control
from npubench.npu.device import DEVICES, FIRST_CORE_ROW, ROWS, Tile
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel, block_shape
from npubench.npu.parameters import CoreOperand
from npubench.npu.registers import Role, locate
from npubench.npu.xclbin import Partition
from npubench.simulator import machine
from npubench.simulator.binding import MatmulBinding
from npubench.simulator.errors import DeadlockError, LimitError, SimulationError
from npubench.simulator.load import script
from npubench.simulator.machine import Machine
from npubench.workloads.operations import Matmul
from tests.npu.samples import CORE as CORE_PARAMETERS
from tests.simulator.damage import CORE, Opened
from tests.simulator.handmade import (
    OWN_MEMORY,
    READ,
    WRITE,
    Binary,
    into_l2,
    loopback,
    out_of_l2,
    through_l2,
)

SIZES = 256, 256
STANDING_STILL = {"d0_wrap": 1023, "d1_wrap": 1023}  # 2^32 words then span about 6000


def load(static, control=(), columns=4, device="npu1", binding=None):
    image = pdi.wrap(cdo.encode(static))
    insts = txn.encode(txn.Header.for_device(DEVICES[device]), control)
    return Machine(xclbin.encode(Partition(image, columns, (0,))), insts, binding=binding)


@pytest.mark.parametrize("columns", [0, 5, 65535])
def test_a_partition_that_the_device_cannot_give(columns):
    image = pdi.wrap(cdo.encode([]))
    container = bytearray(xclbin.encode(Partition(image, 1, (0,))))
    section = container.index(xclbin.read_sections(bytes(container))[xclbin.Section.AIE_PARTITION])
    container[section + 0x20 : section + 0x22] = columns.to_bytes(2, "little")
    with pytest.raises(SimulationError, match=f"wants {columns} columns"):
        Machine(bytes(container), txn.encode(txn.Header.for_device(DEVICES["npu1"]), []))


@pytest.mark.parametrize("east", [{"address": 2 * OWN_MEMORY}, {"release_id": 128}])
def test_a_memory_tile_cannot_reach_beyond_its_partition(east):
    binary = through_l2(drain=east)
    with pytest.raises(SimulationError, match=r"MM2S 0, BD 3: .* is out of range"):
        load(binary.static, binary.control, columns=1).time(SIZES)


@pytest.mark.parametrize(
    ("extent", "message"),
    [({"cols": 0}, "covers no tile"), ({"rows": 0}, "covers no tile"), ({"cols": 255}, "exist")],
)
def test_a_wait_over_too_few_or_too_many_tiles(extent, message):
    with pytest.raises(SimulationError, match=message):
        load([], [txn.Wait(WRITE, **extent)]).time(SIZES)


def test_a_broadcast_to_every_channel_of_every_core():
    sinks = [
        Channel(Tile(col, row), Direction.S2MM, number)
        for col in range(8)
        for row in range(FIRST_CORE_ROW, ROWS)
        for number in (0, 1)
    ]
    router, binary = Router(), Binary()
    router.route(READ, sinks)
    binary.static += router.writes()
    for sink in sinks:
        fields = Bd(length=64, address=64 * sink.number, valid=1)
        binary.static.append(bd.write_bd(DEVICES["npu4"], sink.tile, sink.number, fields))
        binary.static.append(channels.push(sink, sink.number))
    binary.send(64, token=True)
    binary.wait(READ)
    launch = load(binary.static, binary.control, 8, "npu4").time(SIZES, timeline=True)
    assert (launch.timeline["words"] == 64).sum() == 1 + len(sinks)


def test_the_longest_transfer_run_many_times():
    binary = loopback()
    binary.send((1 << 32) - 1, runs=256, **STANDING_STILL)
    binary.receive((1 << 32) - 1, runs=256, **STANDING_STILL)
    binary.wait(WRITE)
    with pytest.raises(LimitError, match="limit of work"):
        binary.run(words_in=8192, words_out=8192)


def test_a_ring_without_locks_that_swallows_a_long_transfer_word_by_word():
    binary = Binary()
    binary.route(READ, into_l2(0))
    binary.ring(into_l2(0), 0, {"address": OWN_MEMORY, "length": 1})
    binary.send(1 << 24, token=True, **STANDING_STILL)
    binary.wait(READ)
    with pytest.raises(LimitError, match="limit of work"):
        binary.machine().time([16384])


@pytest.mark.parametrize(("size", "error"), [(256, LimitError), (1 << 30, DeadlockError)])
def test_rings_without_locks_that_feed_each_other(size, error):
    binary = Binary()
    binary.route(out_of_l2(0), into_l2(0))
    for number, channel in enumerate((out_of_l2(0), into_l2(0))):
        binary.ring(channel, number, {"address": OWN_MEMORY, "length": 1000})
    with pytest.raises(error, match="without end"):
        binary.machine().time([size])


@pytest.mark.parametrize("trips", [1, (1 << 32) - 1])
def test_a_core_that_feeds_itself(trips):
    a, b, c = (CoreOperand(lock, lock, (0x400 * (lock + 1),)) for lock in range(3))
    core = replace(CORE_PARAMETERS, tile=(4, 4, 8), trips=trips, a=a, b=b, c=c)
    static = [
        BlockWrite(CORE.address(0), parameters.encode(core) + (0,) * 1024),
        *(locks.set_lock(CORE, lock, 1) for lock in range(3)),
        *(set_control(CORE, *change) for change in (("reset", False), ("enable", True))),
    ]
    with pytest.raises(LimitError, match=r"the core of tile \(1,3\)"):
        load(static).launch([])


def test_a_binding_whose_tile_is_not_whole_blocks():
    binary = Opened()
    static = [c for c in binary.static if locate(c.address).role is not Role.MEMORY]
    binding = MatmulBinding(128, DType.BF16, DType.F32, Kernel.SCALAR, (32, 32, 32), (4, 5, 8))
    with pytest.raises(SimulationError, match="whole blocks"):
        load(static, binary.control, binding=binding).time([1 << 16] * 3)


def test_a_ring_that_the_control_code_starts_can_be_timed_under_a_profile():
    binary = through_l2()
    binary.control[:0], binary.static[-4:] = binary.static[-4:], []
    loaded = binary.machine()
    again = loaded.time_under(loaded.interpret(SIZES), loaded.profile)
    assert again.latency_us == loaded.time(SIZES).latency_us


@pytest.mark.parametrize(
    ("module", "limit", "unit"),
    [
        (script, "MAX_STEPS", "steps"),
        (script, "MAX_DESCRIPTORS", "BDs"),
        (machine, "MAX_SPANS", "spans"),
    ],
)
def test_what_fills_memory_has_a_limit(monkeypatch, module, limit, unit):
    monkeypatch.setattr(module, limit, 3)
    with pytest.raises(LimitError, match=f"limit of 3 {unit}"):
        through_l2().machine().time(SIZES, timeline=True)


@pytest.mark.parametrize("dtype", [DType.I8, DType.I16, DType.BF16])
@pytest.mark.parametrize("shape", [(128, 128, 128), (256, 256, 8)])
def test_the_smallest_tiles_need_no_more_than_the_work_that_grows(monkeypatch, dtype, shape):
    """The allowance that every launch has would hide a shortfall at sizes that are quick to run."""
    monkeypatch.setattr(script, "_WORK_ALWAYS_ALLOWED", 0)
    options = Options(grid=(1, 1), tile=block_shape("npu1", dtype))
    design = compile_design(Matmul(*shape, dtype, dtype), options)
    sizes = [storage.nbytes for storage in design.buffers]
    assert Machine(design.xclbin, design.insts).time(sizes).bytes_written == sizes[-1]
