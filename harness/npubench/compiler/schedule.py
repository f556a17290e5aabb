"""Unrolls a program into the tasks of each shim queue.

A task's time is how far through the launch its data is needed: for an input, the start of its
first fill; for an output, the end of it. A task depends only on tasks with an earlier time than
the next on its own queue. So issuing in time order, and waiting on a queue only to make room for
its next task, cannot deadlock.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from math import lcm, prod
from typing import NamedTuple

from npubench.compiler.descriptors import Descriptor, descriptors_for
from npubench.compiler.errors import IllegalError
from npubench.compiler.program import EndRole, Loop, Node, Program, Transfer, walk
from npubench.npu import txn
from npubench.npu.channels import Channel, Direction
from npubench.npu.device import RESOURCES, WORD, Kind

_BYTES_PER_BD = 24 * WORD  # a block write and a patch
_BYTES_PER_PUSH = 6 * WORD
_PATCH_REACH = 1 << 32  # AMD's tools refuse a wider offset


class ShimTask(NamedTuple):
    """One queue push, which starts a chain of BDs."""

    time: int
    descriptors: tuple[Descriptor, ...]
    token: bool = True

    @property
    def runs(self) -> int:
        return self.descriptors[0].runs


class Queue(NamedTuple):
    connection: str
    channel: Channel
    argument: int
    tasks: tuple[ShimTask, ...]
    bds: range = range(0)  # its share of the shim's BDs, used in turn
    window: int = 1  # unfinished tasks at most

    def must_have_finished(self) -> Iterator[int]:
        """For each task, how many must be proven finished to free a queue slot and its BDs."""
        finished = in_use = 0
        for index, task in enumerate(self.tasks):
            in_use += len(task.descriptors)
            while in_use > len(self.bds) or index - finished >= self.window:
                in_use -= len(self.tasks[finished].descriptors)
                finished += 1
            yield finished


@dataclass(frozen=True)
class Schedule:
    queues: tuple[Queue, ...]
    rewrites: Mapping[str, int]
    wait_across_columns: bool = False


def least_control_bytes(program: Program, chained: bool) -> int:
    """A lower bound, found without unrolling."""
    bds = sum(
        len(_descriptors(program, transfer)) * prod(len(loop.values) for loop in loops)
        for transfer, loops in walk(program.body)
    )
    return bds * (_BYTES_PER_BD if chained else _BYTES_PER_BD + _BYTES_PER_PUSH)


def schedule(program: Program) -> Schedule:
    for name, buffer in program.buffers.items():
        if (size := buffer.elements * buffer.element_bytes) > _PATCH_REACH:
            raise IllegalError(
                f"{name} takes {size} bytes once padded, "
                f"and an address patch reaches {_PATCH_REACH >> 30} GiB into a buffer"
            )
    lowered = {transfer: _descriptors(program, transfer) for transfer, _ in walk(program.body)}
    descriptors: dict[tuple[str, EndRole], list[Descriptor]] = {}
    for transfer, offset in _unrolled(program.body, {}):
        words = offset * _element_bytes(program, transfer) // WORD
        descriptors.setdefault((transfer.connection, transfer.role), []).extend(
            [Descriptor(d.base + words, d.dims, d.iteration, d.repeat) for d in lowered[transfer]]
        )
    duration = lcm(*(buffer.fills for buffer in program.buffers.values()))
    queues = [_queue(program, *end, found, duration) for end, found in descriptors.items()]
    return Schedule(_with_bds(queues), program.rewrites)


def check_control_size(size: int) -> None:
    if size > txn.MAX_BYTES:
        raise IllegalError(
            f"the control code needs {size >> 20} MiB or more, and the driver holds at most "
            f"{txn.MAX_BYTES >> 20} MiB of instructions"
        )


def _descriptors(program: Program, transfer: Transfer) -> list[Descriptor]:
    return descriptors_for(transfer.pattern, _element_bytes(program, transfer), Kind.SHIM)


def _element_bytes(program: Program, transfer: Transfer) -> int:
    return program.buffer(transfer.connection, transfer.role).element_bytes


def _unrolled(nodes: Iterable[Node], values: dict[str, int]) -> Iterator[tuple[Transfer, int]]:
    for node in nodes:
        if isinstance(node, Loop):
            for value in node.values:
                yield from _unrolled(node.body, {**values, node.variable: value})
        else:
            yield node, sum([values[variable] * stride for variable, stride in node.steps])


def _queue(
    program: Program, name: str, role: EndRole, descriptors: list[Descriptor], duration: int
) -> Queue:
    is_output = role == "target"
    shim = program.connections[name].end(role)
    l2 = program.buffer(name, "source" if is_output else "target")
    fill_words = sum(descriptor.length for descriptor in descriptors) // l2.fills
    fill_time = duration // l2.fills
    tasks = []
    moved = 0
    for descriptor in descriptors:
        tasks.append(ShimTask((moved // fill_words + is_output) * fill_time, (descriptor,)))
        moved += descriptor.length
    direction = Direction.S2MM if is_output else Direction.MM2S
    channel = Channel(shim.tiles[0], direction, shim.channel or 0)
    return Queue(name, channel, program.buffers[shim.buffer].argument, tuple(tasks))


def _with_bds(queues: list[Queue]) -> tuple[Queue, ...]:
    """Shares out each shim's BDs evenly; what a short queue does not need goes to the others."""
    sharers = Counter(queue.channel.tile for queue in queues)
    taken = dict.fromkeys(sharers, 0)
    shares = {}
    for queue in sorted(queues, key=lambda queue: len(queue.tasks)):
        tile = queue.channel.tile
        count = min(len(queue.tasks), (RESOURCES[Kind.SHIM].bds - taken[tile]) // sharers[tile])
        shares[queue.channel] = range(taken[tile], taken[tile] + count)
        taken[tile] += count
        sharers[tile] -= 1
    queues = sorted(queues, key=lambda q: (q.channel.direction, q.channel.number, q.channel.tile))
    return tuple(queue._replace(bds=shares[queue.channel]) for queue in queues)
