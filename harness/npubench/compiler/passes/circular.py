"""Hoists the circular transfers out of all loops, and makes each a ring that runs for ever."""

from collections.abc import Iterable
from dataclasses import replace

from npubench.compiler.errors import VerificationError
from npubench.compiler.pattern import strip_repeat
from npubench.compiler.program import Loop, Node, Program, Transfer, absorb, lift, walk


def hoist_circular(program: Program) -> Program:
    connections = dict(program.connections)
    body: list[Node] = []
    for node in hoist(program.body):
        if isinstance(node, Transfer) and node.circular:
            lap = strip_repeat(node.pattern, program.buffer(node.connection, node.role).fills)
            if lap is None:
                raise VerificationError(f"{node.connection} does not treat every fill alike")
            connections[node.connection] = connections[node.connection].with_lap(node.role, (lap,))
        else:
            body.append(node)
    for transfer, _ in walk(body):
        if transfer.circular:
            raise VerificationError(f"{transfer.connection} would be set up again in a loop")
    return replace(program, connections=connections, body=tuple(body))


def hoist(nodes: Iterable[Node]) -> list[Node]:
    """No limit applies yet: the repeats that this adds are divided out again."""
    return lift(nodes, _as_ring)


def _as_ring(transfer: Transfer, loop: Loop) -> list[Node]:
    return [absorb(transfer, loop.variable, loop.values)] if transfer.circular else []
