"""What every pass must leave true."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from math import prod

from npubench.compiler.errors import VerificationError
from npubench.compiler.pattern import Pattern
from npubench.compiler.program import ROLES, EndRole, Program, walk
from npubench.compiler.schedule import Queue, Schedule
from npubench.npu.channels import QUEUE_DEPTH, Direction


def verify(form: Program | Schedule, before: Program | Schedule, after: str) -> None:
    """`before` is what the pass named `after` was given."""
    if isinstance(form, Program):
        faults = _program_faults(form)
    else:
        assert isinstance(before, Schedule)
        faults = _schedule_faults(form, before)
    if fault := next(faults, None):
        raise VerificationError(f"after {after}, {fault}")


def _program_faults(program: Program) -> Iterator[str]:
    """Every access stays in its buffer, and both ends of a connection move as many elements."""
    moved: Counter[tuple[str, EndRole]] = Counter()
    for name, role, pattern in _accesses(program):
        moved[name, role] += pattern.length
        size = program.buffer(name, role).footprint
        if not pattern.lies_within(size):
            yield f"the {role} of {name} leaves its buffer of {size} elements with {pattern}"
    for name, connection in program.connections.items():
        read, written = moved[name, "source"], moved[name, "target"]
        if zeros := connection.source.zeros:
            read = read // prod(zeros.sizes) * prod(zeros.padded)
        if read != written:
            yield f"{name} reads {read} elements and writes {written}"


def _accesses(program: Program) -> Iterator[tuple[str, EndRole, Pattern]]:
    """Each transfer and each ring, as one pattern with all its addresses, in any order."""
    for transfer, loops in walk(program.body):
        (base, dims), steps, repeats = transfer.pattern, dict(transfer.steps), 1
        for variable, values, _ in loops:
            if stride := steps.get(variable):
                base += values.start * stride
                dims += ((len(values), values.step * stride),)
            else:
                repeats *= len(values)
        yield transfer.connection, transfer.role, Pattern(base, ((repeats, 0), *dims))
    for name, connection in program.connections.items():
        for role in ROLES:
            for base, dims in connection.end(role).lap:
                yield name, role, Pattern(base, ((program.buffer(name, role).fills, 0), *dims))


def _schedule_faults(schedule: Schedule, before: Schedule) -> Iterator[str]:
    if _work(schedule) != _work(before):
        yield "the queues do not run the same BDs, on the same buffers, in the same order"
    owners = Counter((queue.channel.tile, bd) for queue in schedule.queues for bd in queue.bds)
    for queue, earlier in zip(schedule.queues, before.queues, strict=True):
        if any(
            owners[queue.channel.tile, bd] > 1 or bd not in queue.channel.bds for bd in queue.bds
        ):
            yield f"{queue.connection} uses BDs that are not its own"
        if not _starts(queue).items() <= _starts(earlier).items():
            yield f"{queue.connection} starts a task at another time than its data is needed"
        yield from (f"{queue.connection} {fault}" for fault in _queue_faults(queue))


def _work(schedule: Schedule) -> object:
    return [
        (queue.channel, queue.argument, [bd for task in queue.tasks for bd in task.descriptors])
        for queue in schedule.queues
    ]


def _starts(queue: Queue) -> dict[int, int]:
    """Each task's time, by the number of BDs that run before it."""
    positions = accumulate([len(task.descriptors) for task in queue.tasks], initial=0)
    return dict(zip(positions, [task.time for task in queue.tasks], strict=False))


def _queue_faults(queue: Queue) -> Iterator[str]:
    """What would overrun the queue, overwrite a BD in use, or end the launch early."""
    if not 1 <= queue.window <= QUEUE_DEPTH:
        yield f"keeps {queue.window} tasks unfinished, and a queue holds 1 to {QUEUE_DEPTH}"
    for _, bds, _ in queue.tasks:
        if not 1 <= len(bds) <= len(queue.bds):
            yield f"has a task of {len(bds)} BDs, and owns {len(queue.bds)}"
        if len(bds) > 1 and any(bd.runs > 1 for bd in bds):
            yield "chains a BD that runs more than once"
    provable = 0
    for index, needed in enumerate(queue.must_have_finished()):
        if needed > provable:
            yield f"needs room for task {index}, and no token can prove that there is any"
        if queue.tasks[index].token:
            provable = index + 1
    if queue.channel.direction is Direction.S2MM and provable < len(queue.tasks):
        yield "ends without a token, so the launch could end before its output is written"
