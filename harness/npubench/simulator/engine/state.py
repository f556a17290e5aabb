"""The records on which the engine works.

Channels, cores and the control code are *agents*. Each carries a *clock*: how many tasks of each
shim input channel must have finished for it to be where it is, however fast anything ran. Clocks
travel with data, locks and tokens, so the control code knows just what its waits have proven.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npubench.npu.channels import QUEUE_DEPTH, Channel, Direction
from npubench.npu.device import (
    CORE_ROWS,
    DEVICES,
    FIRST_CORE_ROW,
    L1_BANK_BYTES,
    L1_BYTES,
    L2_BYTES,
    RESOURCES,
    ROWS,
    WORD,
    Kind,
    Tile,
)
from npubench.npu.locks import VALUE
from npubench.npu.parameters import MAX_DEPTH
from npubench.npu.switch import PACKET_IDS, SLOT

# The records have room for the largest array. `load` holds a design to its own device.
COLUMNS = max(device.columns for device in DEVICES.values())
CHANNELS_EACH_WAY = RESOURCES[Kind.MEM].channels
CHANNELS_PER_TILE = 2 * CHANNELS_EACH_WAY
LOCKS_PER_TILE = RESOURCES[Kind.MEM].locks
CHANNELS_PER_PORT = RESOURCES[Kind.SHIM].channels  # a shim has a port to read and one to write
SHIM_INPUTS = COLUMNS * CHANNELS_PER_PORT

FIRST_CORE = COLUMNS * ROWS * CHANNELS_PER_TILE  # agents below this are channels
CONTROL = FIRST_CORE + COLUMNS * CORE_ROWS
AGENTS = CONTROL + 1
NONE = -1

LOCK_MAX = VALUE.maximum
MAX_TASKS = QUEUE_DEPTH + 1  # one running, and the rest waiting
MAX_TOKENS = 64  # unclaimed on one channel
MAX_SINKS = COLUMNS * sum(RESOURCES[Tile(0, row).kind].channels + 1 for row in range(ROWS))
MAX_FLOWS = 2 * SHIM_INPUTS
TOKEN_QUEUES = MAX_FLOWS + COLUMNS * CHANNELS_PER_TILE  # the shims', and as many as L2 could need
MAX_ROUTES = 1024  # of packets
ARBITERS_PER_TILE = SLOT["arbiter"].maximum + 1
PORT_WORDS = 8  # in the FIFO of a core's own end of a stream
CHUNK_WORDS = 2048  # a stream moves this many at a time, which stays in the host's cache
L1_START = COLUMNS * L2_BYTES // WORD  # on-chip memory is one array: every L2, then every L1
PORTS_START = L1_START + COLUMNS * CORE_ROWS * L1_BYTES // WORD  # and then the ports' FIFOs
MEMORY_WORDS = PORTS_START + COLUMNS * CORE_ROWS * len(Direction) * PORT_WORDS
OUTPUT = 2  # a core's operands are two inputs and this
L1_BANKS = L1_BYTES // L1_BANK_BYTES
MAX_ACTIONS = 64  # that a core's program hands over at once
FIRST_FIFO_LOCK = RESOURCES[Kind.CORE].locks  # from here, a core tile's locks stand for its FIFOs


def channel_id(channel: Channel) -> int:
    (col, row), direction, number = channel
    return (col * ROWS + row) * CHANNELS_PER_TILE + direction * CHANNELS_EACH_WAY + number


def channel_of(agent: int) -> Channel:
    tile, index = divmod(int(agent), CHANNELS_PER_TILE)
    direction, number = divmod(index, CHANNELS_EACH_WAY)
    return Channel(Tile(*divmod(tile, ROWS)), Direction(direction), number)


def core_index(tile: Tile) -> int:
    return tile.col * CORE_ROWS + tile.row - FIRST_CORE_ROW


def core_tile(agent: int) -> Tile:
    col, row = divmod(int(agent) - FIRST_CORE, CORE_ROWS)
    return Tile(col, FIRST_CORE_ROW + row)


def lock_id(tile: Tile, lock: int) -> int:
    return (tile.col * ROWS + tile.row) * LOCKS_PER_TILE + lock


def lock_of(index: int) -> tuple[Tile, int]:
    tile, lock = divmod(int(index), LOCKS_PER_TILE)
    return Tile(*divmod(tile, ROWS)), lock


def memory_start(tile: Tile) -> int:
    if tile.kind is Kind.MEM:
        return tile.col * L2_BYTES // WORD
    return L1_START + core_index(tile) * L1_BYTES // WORD


def port_start(port: Channel) -> int:
    return PORTS_START + (core_index(port.tile) * len(Direction) + port.direction) * PORT_WORDS


def port_locks(port: Channel) -> tuple[int, int]:
    """Those that count the free and the full words of a port's FIFO."""
    free = lock_id(port.tile, FIRST_FIFO_LOCK + 2 * port.direction)
    return free, free + 1


