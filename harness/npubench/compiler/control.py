"""Writes the control stream: the tasks in time order, each behind the waits that make it safe."""

from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import cycle, groupby

from npubench.compiler.descriptors import addressing_fields
from npubench.compiler.pattern import Dim, Dims
from npubench.compiler.schedule import Queue, Schedule, check_control_size
from npubench.npu import bd, channels, txn
from npubench.npu.access import BlockWrite
from npubench.npu.channels import Channel, Direction
from npubench.npu.device import WORD, Device, Kind, Tile

_AXI_CACHE = 2  # as mlir-aie writes it


def control_stream(schedule: Schedule, device: Device) -> bytes:
    stream = txn.encode(txn.Header.for_device(device), _operations(schedule, device))
    check_control_size(len(stream))
    return stream


def _operations(schedule: Schedule, device: Device) -> Iterator[txn.Instruction]:
    issuers = [_Issuer(queue, device) for queue in schedule.queues]
    steps = sorted(
        (moment, index) for index, queue in enumerate(schedule.queues) for moment in _moments(queue)
    )
    for _, step in groupby(steps, key=lambda entry: entry[0]):
        due = [issuers[index] for _, index in step]
        yield from _waits([(issuer.channel, issuer.make_room()) for issuer in due], schedule)
        for issuer in due:
            yield from issuer.issue()
    issuers.sort(key=lambda issuer: issuer.channel.direction is Direction.S2MM)  # outputs end last
    yield from _waits([(i.channel, len(i.tokens)) for i in issuers], schedule)


def _moments(queue: Queue) -> Iterator[tuple[int, bool, int]]:
    """Sort keys of the tasks. An output goes before the inputs of the same time."""
    is_input = queue.channel.direction is Direction.MM2S
    for time, tasks in groupby(queue.tasks, key=lambda task: task.time):
        for turn, _ in enumerate(tasks):
            yield time, is_input, turn


def _waits(wanted: list[tuple[Channel, int]], schedule: Schedule) -> list[txn.Wait]:
    """Waits for so many tokens from each channel."""
    waits: list[txn.Wait] = []
    for turn in range(max(count for _, count in wanted)):
        for channel in (channel for channel, count in wanted if turn < count):
            if schedule.wait_across_columns and waits and _continues(waits[-1], channel):
                waits[-1] = waits[-1]._replace(cols=waits[-1].cols + 1)
            else:
                waits.append(txn.Wait(channel))
    return waits


def _continues(wait: txn.Wait, channel: Channel) -> bool:
    (col, row), direction, number = wait.channel
    return channel == (Tile(col + wait.cols, row), direction, number)


class _Issuer:
    """How far one queue has been issued, and what its tokens have proven."""

    def __init__(self, queue: Queue, device: Device):
        self.queue, self.channel = queue, queue.channel
        self.burst = len(device.burst_bytes) - 1
        self.needed = queue.must_have_finished()
        self.bd_ids = cycle(queue.bds)
        self.addresses = {bd_id: bd.bd_address(self.channel.tile, bd_id) for bd_id in queue.bds}
        self.issued = self.proven = 0
        self.tokens: deque[int] = deque()  # how many tasks each unclaimed token will prove

    def make_room(self) -> int:
        """Claims the tokens that the next task has to wait for, and says how many."""
        needed, unclaimed = next(self.needed), len(self.tokens)
        while self.proven < needed:
            self.proven = self.tokens.popleft()
        return unclaimed - len(self.tokens)

    def issue(self) -> Iterator[txn.Instruction]:
        task = self.queue.tasks[self.issued]
        ids = [next(self.bd_ids) for _ in task.descriptors]
        for descriptor, bd_id, next_id in zip(task.descriptors, ids, [*ids[1:], None], strict=True):
            address = self.addresses[bd_id]
            words = _shim_bd(descriptor.dims, descriptor.iteration, self.burst, next_id)
            yield BlockWrite(address, words)
            patched = address + WORD * bd.ADDRESS_WORD
            yield txn.Patch(patched, self.queue.argument, WORD * descriptor.base)
        yield channels.push(self.channel, ids[0], task.runs, task.token)
        self.issued += 1
        if task.token:
            self.tokens.append(self.issued)


@lru_cache(maxsize=1024)
def _shim_bd(dims: Dims, iteration: Dim, burst: int, next_id: int | None) -> tuple[int, ...]:
    """The address stays 0, since sources disagree on whether a patch adds to it."""
    fields = addressing_fields(dims, iteration, Kind.SHIM)._replace(
        burst=burst, cache=_AXI_CACHE, use_next=int(next_id is not None), next_bd=next_id or 0
    )
    return bd.encode(Kind.SHIM, fields)
