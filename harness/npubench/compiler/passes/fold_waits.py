"""`fold_waits`: fills the queues, and asks for a token only where one is needed.

A channel runs its tasks in order, so a token proves the earlier ones too. An output's last token
also proves every input.
"""

from dataclasses import replace

from npubench.compiler.schedule import Queue, Schedule
from npubench.npu.channels import QUEUE_DEPTH, Direction


def fold_waits(schedule: Schedule) -> Schedule:
    queues = tuple(_folded(queue._replace(window=QUEUE_DEPTH)) for queue in schedule.queues)
    dropped = sum(not task.token for queue in queues for task in queue.tasks)
    rewrites = {**schedule.rewrites, "fold_waits": dropped}
    return replace(schedule, queues=queues, wait_across_columns=True, rewrites=rewrites)


def _folded(queue: Queue) -> Queue:
    tokens = {len(queue.tasks) - 1} if queue.channel.direction is Direction.S2MM else set()
    proven = 0
    for index, needed in enumerate(queue.must_have_finished()):
        if proven < needed:
            # As late as leaves one task running while the next BDs are written.
            proven = max(needed, index - 1)
            tokens.add(proven - 1)
    tasks = (task._replace(token=index in tokens) for index, task in enumerate(queue.tasks))
    return queue._replace(tasks=tuple(tasks))
