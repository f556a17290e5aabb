"""Runs one core alone, in the place of its DMA, and reports each output tile that it gives.

All of the code outside the kernel runs, for every trip. A call of the kernel runs only the first
time that it is made in its way: from that place, on those buffers, and with the same values in the
registers and the other memory that it reads. So a tile holds the products of the trips that ran,
and nothing of the others. A loop that makes one call many times over ends after its second.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npubench.npu.device import L1_BYTES, WORD, Tile
from npubench.npu.parameters import CoreOperand
from npubench.simulator.engine.state import L1_BANKS, NONE, OUTPUT
from npubench.simulator.errors import NotSampledError
from npubench.simulator.load.programs import OWN_LOCKS, OWN_MEMORY
from npubench.simulator.processor.core import Core, Event, Kind
from npubench.simulator.processor.program import Program
from npubench.simulator.processor.state import READ
from npubench.simulator.sampling.settings import CoreSettings

_LONGEST_WORK = 1 << 27  # bundles between two events, and in a trip
_MOST_TRIPS = 1 << 20
_SPARE_TRIPS = 4096  # a damaged count would take minutes to reach the most
_MOST_GATES = 16  # between two tiles
_MOST_KERNEL_CALLS = 1 << 16  # in a trip
_MOST_OTHER_CALLS = 64  # in a trip; software floats make a call for every number
_SCALARS = tuple(f"r{number}" for number in range(32))
_SNAPSHOTS = 64  # of the first tiles; code that counts its tiles never repeats a state
_NAMES = "ABC"
_POISON = b"\xff"  # a NaN or -1, in every buffer that the core does not hold


class Stage(NamedTuple):
    """All that decides what a core does. Cores that agree in it need one rehearsal."""

    program: Program
    place: Tile | None  # if the program asks for it
    settings: CoreSettings
    operands: tuple[CoreOperand, CoreOperand, CoreOperand]
    sizes: tuple[int, int, int]  # of a buffer of each, in bytes


@dataclass
class Product:
    """One output tile. Its cycles include those of the calls that were passed over."""

    a: list[bytes] = field(default_factory=list)  # of the trips that ran
    b: list[bytes] = field(default_factory=list)
    c: bytes = b""
    trips: int = 0
    bundles: int = 0
    trip_bundles: int = 0  # from taking the first inputs to giving back the last
    kernel_bundles: list[int] = field(default_factory=list)  # of each trip that ran
    left_out: int = 0  # repeats of the kernel in each trip


class _Call(NamedTuple):
    way: Hashable
    bundles: int
    stalls: int
    bank_accesses: NDArray[np.int64]
    words_read: NDArray[np.intp]  # outside the buffers, before it wrote them
    values_read: bytes


class _Moment(NamedTuple):
    """The core as it makes a call, with what it has spent so far."""

    way: Hashable
    scalars: tuple[int, ...]
    bundles: int
    stalls: int
    bank_accesses: NDArray[np.int64]


class Rehearsal:
    """The core gets `inputs` in turn. Its first tile runs in full, up to `thorough_bundles`.

    It is said to make `trips` for a tile, and to call its kernel `repeats` times in each.
    """

    def __init__(
        self,
        stage: Stage,
        inputs: Sequence[tuple[bytes, bytes]],
        trips: int,
        repeats: int,
        thorough_bundles: int = 0,
    ):
        self.gated_at: list[int] = []  # how many tiles it had given, each time it awaited a launch
        self.is_repeating = False  # it is as it was after an earlier tile, so nothing new can come
        self._snapshots: set[Hashable] = set()
        self._inputs_of = stage.program.dataflow.inputs
        self._settings, self._outputs, self._is_launched = stage.settings, 0, False
        self._parameters = dict(stage.settings.at_launch)
        self._gates = {OWN_LOCKS + gate.number: gate.when_loaded for gate in stage.settings.gates}
        words = self._words = np.zeros(L1_BYTES // WORD, np.uint32)
        for word, value in stage.settings.when_loaded:
            words[word] = value
        written, windows = np.ones(len(words), np.uint8), (NONE, NONE, NONE, 0)
        self._core = Core(stage.program, words, written, windows, stage.place)
        self._core.guard_stack(
            OWN_MEMORY + a for operand in stage.operands for a in operand.addresses
        )
        memory = words.view(np.uint8).data
        self._buffers = [
            [memory[address : address + size] for address in operand.addresses]
            for operand, size in zip(stage.operands, stage.sizes, strict=True)
        ]
        self._is_buffer = np.zeros(len(words), np.bool_)
        for operand, size in zip(stage.operands, stage.sizes, strict=True):
            for address in operand.addresses:
                self._is_buffer[address // WORD : (address + size) // WORD] = True
        self._poison = [_POISON * size for size in stage.sizes]
        for buffers, poison in zip(self._buffers, self._poison, strict=True):
            for buffer in buffers:
                buffer[:] = poison
        self._takes = {(OWN_LOCKS + o.acquire, -1): i for i, o in enumerate(stage.operands)}
        self._gives = {(OWN_LOCKS + o.release, 1): i for i, o in enumerate(stage.operands)}
        self._inputs, self._thorough_bundles = cycle(inputs), thorough_bundles
        self._turns, self._held = [0, 0, 0], [False, False, False]
        self._kernels: set[int] = set()  # the functions that have changed C during a trip
        self._known: dict[Hashable, list[_Call]] = {}  # trips, by the way of their first call
        self._passed_bundles = self._passed_stalls = 0
        self._passed_accesses = np.zeros(L1_BANKS, np.int64)
        self._repeats, self._left_out = repeats, 0
        self._most_trips = min(2 * trips + _SPARE_TRIPS, _MOST_TRIPS)

    def products(self) -> Iterator[Product]:
        event = self._next_lock()
        while True:
            product, start, first_trip = Product(), self._bundles, None
            while not product.trips or self._held[OUTPUT]:
                a, b = next(self._inputs)
                taken_at = self._take_all(event, (a, b))
                first_trip = taken_at if first_trip is None else first_trip
                event, kernel_bundles = self._trip()
                product.trips += 1
                product.trip_bundles = self._bundles - first_trip
                if kernel_bundles is not None:
                    product.a.append(a)
                    product.b.append(b)
                    product.kernel_bundles.append(kernel_bundles)
                    product.left_out = self._left_out
                event = self._give_back(event, product)
                if product.trips > self._most_trips:
                    raise NotSampledError(f"it keeps C for more than {self._most_trips:,} trips")
            product.bundles = self._bundles - start
            self._thorough_bundles = 0
            if any(self._words[word] != value for word, value in self._parameters.items()):
                raise NotSampledError("it changes what the control code writes to its memory")
            if self._outputs <= _SNAPSHOTS and not self._gates:
                state = self._core.snapshot(), event, *self._turns
                self.is_repeating = state in self._snapshots
                self._snapshots.add(state)
            yield product

    def stalls(self) -> int:
        """So far, as are the accesses."""
        return self._core.stalls + self._passed_stalls

    def bank_accesses(self) -> NDArray[np.int64]:
        return self._core.bank_accesses[-L1_BANKS:] + self._passed_accesses

    @property
    def _bundles(self) -> int:
        return self._core.bundles + self._passed_bundles

    def _buffer(self, operand: int) -> memoryview:
        return self._buffers[operand][self._turns[operand]]

    def _next_event(self) -> Event:
        event = self._core.run(_LONGEST_WORK)
        if event.kind not in (Kind.ACQUIRE, Kind.RELEASE, Kind.CALL, Kind.RETURN):
            raise NotSampledError(_OTHER_EVENTS.get(event.kind, "it uses a stream or a cascade"))
        return event

    def _next_lock(self) -> Event:
        """Calls are not watched here."""
        self._core.watch_calls = False
        for _ in range(_MOST_GATES):
            if (event := self._next_event()).target not in self._gates or any(self._held):
                break
            self._use_gate(event)
        return event

    def _use_gate(self, event: Event) -> None:
        if event.kind == Kind.ACQUIRE and not self._is_open(event):
            if self._outputs in self.gated_at:
                raise _out_of_turn(event)
            self.gated_at.append(self._outputs)
            self._launch()
            if not self._is_open(event):
                raise _out_of_turn(event)
        if event.kind == Kind.RELEASE or event.value < 0:
            self._gates[event.target] += event.value

    def _is_open(self, acquire: Event) -> bool:
        value = self._gates[acquire.target]
        return value == acquire.value if acquire.value >= 0 else value >= -acquire.value

    def _launch(self) -> None:
        """The control code's writes, which come before any input."""
        self._is_launched = True
        self._gates = {OWN_LOCKS + gate.number: gate.at_launch for gate in self._settings.gates}
        for word, value in self._parameters.items():
            self._words[word] = value

    def _take_all(self, event: Event, tiles: tuple[bytes, bytes]) -> int:
        """Grants A, B and perhaps C, in any order. Gives the time of the first input."""
        times = []
        while True:
            operand = self._takes.get((event.target, event.value))
            if event.kind != Kind.ACQUIRE or operand is None or self._held[operand]:
                raise _out_of_turn(event)
            if self._buffer(operand).tobytes() != self._poison[operand]:
                raise NotSampledError(f"it writes a buffer of {_NAMES[operand]} out of turn")
            self._held[operand] = True
            if operand != OUTPUT:
                if not self._is_launched:
                    self._launch()
                self._buffer(operand)[:] = tiles[operand]
                times.append(self._bundles)
            if all(self._held):
                return times[0]
            event = self._next_lock()

    def _give_back(self, event: Event, product: Product) -> Event:
        """Takes back A and B, and perhaps C. Gives the event after that."""
        while event.kind == Kind.RELEASE:
            operand = self._gives.get((event.target, event.value))
            if operand is None or not self._held[operand]:
                raise _out_of_turn(event)
            if operand == OUTPUT:
                product.c = self._buffer(operand).tobytes()
                self._outputs += 1
            self._buffer(operand)[:] = self._poison[operand]
            self._held[operand] = False
            self._turns[operand] = (self._turns[operand] + 1) % len(self._buffers[operand])
            event = self._next_lock()
        if any(self._held[:OUTPUT]):
            raise _out_of_turn(event)
        return event

    def _trip(self) -> tuple[Event, int | None]:
        """Runs up to the next lock. Also gives the kernel's bundles, or None if it did not run."""
        core, start = self._core, self._core.bundles
        core.watch_calls, core.watch_depth = True, core.depth + 1
        ran: list[_Call] = []
        expected: list[_Call] | None = None  # the calls yet to come, if the trip is a known one
        other_calls = self._left_out = 0
        first_calls: list[_Moment] = []
        event = self._next_event()
        while event.kind in (Kind.CALL, Kind.RETURN):
            if len(ran) > _MOST_KERNEL_CALLS or core.bundles - start > _LONGEST_WORK:
                raise NotSampledError(_OTHER_EVENTS[Kind.BUDGET])
            if event.kind == Kind.CALL:
                other_calls += event.target not in self._kernels
                core.watch_calls = other_calls < _MOST_OTHER_CALLS
            if event.kind == Kind.CALL and core.watch_calls:
                arguments = map(core.register, self._inputs_of(event.target))
                way = event.target, event.value, *self._turns, *arguments
                if len(first_calls) < 2 < self._repeats:
                    first_calls.append(self._moment(way))
                    if len(first_calls) == 2:
                        self._end_repeats(*first_calls)
                if expected is None and not ran and self._may_pass_over(way):
                    expected = list(self._known[way])
                if expected is not None and event.target in self._kernels:
                    self._pass_over(way, expected)
                elif (lock := self._run_call(event.target, way, ran)) is not None:
                    event = lock
                    break
            event = self._next_event()
        if expected is not None:
            if expected or ran:
                raise NotSampledError(_UNEVEN)
            return event, None
        if ran and core.watch_calls:
            self._known[ran[0].way] = ran
            return event, sum(call.bundles for call in ran)
        return event, core.bundles - start

    def _may_pass_over(self, way: Hashable) -> bool:
        """A call that finds C as it was handed over must be the one that clears it."""
        return (
            way in self._known
            and self._reads_the_same(self._known[way][0])
            and self._core.bundles >= self._thorough_bundles
            and self._buffer(OUTPUT)[:WORD] != self._poison[OUTPUT][:WORD]
        )

    def _reads_the_same(self, call: _Call) -> bool:
        return not call.values_read or self._words[call.words_read].tobytes() == call.values_read

    def _pass_over(self, way: Hashable, expected: list[_Call]) -> None:
        if not expected or (call := expected.pop(0)).way != way or not self._reads_the_same(call):
            raise NotSampledError(_UNEVEN)
        self._core.skip_call()
        self._charge(call.bundles, call.stalls, call.bank_accesses)

    def _charge(self, bundles: int, stalls: int, bank_accesses: NDArray[np.int64]) -> None:
        self._passed_bundles += bundles
        self._passed_stalls += stalls
        self._passed_accesses += bank_accesses

    def _moment(self, way: Hashable) -> _Moment:
        scalars = tuple(map(self._core.register, _SCALARS))
        return _Moment(way, scalars, self._bundles, self.stalls(), self.bank_accesses())

    def _end_repeats(self, first: _Moment, second: _Moment) -> None:
        """Zeroes the register that counts the remaining repeats, and charges each as the first."""
        rest = self._repeats - 2
        pairs = zip(_SCALARS, first.scalars, second.scalars, strict=True)
        counters = [name for name, *values in pairs if values == [rest + 1, rest]]
        if first.way != second.way or len(counters) != 1:
            return
        self._core.set_register(counters[0], 0)
        self._left_out = rest
        self._charge(
            rest * (second.bundles - first.bundles),
            rest * (second.stalls - first.stalls),
            rest * (second.bank_accesses - first.bank_accesses),
        )

    def _run_call(self, function: int, way: Hashable, ran: list[_Call]) -> Event | None:
        """Adds it to `ran` if it is a kernel. Gives the event of a lock that it uses, if any."""
        core, output = self._core, self._buffer(OUTPUT).tobytes()
        bundles, stalls = core.bundles, core.stalls
        accesses = core.bank_accesses[-L1_BANKS:].copy()
        core.watch_depth = core.depth  # not the calls that it makes
        before, touched = self._words.copy(), core.touched[-len(self._words) :]
        touched[:], core.tracing = 0, True
        event, core.tracing = self._next_event(), False
        if event.kind != Kind.RETURN:
            return event
        if self._buffer(OUTPUT).tobytes() != output:
            self._kernels.add(function)
        if function in self._kernels:
            accesses = core.bank_accesses[-L1_BANKS:] - accesses
            read = np.flatnonzero(((touched & READ) != 0) & ~self._is_buffer)
            cycles = core.bundles - bundles, core.stalls - stalls
            ran.append(_Call(way, *cycles, accesses, read, before[read].tobytes()))
        return None


_UNEVEN = "its trips do not all call the kernel alike"
_OTHER_EVENTS = {Kind.DONE: "its program ends", Kind.BUDGET: "it works too long without a lock"}


def _out_of_turn(event: Event) -> NotSampledError:
    verb = "acquires" if event.kind == Kind.ACQUIRE else "releases"
    return NotSampledError(
        f"it {verb} lock id {event.target} with {event.value}, which is not a plain matmul's "
        f"next step"
    )
