"""A core that runs its code inside the event loop.

The interpreter runs ahead of the engine's time until it needs something that it may not have yet:
a lock, or room or data in a FIFO. What it did on the way becomes *actions*, which the engine then
plays in time. The FIFOs of stream ports and cascades are guarded by locks of the engine's own, so
that waits, deadlocks and the safety proofs treat them like any buffer.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from npubench.npu.channels import Direction
from npubench.npu.core import CASCADE, CASCADE_OFFSET
from npubench.npu.device import FIRST_CORE_ROW, RESOURCES, WORD, Kind, Tile
from npubench.npu.switch import core_port
from npubench.simulator.engine.state import (
    FIRST_FIFO_LOCK,
    L1_BANKS,
    LOCK_MAX,
    MAX_ACTIONS,
    NONE,
    PORT_WORDS,
    PORTS_START,
    channel_of,
    core_index,
    lock_id,
    lock_of,
    memory_start,
    port_locks,
    port_start,
)
from npubench.simulator.errors import SimulationError
from npubench.simulator.load.programs import OWN_MEMORY, KernelTimer, fault_of
from npubench.simulator.load.register_file import RegisterFile
from npubench.simulator.load.routes import has_tile
from npubench.simulator.processor.core import Core, CoreFault, Event
from npubench.simulator.processor.core import Kind as EventKind
from npubench.simulator.processor.program import Program

RUNAWAY_BUNDLES = 1 << 27  # with no lock, stream or cascade: twice a tile of software floats
# A core that uses no lock may be polling its memory, so for a while it keeps step with the rest.
_SLICE_BUNDLES = 1 << 13
_POLLING_BUNDLES = 1 << 20
# After a release it does so closely at first, which shows if it still uses the buffer.
_FIRST_SLICE_BUNDLES = 64

CASCADE_DEPTH = 4  # transfers between two cores
CASCADE_FREE, CASCADE_FULL = FIRST_FIFO_LOCK + 4, FIRST_FIFO_LOCK + 5  # locks of the sending tile

_NEIGHBOURS = ((0, -1), (-1, 0), (0, 1), (0, 0))  # south, west, north and itself


class Action(NamedTuple):
    """As the engine's record."""

    work_ns: float = 0
    conflicts: float = 0
    lock: int = NONE
    acquires: bool = False
    value: int = 0


class _Step(NamedTuple):
    action: Action
    may_run_on: bool  # before the engine has played the action


