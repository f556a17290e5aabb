"""Packs operations into bundles, and overlaps the trips of a loop.

Each operation takes the first cycle that its dependences and the free slots and ports allow. A run
ends with the pipeline empty, so whatever follows it needs to know nothing about it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from npubench.compiler.cores.dependences import Choice, Dependences, choices, dependences
from npubench.compiler.cores.operations import Code, Loop, Operation, Run, op, set_to
from npubench.npu.isa import DELAY_SLOTS, InstructionSet

_NO_LOOP = 2**30
_ROUNDS = 4  # of trying one interval, each starting from the times of the one before


class Issue(NamedTuple):
    """`place` rises through the unscheduled program, as if overlapping trips were written out."""

    choice: Choice
    place: int


class Bundle(NamedTuple):
    issues: list[Issue]
    label: str | None = None
    trip: int = 0  # the operations of one trip, if a loop whose trips overlap starts here
    first_place: int | None = None  # of the operations after any other label


_Placed = list[tuple[int, Choice]]  # for each operation, its cycle and its instruction


class _Table:
    """What is taken in each cycle. In a loop that starts a trip every `interval`, cycles wrap."""

    def __init__(self, interval: int = _NO_LOOP) -> None:
        self._interval = interval
        self._taken: dict[int, int] = defaultdict(int)

    def take(self, options: Sequence[Choice], earliest: int) -> tuple[int, Choice] | None:
        taken, interval = self._taken, self._interval
        for cycle in range(earliest, earliest + interval):
            for choice in options:
                for delay, resources in choice.needs:
                    if taken[(cycle + delay) % interval] & resources:
                        break
                else:
                    for delay, resources in choice.needs:
                        taken[(cycle + delay) % interval] |= resources
                    return cycle, choice
        return None


def schedule(isa: InstructionSet, code: Code, name: str, first_place: int = 0) -> list[Bundle]:
    """The labels of its loops start with `name`."""
    return _Scheduler(isa, name, first_place).code(code)


class _Overlapped(NamedTuple):
    """A pipelined loop. `control` is its jump and its count, unless all its trips are in flight."""

    placed: _Placed
    interval: int
    in_flight: int
    control: Sequence[Choice] = ()


class _Scheduler:
    def __init__(self, isa: InstructionSet, name: str, first_place: int) -> None:
        self._isa = isa
        self._places = count(first_place)
        self._labels = (f"{name}_loop{number}" for number in count())

    def code(self, code: Code) -> list[Bundle]:
        bundles: list[Bundle] = []
        follows_loop = False
        for part in _joined(self._plain(code)):
            if isinstance(part, _Overlapped):
                bundles += self._loop(part)
            elif not (follows_loop and self._returns_while_draining(part, bundles)):
                bundles += self._run(part)
            follows_loop = isinstance(part, _Overlapped)
        return bundles

    def _returns_while_draining(self, run: Run, bundles: list[Bundle]) -> bool:
        """Puts a bare return into a loop's last cycles, as its delay slots, if it fits."""
        last = bundles[-1 - DELAY_SLOTS :]
        if run != Run([], "ret lr") or len(last) <= DELAY_SLOTS or any(b.label for b in last):
            return False
        issues = [issue for bundle in bundles[-1 - 2 * DELAY_SLOTS :] for issue in bundle.issues]
        if any(issue.choice.instruction.form.slot in ("alu", "lng") for issue in issues):
            return False
        last[0].issues.append(Issue(self._choice("ret lr"), next(self._places)))
        return True

    def _choice(self, text: str) -> Choice:
        return choices(self._isa, op(text))[0]

    def _plain(self, code: Code) -> Iterator[Run | _Overlapped]:
        """Runs that are still to be scheduled, and pipelined loops."""
        for part in code:
            if isinstance(part, Run):
                yield part
            elif part.trips < 2:
                yield from self._plain(part.body if part.trips else ())
            elif len(part.body) == 1 and isinstance(body := part.body[0], Run) and not body.jump:
                yield from self._pipelined(part, body.operations)
            else:
                label = next(self._labels)
                yield Run([set_to(part.counter, part.trips)])
                yield Run([op(f"add {part.counter}, {part.counter}, #-1")], label=label)
                yield from self._plain(part.body)
                yield Run([], f"jnz {part.counter}, #{label}")

    def _run(self, run: Run) -> list[Bundle]:
        operations = list(run.operations)
        if run.jump:
            operations.append(op(run.jump))
        table, placed = _Table(), _Placed()
        for index, after in enumerate(dependences(self._isa, operations, in_loop=False)):
            earliest = max([0, *(placed[other][0] + cycles for other, cycles in after.items())])
            if run.jump and index == len(run.operations):
                # A lock can wait, so none goes into a delay slot.
                locks = (cycle + 1 for cycle, choice in placed if choice.is_lock)
                earliest = max(earliest, _length(placed) - 1 - DELAY_SLOTS, *locks)
            taken = table.take(choices(self._isa, operations[index]), earliest)
            assert taken
            placed.append(taken)
        if run.jump:
            cycle, jump = placed[-1]
            placed[-1] = cycle, jump._replace(cycles=1 + DELAY_SLOTS)
        bundles = self._overlaid(placed, trips=1, interval=0)
        if run.label:
            first = min(place for bundle in bundles for _, place in bundle.issues)
            bundles[0] = Bundle(bundles[0].issues, run.label, first_place=first)
        return bundles

    def _pipelined(
        self, loop: Loop, operations: Sequence[Operation]
    ) -> Iterator[Run | _Overlapped]:
        """The trips in flight fill the pipeline, one interval repeats, and they drain it."""
        options = [choices(self._isa, operation) for operation in operations]
        after = dependences(self._isa, operations, in_loop=True)
        counter, label = loop.counter, next(self._labels)
        control = [
            self._choice(f"jnz {counter}, #{label}"),
            self._choice(f"add {counter}, {counter}, #-1"),
        ]
        interval = least = max(_busiest(options), 1 + DELAY_SLOTS)
        while not (placed := _modulo(options, after, interval, control)):
            interval += max(1, (interval - least) // 4)
        in_flight = max(cycle for cycle, _ in placed) // interval + 1
        if loop.trips <= in_flight:
            yield _Overlapped(placed, interval, loop.trips)
        else:
            yield Run([set_to(counter, loop.trips - in_flight)])
            yield _Overlapped(placed, interval, in_flight, control)

    def _loop(self, loop: _Overlapped) -> list[Bundle]:
        placed, interval, in_flight, control = loop
        bundles = self._overlaid(placed, in_flight, interval, spare_places=len(control))
        if control:
            start, end = (in_flight - 1) * interval, in_flight * interval
            bundles += (Bundle([]) for _ in range(end - len(bundles)))
            trip = len(placed) + len(control)
            bundles[start] = Bundle(bundles[start].issues, control[0].label, trip)
            for cycle, choice in enumerate(control, end - 1 - DELAY_SLOTS):
                bundles[cycle].issues.append(Issue(choice, next(self._places)))
        return bundles

    def _overlaid(
        self, placed: _Placed, trips: int, interval: int, spare_places: int = 0
    ) -> list[Bundle]:
        """Between trips, `spare_places` are left for the loop's control."""
        bundles = [Bundle([]) for _ in range((trips - 1) * interval + _length(placed))]
        for trip in range(trips):
            for _ in range(spare_places if trip else 0):
                next(self._places)
            for cycle, choice in placed:
                bundles[trip * interval + cycle].issues.append(Issue(choice, next(self._places)))
        return bundles


def _modulo(
    options: Sequence[Sequence[Choice]],
    after: Sequence[Dependences],
    interval: int,
    control: Sequence[Choice],
) -> _Placed | None:
    """None if the trips cannot follow each other this closely."""
    size = len(options)
    carried = [
        (index, other, cycles)
        for index, each in enumerate(after)
        for other, cycles in each.items()
        if other < 0
    ]
    times = [0] * size + [-interval] * size  # of this trip, and of the trip before
    lateness = _NO_LOOP
    for _ in range(_ROUNDS):
        table, placed = _Table(interval), _Placed()
        for cycle, fixed in enumerate(control, interval - 1 - DELAY_SLOTS):
            table.take([fixed], cycle)
        for index, each in enumerate(after):
            earliest = 0
            for other, cycles in each.items():
                if times[other] + cycles > earliest:
                    earliest = times[other] + cycles
            if not (taken := table.take(options[index], earliest)):
                return None
            placed.append(taken)
            times[index] = taken[0]
        times[size:] = (time - interval for time in times[:size])
        before = lateness
        lateness = max(
            (times[other] + cycles - times[i] for i, other, cycles in carried), default=0
        )
        if lateness <= 0:
            return placed
        if lateness >= before:  # more rounds seldom help then
            break
    return None


def _joined(parts: Iterator[Run | _Overlapped]) -> list[Run | _Overlapped]:
    """Neighbouring runs are scheduled as one, unless a jump leaves or arrives between them."""
    joined: list[Run | _Overlapped] = []
    for part in parts:
        last = joined[-1] if joined else None
        if isinstance(last, Run) and isinstance(part, Run) and not (last.jump or part.label):
            joined[-1] = Run([*last.operations, *part.operations], part.jump, last.label)
        else:
            joined.append(part)
    return joined


def _busiest(options: Sequence[Sequence[Choice]]) -> int:
    """The cycles that one trip keeps some slot, port or bank busy, whichever choices are made."""
    unavoidable = (
        frozenset.intersection(*[choice.resources for choice in each]) for each in options
    )
    return max(Counter(resource for each in unavoidable for resource in each).values())


def _length(placed: _Placed) -> int:
    return max((cycle + choice.cycles for cycle, choice in placed), default=0)
