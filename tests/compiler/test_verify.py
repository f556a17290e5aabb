"""The verifier stops a compile at the pass that broke the program or the schedule."""

from dataclasses import replace

import pytest

from npubench.compiler import lowering
from npubench.compiler.errors import VerificationError
from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.compiler.program import map_patterns
from npubench.npu.dtypes import DType
from npubench.workloads.operations import Matmul, Pack

COPY = Pack("copy", (64,), DType.I32)
MATMUL = Matmul(32, 32, 256, DType.BF16, DType.F32)
MANY_TASKS = Options(grid=(2, 2), tile=(8, 8, 8), l2_k=8, subsumption=False, chain_bds=True)
INPUT, OUTPUT = "A0.fill", "C0.drain"


def break_after(monkeypatch, function, damage):
    sound = getattr(lowering, function)
    monkeypatch.setattr(lowering, function, lambda form: damage(sound(form)))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda pattern: pattern._replace(base=pattern.base + 1), "leaves its buffer"),
        (lambda pattern: pattern._replace(dims=((64, -1),)), "leaves its buffer"),
        (lambda pattern: pattern._replace(base=64, dims=((64, -1),)), "leaves its buffer"),
        (lambda pattern: pattern._replace(dims=((2, 0), *pattern.dims)), "reads 128 .* writes 64"),
    ],
)
def test_a_broken_program(monkeypatch, damage, message):
    def broken(program):
        body = map_patterns(
            program.body, lambda t: damage(t.pattern) if t.role == "source" else t.pattern
        )
        return replace(program, body=body)

    break_after(monkeypatch, "subsume", broken)
    with pytest.raises(VerificationError, match=f"after subsumption, .*{message}"):
        compile_design(COPY, Options())


def tasks(change):
    return lambda queue: queue._replace(tasks=tuple(change(queue.tasks)))


def each_task(**fields):
    return tasks(lambda old: (task._replace(**fields) for task in old))


def one_chain(old):
    return [old[0]._replace(descriptors=sum((task.descriptors for task in old), ()))]


DAMAGE = {
    "a task lost": (INPUT, tasks(lambda old: old[1:]), "the same BDs"),
    "tasks out of order": (INPUT, tasks(reversed), "the same BDs"),
    "another buffer": (INPUT, lambda queue: queue._replace(argument=1), "the same BDs"),
    "tasks too late": (INPUT, each_task(time=1 << 30), "another time"),
    "a neighbour's BDs": (INPUT, lambda queue: queue._replace(bds=range(16)), "not its own"),
    "BDs that no shim has": (INPUT, lambda queue: queue._replace(bds=range(16, 32)), "not its own"),
    "a queue overrun": (INPUT, lambda queue: queue._replace(window=5), "holds 1 to 4"),
    "a chain longer than its BDs": (INPUT, tasks(one_chain), "BDs, and owns"),
    "BDs rewritten in use": (INPUT, each_task(token=False), "no token can prove"),
    "an output not awaited": (OUTPUT, each_task(token=False), "ends without a token"),
}


def on_queue(connection, damage):
    def broken(schedule):
        queues = (damage(q) if q.connection == connection else q for q in schedule.queues)
        return replace(schedule, queues=tuple(queues))

    return broken


@pytest.mark.parametrize("name", ["chain_bds", "fold_waits"])
@pytest.mark.parametrize(("connection", "damage", "message"), DAMAGE.values(), ids=DAMAGE)
def test_a_broken_schedule(monkeypatch, name, connection, damage, message):
    break_after(monkeypatch, name, on_queue(connection, damage))
    with pytest.raises(VerificationError, match=f"after {name}, .*{message}"):
        compile_design(MATMUL, MANY_TASKS)


def test_a_chain_of_repeated_bds(monkeypatch):
    """The run count of a push applies to the whole chain."""
    break_after(monkeypatch, "chain_bds", on_queue(INPUT, tasks(one_chain)))
    with pytest.raises(VerificationError, match="runs more than once"):
        compile_design(MATMUL, replace(MANY_TASKS, subsumption=True))


def test_scheduling_itself_is_verified(monkeypatch):
    break_after(monkeypatch, "schedule", on_queue(INPUT, each_task(token=False)))
    with pytest.raises(VerificationError, match="after scheduling"):
        compile_design(MATMUL, MANY_TASKS)
