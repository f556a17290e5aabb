"""Taking a transfer out of a loop, which hoisting and subsumption share."""

from collections.abc import Sequence

from npubench.compiler.pattern import Pattern, fold
from npubench.compiler.program import Loop, Node, Transfer, walk


def absorb(transfer: Transfer, variable: str, values: range) -> Transfer:
    """One transfer that does the trips for these values of a loop's variable."""
    if len(values) == 1 and not transfer.steps:
        return transfer
    stride = transfer.step(variable)
    base, dims = transfer.pattern
    return Transfer(
        transfer.connection,
        transfer.role,
        Pattern(base + values.start * stride, fold(((len(values), values.step * stride), *dims))),
        tuple([step for step in transfer.steps if step[0] != variable]),
        transfer.circular,
    )


def free_to_leave(body: Sequence[Node]) -> list[bool]:
    """For each node of a loop's body, whether it is a transfer that overtakes none by leaving."""
    users: dict[str, list[tuple[int, Transfer]]] = {}
    for position, node in enumerate(body):
        for transfer, _ in walk(node.body) if isinstance(node, Loop) else [(node, ())]:
            users.setdefault(transfer.connection, []).append((position, transfer))

    def holds_back(node: Transfer, other: Transfer, other_is_earlier: bool) -> bool:
        if not node.circular:
            return True
        return other.role == node.role if other.circular else other_is_earlier

    return [
        isinstance(node, Transfer)
        and not any(
            holds_back(node, other, at < position)
            for at, other in users[node.connection]
            if at != position
        )
        for position, node in enumerate(body)
    ]
