"""Packs operations into bundles, and overlaps the trips of a loop.

Each operation takes the first cycle that its dependences and the free slots and ports allow. A run
ends with the pipeline empty, so whatever follows it needs to know nothing about it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from npubench.compiler.cores.dependences import Choice, Edge, choices, edges
from npubench.compiler.cores.operations import Code, Loop, Operation, Run, op, set_to
from npubench.npu.isa import DELAY_SLOTS, InstructionSet

_NO_LOOP = 2**30
_ROUNDS = 4  # of trying one interval, each starting from the times of the one before


class Issue(NamedTuple):
    """`order` is the operation's place in the unscheduled program, counted within its run."""

    choice: Choice
    order: int


class Bundle(NamedTuple):
    issues: list[Issue]
    label: str | None = None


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


def schedule(isa: InstructionSet, code: Code, name: str) -> list[Bundle]:
    """The labels of its loops start with `name`."""
    return _Scheduler(isa, name).code(code)


class _Scheduler:
    def __init__(self, isa: InstructionSet, name: str) -> None:
        self._isa = isa
        self._labels = (f"{name}_loop{number}" for number in count())

    def code(self, code: Code) -> list[Bundle]:
        bundles: list[Bundle] = []
        follows_loop = False
        for part in _joined(self._plain(code)):
            if not isinstance(part, Run):
                bundles += part
            elif not (follows_loop and self._returns_while_draining(part, bundles)):
                bundles += self._run(part)
            follows_loop = not isinstance(part, Run)
        return bundles

    def _returns_while_draining(self, run: Run, bundles: list[Bundle]) -> bool:
        """Puts a bare return into a loop's last cycles, as its delay slots, if it fits."""
        last = bundles[-1 - DELAY_SLOTS :]
        if run != Run([], "ret lr") or len(last) <= DELAY_SLOTS or any(b.label for b in last):
            return False
        issues = [issue for bundle in bundles[-1 - 2 * DELAY_SLOTS :] for issue in bundle.issues]
        if any(issue.choice.instruction.form.slot in ("alu", "lng") for issue in issues):
            return False
        last[0].issues.append(Issue(self._choice("ret lr"), 0))
        return True

    def _choice(self, text: str) -> Choice:
        return choices(self._isa, op(text))[0]

    def _plain(self, code: Code) -> Iterator[Run | list[Bundle]]:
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
        for index, after in enumerate(edges(self._isa, operations, in_loop=False)):
            earliest = max((placed[edge.earlier][0] + edge.cycles for edge in after), default=0)
            if run.jump and index == len(run.operations):
                # A lock can wait, so none goes into a delay slot.
                locks = (cycle + 1 for cycle, choice in placed if choice.is_lock)
                earliest = max(earliest, _length(placed) - 1 - DELAY_SLOTS, *locks)
            taken = table.take(choices(self._isa, operations[index]), max(earliest, 0))
            assert taken
            placed.append(taken)
        if run.jump:
            cycle, jump = placed[-1]
            placed[-1] = cycle, jump._replace(cycles=1 + DELAY_SLOTS)
        bundles = _overlaid(placed, trips=1, interval=0)
        if run.label:
            bundles[0] = bundles[0]._replace(label=run.label)
        return bundles

    def _pipelined(
        self, loop: Loop, operations: Sequence[Operation]
    ) -> Iterator[Run | list[Bundle]]:
        """The trips in flight fill the pipeline, one interval repeats, and they drain it."""
        options = [choices(self._isa, operation) for operation in operations]
        after = edges(self._isa, operations, in_loop=True)
        counter, label = loop.counter, next(self._labels)
        control = [
            self._choice(f"jnz {counter}, #{label}"),
            self._choice(f"add {counter}, {counter}, #-1"),
        ]
        interval = least = max(_busiest(options), 1 + DELAY_SLOTS)
        while not (placed := self._modulo(options, after, interval, control)):
            interval += max(1, (interval - least) // 4)
        in_flight = max(cycle for cycle, _ in placed) // interval + 1
        if loop.trips <= in_flight:
            yield _overlaid(placed, loop.trips, interval)
            return
        bundles = _overlaid(placed, in_flight, interval)
        start, end = (in_flight - 1) * interval, in_flight * interval
        bundles += (Bundle([]) for _ in range(end - len(bundles)))
        bundles[start] = bundles[start]._replace(label=label)
        for index, choice in enumerate(control):
            order = in_flight * len(operations) + index
            bundles[end - 1 - DELAY_SLOTS + index].issues.append(Issue(choice, order))
        yield Run([set_to(counter, loop.trips - in_flight)])
        yield bundles

    def _modulo(
        self,
        options: Sequence[Sequence[Choice]],
        after: Sequence[Sequence[Edge]],
        interval: int,
        control: Sequence[Choice],
    ) -> _Placed | None:
        """None if the trips cannot follow each other this closely."""
        before = [0] * len(options)
        for _ in range(_ROUNDS):
            table, placed = _Table(interval), _Placed()
            for cycle, fixed in enumerate(control, interval - 1 - DELAY_SLOTS):
                table.take([fixed], cycle)
            for choice, dependences in zip(options, after, strict=True):
                earliest = 0
                for earlier, cycles, is_carried in dependences:
                    start = before[earlier] - interval if is_carried else placed[earlier][0]
                    earliest = max(earliest, start + cycles)
                if not (taken := table.take(choice, earliest)):
                    return None
                placed.append(taken)
            before = [cycle for cycle, _ in placed]
            if all(
                before[edge.earlier] - interval + edge.cycles <= cycle
                for cycle, dependences in zip(before, after, strict=True)
                for edge in dependences
                if edge.is_carried
            ):
                return placed
        return None


def _joined(parts: Iterator[Run | list[Bundle]]) -> list[Run | list[Bundle]]:
    """Neighbouring runs are scheduled as one, unless a jump leaves or arrives between them."""
    joined: list[Run | list[Bundle]] = []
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
        set.intersection(*(set(choice.resources) for choice in each)) for each in options
    )
    return max(Counter(resource for each in unavoidable for resource in each).values())


def _length(placed: _Placed) -> int:
    return max((cycle + choice.cycles for cycle, choice in placed), default=0)


def _overlaid(placed: _Placed, trips: int, interval: int) -> list[Bundle]:
    bundles = [Bundle([]) for _ in range((trips - 1) * interval + _length(placed))]
    for trip in range(trips):
        for order, (cycle, choice) in enumerate(placed, trip * len(placed)):
            bundles[trip * interval + cycle].issues.append(Issue(choice, order))
    return bundles