class Phase(IntEnum):
    IDLE = 0
    LOCKING = 1  # waits for a lock
    READY = 2  # a channel that waits for the rest of its circuit
    EMPTY = 3  # a channel in a BD of length 0
    STARTING = 4  # the source of a circuit whose DRAM access is about to begin
    BUSY = 5


class Step(IntEnum):
    """What the control code does, and the meaning of a step's `target` and `value`."""

    PUSH = 0  # channel, first descriptor
    WAIT = 1  # channel
    REWRITE = 2  # channel, how many of its tasks must be proven finished
    SET_LOCK = 3  # lock, value
    STORE = 4  # word of on-chip memory, value; `runs` has the bits that it keeps
    END = 5


class Stop(IntEnum):
    """Why the engine returned. `culprit` and `evidence` say more."""

    RUNNING = 0
    QUIET = 1  # nothing is left to happen
    CORE = 2  # a core has gathered operands to be multiplied, or needs its program run further
    TIMELINE_FULL = 3
    QUEUE_FULL = 4
    BD_IN_USE = 5
    LOCK_OUT_OF_RANGE = 6  # evidence: the lock
    UNWRITTEN = 7  # evidence: the word
    TOKENS_PILE_UP = 8
    SPINNING = 9
    OVERWORKED = 10
    NO_ROUTE = 11  # evidence: the packet's id
    HEADER_UNKNOWN = 12  # evidence: whether the BD pads


def _record(*fields: tuple[Any, ...]) -> np.dtype[np.void]:
    """As `np.record`, its fields are attributes in plain Python too, as they are under numba."""
    return np.dtype((np.record, np.dtype(list(fields), align=True)))


def _ints(names: str) -> list[tuple[str, type]]:
    return [(name, np.int64) for name in names.split()]


def _floats(names: str) -> list[tuple[str, type]]:
    return [(name, np.float64) for name in names.split()]


_CLOCK = _record(("finished", np.int32, (SHIM_INPUTS,)))

# One BD of one task. Addresses are in words, into host or on-chip memory. Times are in ns.
DESCRIPTOR = _record(
    *_ints("channel bd in_host address length wrap0 wrap1 wrap2 step0 step1 step2 step3"),
    *_ints("iteration_step iteration_wrap iteration following"),
    *_ints("acquire acquire_value release release_value"),
    *_ints("run pitch"),  # contiguous words, and the distance from one run to the next
    *_ints("padded before0 before1 before2 span0 span1 span2"),  # a span is a wrap with padding
    *_ints("header ends_packet pad_value"),  # a header of NONE is not sent
    *_ints("tracked"),  # a whole execution has checked, or marked, its words as written
    *_floats("setup_ns word_ns"),
    *_floats("port_ns dram_ns page_ns"),  # what a word takes of each resource that is shared
)
STEP = _record(*_ints("kind target value runs token operation"), *_floats("delay_ns"))
SPAN = _record(*_ints("agent descriptor words"), *_floats("start end"))