class RunningCore:
    def __init__(
        self,
        tile: Tile,
        program: Program,
        loaded: RegisterFile,
        state: Any,
        bundle_ns: float,
        cascades: Mapping[Tile, deque[bytes]],
    ):
        self.tile = tile
        self._timer: KernelTimer | None = None
        _prepare_tile(tile, state)
        self.has_ended = self.is_parked = False
        self.acquired: set[int] = set()
        self.released: set[int] = set()
        self._loaded, self._state, self._bundle_ns = loaded, state, bundle_ns
        self._cascades, self._lock_values = cascades, state["locks"]["value"]
        self._reach = [self._neighbour(*offset) for offset in _NEIGHBOURS]
        windows = tuple(NONE if each is None else memory_start(each) for each in self._reach)
        place = loaded.device.absolute(tile)
        self._core = Core(program, state["memory"], state["written"], windows, place)
        self._core.guard_stack(self._buffer_addresses())
        self._bank_rates = state["cores"]["bank_rates"][core_index(tile)]
        self._bundles = self._stalls = 0  # as of the last action
        self._promised: Counter[int] = Counter()  # units of locks that unplayed actions will take
        self._port_words: dict[Direction, int] = defaultdict(int)
        self._steps = self._run()

    @property
    def pc(self) -> int:
        return self._core.previous_pc

    def time_kernel(self) -> KernelTimer:
        self._timer = self._timer or KernelTimer()
        return self._timer

    def may_release(self, lock: int) -> bool:
        """Whether it shares a FIFO with the lock's tile, is that tile, or has used its locks."""
        owner, number = lock_of(lock)
        if number == CASCADE_FREE:
            return self._cascade_sender() == owner
        used = (lock_of(each)[0] for each in self.acquired | self.released)
        return owner == self.tile or (number < FIRST_FIFO_LOCK and owner in used)

    def advance(self) -> list[Action]:
        """The next actions, once the engine has played all before them. None puts it to sleep."""
        self._promised.clear()
        self.is_parked = False
        core, actions = self._core, []
        bundles, accesses = core.bundles, core.bank_accesses[-L1_BANKS:].copy()
        try:
            for action, may_run_on in self._steps:
                actions.append(action)
                if not may_run_on or len(actions) == MAX_ACTIONS:
                    break
        except CoreFault as fault:
            raise fault_of(self.tile, fault) from None
        if ran := core.bundles - bundles:
            self._bank_rates[:] = (core.bank_accesses[-L1_BANKS:] - accesses) / ran
        self.is_parked &= len(actions) == 1  # its locks are played before it sleeps
        return [] if self.is_parked else actions

    def _run(self) -> Iterator[_Step]:
        core, last_contact, budget = self._core, 0, _SLICE_BUNDLES
        while not self.has_ended:
            event = core.run(budget)
            if self._timer:
                self._timer.observe(core, event)
            if event.kind == EventKind.BUDGET and budget < _SLICE_BUNDLES:
                budget *= 2
                yield _Step(self._after_work(), may_run_on=False)
            elif event.kind == EventKind.BUDGET:
                yield from self._work_alone(core.bundles - last_contact)
            elif event.kind not in (EventKind.CALL, EventKind.RETURN):
                last_contact = core.bundles
                budget = _FIRST_SLICE_BUNDLES if event.kind == EventKind.RELEASE else _SLICE_BUNDLES
                yield from self._serve(event)

    def _work_alone(self, bundles: int) -> Iterator[_Step]:
        if bundles > RUNAWAY_BUNDLES:
            raise self._error(
                f"has run away: it has used no lock or stream for {RUNAWAY_BUNDLES:,} cycles"
            )
        self.is_parked = self._state["ended_at"] >= 0  # until the next launch
        if self.is_parked or bundles < _POLLING_BUNDLES:
            yield _Step(self._after_work(), may_run_on=False)

    def _serve(self, event: Event) -> Iterator[_Step]:
        match event.kind:
            case EventKind.ACQUIRE:
                self.acquired.add(lock := self._lock(event))
                yield _Step(self._after_work(lock, True, event.value), may_run_on=False)
            case EventKind.RELEASE:
                self.released.add(lock := self._lock(event))
                yield self._give(lock, event.value)
            case EventKind.GET_STREAM:
                yield from self._get_stream()
            case EventKind.PUT_STREAM:
                yield from self._put_stream(event.value, ends_packet=event.target)
            case EventKind.GET_CASCADE:
                if (sender := self._cascade_sender()) is None:
                    raise self._error("reads its cascade, to which no core is connected")
                yield self._take(lock_id(sender, CASCADE_FULL))
                self._core.give(self._cascades[sender].popleft())
                yield self._give(lock_id(sender, CASCADE_FREE))
            case EventKind.PUT_CASCADE:
                yield self._take(lock_id(self.tile, CASCADE_FREE))
                self._cascades[self.tile].append(bytes(event.data))
                yield self._give(lock_id(self.tile, CASCADE_FULL))
            case EventKind.DONE:
                self.has_ended = True
                yield _Step(self._after_work(), may_run_on=False)

    def _get_stream(self) -> Iterator[_Step]:
        word, free, full = self._port(Direction.S2MM)
        yield self._take(full)
        ends_packet = bool(self._state["ends_packet"][word - PORTS_START])
        self._core.give(self._state["memory"][word : word + 1].tobytes(), last=ends_packet)
        yield self._give(free)

    def _put_stream(self, value: int, ends_packet: int) -> Iterator[_Step]:
        word, free, full = self._port(Direction.MM2S)
        yield self._take(free)
        self._state["memory"][word] = value
        self._state["ends_packet"][word - PORTS_START] = ends_packet
        yield self._give(full)

    def _port(self, direction: Direction) -> tuple[int, int, int]:
        """The next word of the port's FIFO, and the FIFO's locks."""
        channel = core_port(self.tile, direction)
        word = port_start(channel) + self._port_words[direction] % PORT_WORDS
        self._port_words[direction] += 1
        return word, *port_locks(channel)

    def _take(self, lock: int) -> _Step:
        """Only this core takes from its FIFOs, so what is there now will still be there."""
        self._promised[lock] += 1
        is_there = self._lock_values[lock] >= self._promised[lock]
        return _Step(self._after_work(lock, True, -1), may_run_on=is_there)

    def _give(self, lock: int, value: int = 1) -> _Step:
        return _Step(self._after_work(lock, False, value), may_run_on=True)

    def _after_work(self, lock: int = NONE, acquires: bool = False, value: int = 0) -> Action:
        bundles, stalls = self._core.bundles - self._bundles, self._core.stalls - self._stalls
        self._bundles, self._stalls = self._bundles + bundles, self._stalls + stalls
        return Action(bundles * self._bundle_ns, stalls, lock, acquires, value)

    def _lock(self, event: Event) -> int:
        window, number = divmod(event.target, RESOURCES[Kind.CORE].locks)
        owner = self._reach[window] if 0 <= window < len(self._reach) else None
        if owner is None:
            raise self._error(f"uses lock id {event.target}, which belongs to no core in its reach")
        if abs(event.value) > LOCK_MAX:
            raise self._error(f"gives a lock the value {event.value}, and the limit is {LOCK_MAX}")
        return lock_id(owner, number)

    def _cascade_sender(self) -> Tile | None:
        from_west = self._cascade_setting(self.tile)["from_west"]
        sender = self._neighbour(-1, 0) if from_west else self._neighbour(0, 1)
        return sender if sender and self._cascade_setting(sender)["to_east"] == from_west else None

    def _cascade_setting(self, tile: Tile) -> dict[str, int]:
        return CASCADE.decode(self._loaded.registers.get(tile.address(CASCADE_OFFSET), 0))

    def _neighbour(self, columns: int, rows: int) -> Tile | None:
        tile = Tile(self.tile.col + columns, self.tile.row + rows)
        return tile if has_tile(self._loaded.device, tile) and tile.row >= FIRST_CORE_ROW else None

    def _buffer_addresses(self) -> Iterator[int]:
        """As the core sees them."""
        return (
            OWN_MEMORY + (row.address - memory_start(self.tile)) * WORD
            for row in self._loaded.configuration.descriptor_rows
            if channel_of(row.channel).tile == self.tile and row.address < PORTS_START
            if row.length
        )

    def _error(self, clause: str) -> SimulationError:
        return SimulationError(f"{self.tile}: at {self.pc:#06x}, the core {clause}")


def _prepare_tile(tile: Tile, state: Any) -> None:
    """Empties the core's FIFOs. Its memory counts as written, since it may fill half a buffer."""
    state["cores"]["runs_code"][core_index(tile)] = 1
    values = state["locks"]["value"]
    values[lock_id(tile, CASCADE_FREE)] = CASCADE_DEPTH
    for direction in Direction:
        free, _ = port_locks(core_port(tile, direction))
        values[free] = PORT_WORDS
    start = memory_start(tile)
    state["written"][start : start + RESOURCES[Kind.CORE].memory_bytes // WORD] = 1
