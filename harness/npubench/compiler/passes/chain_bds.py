"""`chain_bds`: links neighbouring BDs of a queue, so that one push starts several."""

from dataclasses import replace

from npubench.compiler.schedule import Queue, Schedule, ShimTask


def chain_bds(schedule: Schedule) -> Schedule:
    queues = tuple(_chained(queue) for queue in schedule.queues)
    links = sum(len(task.descriptors) - 1 for queue in queues for task in queue.tasks)
    return replace(schedule, queues=queues, rewrites={**schedule.rewrites, "chain_bds": links})


def _chained(queue: Queue) -> Queue:
    # Half of the BDs, so that one chain can be written while another runs.
    longest = len(queue.bds) if len(queue.tasks) <= len(queue.bds) else len(queue.bds) // 2
    tasks: list[ShimTask] = []
    for task in queue.tasks:
        # A run count would apply to the whole chain.
        if tasks and tasks[-1].runs == task.runs == 1 and len(tasks[-1].descriptors) < longest:
            tasks[-1] = tasks[-1]._replace(descriptors=tasks[-1].descriptors + task.descriptors)
        else:
            tasks.append(task)
    return queue._replace(tasks=tuple(tasks))