_TASK = _record(*_ints("first runs token"))
_CHANNEL = _record(
    *_ints("phase descriptor address moved runs_left pushed finished proven"),
    *_ints("source sink_count segment"),  # its circuit; the words now on their way
    *_ints("shim_input shim_slot"),  # its place in a clock, and among the shims' channels
    *_ints("token_queue port"),
    *_ints("header_due"),  # its BD has yet to add a header
    *_ints("is_switched is_merge"),  # a source of packets; a sink of several sources
    *_ints("route is_open at_header"),  # of its packet: waiting for arbiters, or holding them
    *_floats("ready_at started_at duration due task_ns"),
    *_floats("port_load read_load write_load page_load"),  # of a flow; see `dram`
    *_floats("port_total stretch"),
    ("tasks", _TASK, (MAX_TASKS,)),
    ("sinks", np.int32, (MAX_SINKS,)),
    ("routes", np.int32, (PACKET_IDS,)),
)
_ROUTE = _record(
    *_ints("sink_count keepers"),  # so many of the first sinks get the header
    ("sinks", np.int32, (MAX_SINKS,)),
    ("arbiters", np.int64, (COLUMNS,)),  # a bit each
)
_TOKENS = _record(
    *_ints("issued claimed"),
    ("proves", np.int64, (MAX_TOKENS,)),
    ("clocks", _CLOCK, (MAX_TOKENS,)),
)
_LOCK = _record(*_ints("value limit taken waiter"), ("clocks", _CLOCK, (LOCK_MAX + 1,)))
_OPERAND = _record(
    *_ints("acquire release words depth turn log checked"), ("addresses", np.int64, (MAX_DEPTH,))
)
# A core works for some time, and then acquires or releases a lock, unless that is NONE.
_ACTION = _record(*_floats("work_ns conflicts"), *_ints("lock acquires value"))
_CORE = _record(
    *_ints("phase runs_code stall_cycles"),
    *_floats("stall_ns started_at due waiting_since"),
    *_floats("lock_wait_ns stream_wait_ns bank_wait_ns"),  # in this launch
    ("bank_rates", np.float64, (L1_BANKS,)),  # accesses a cycle, counted from its code
    # A core that runs its code:
    *_ints("next_action action_count"),
    ("actions", _ACTION, (MAX_ACTIONS,)),
    # A core that follows a behaviour:
    *_ints("held trip trips outputs logged batch"),  # held: operands whose lock it has
    *_ints("trip_work output_work"),
    *_floats("trip_ns output_ns trip_conflicts access_rate"),
    ("operands", _OPERAND, (OUTPUT + 1,)),
)
_AGENT = _record(*_ints("lock next_waiter"), *_floats("busy_ns"), ("clock", _CLOCK))
_EVENT = _record(*_floats("time"), *_ints("serial agent"))
_DRAM = _record(
    *_floats("progress updated_at slowdown next_end duplex busy_ns"),
    *_ints("count next_flow"),
    ("flows", np.int64, (MAX_FLOWS,)),
)
STATE = _record(
    *_ints("stop culprit evidence moves_data serial event_count step step_paid control_waits"),
    *_ints("span_count idle_work work_left random"),
    *_floats("now ended_at paying_since cycle_ns jitter bank_conflicts"),
    ("dram", _DRAM),
    ("events", _EVENT, (AGENTS,)),
    ("agents", _AGENT, (AGENTS,)),
    ("channels", _CHANNEL, (FIRST_CORE,)),
    ("cores", _CORE, (COLUMNS * CORE_ROWS,)),
    *_ints("waiting_count proven_by_order"),
    ("waiting", np.int32, (FIRST_CORE,)),  # the sources whose packets wait for arbiters
    ("held_arbiters", np.int64, (COLUMNS,)),
    ("routes", _ROUTE, (MAX_ROUTES,)),
    ("merged", _CLOCK),  # all that has passed a merge
    ("ends_packet", np.uint8, (MEMORY_WORDS - PORTS_START,)),  # for each word of a port
    ("tokens", _TOKENS, (TOKEN_QUEUES,)),
    ("locks", _LOCK, (COLUMNS * ROWS * LOCKS_PER_TILE,)),
    ("chunk", np.uint32, (CHUNK_WORDS,)),
    ("memory", np.uint32, (MEMORY_WORDS,)),
    ("written", np.uint8, (MEMORY_WORDS,)),
)


class Work(NamedTuple):
    """The arrays of one launch, whose sizes vary."""

    steps: NDArray[np.void]
    descriptors: NDArray[np.void]
    host: NDArray[np.uint32]  # every kernel argument, one after another
    log: NDArray[np.uint32]  # operands that the cores have taken, awaiting arithmetic
    timeline: NDArray[np.void]  # empty, unless one is wanted
