"""What every pass must leave true."""

from collections import Counter
from math import prod

from npubench.compiler.errors import VerificationError
from npubench.compiler.pattern import Pattern
from npubench.compiler.program import ROLES, Buffer, EndRole, Program, walk


def verify(program: Program, after: str) -> None:
    """Every access stays in its buffer, and both ends of a connection move as many elements."""
    moved: Counter[tuple[str, EndRole]] = Counter()

    def add(name: str, role: EndRole, pattern: Pattern, times: int, buffer: Buffer) -> None:
        moved[name, role] += pattern.length * times
        if pattern.base < 0 or pattern.last >= buffer.footprint:
            raise VerificationError(
                f"after {after}, the {role} of {name} leaves its buffer of "
                f"{buffer.footprint} elements with {pattern}"
            )

    for transfer, loops in walk(program.body):
        name, role, (base, dims), steps, _ = transfer
        if steps:
            last_trip = {loop.variable: loop.values[-1] for loop in loops}
            base += sum(last_trip[variable] * stride for variable, stride in steps)
        trips = prod([len(loop.values) for loop in loops])
        add(name, role, Pattern(base, dims), trips, program.buffer(name, role))
    for name, connection in program.connections.items():
        for role in ROLES:
            buffer = program.buffer(name, role)
            for pattern in connection.end(role).lap:
                add(name, role, pattern, buffer.fills, buffer)
        if moved[name, "source"] != moved[name, "target"]:
            raise VerificationError(
                f"after {after}, {name} reads {moved[name, 'source']} elements "
                f"and writes {moved[name, 'target']}"
            )
