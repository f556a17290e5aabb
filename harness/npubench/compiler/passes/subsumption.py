"""`subsumption`: absorbs control loops into shim transfers, and combines neighbouring ones."""

from collections.abc import Iterable
from dataclasses import replace

from npubench.compiler.descriptors import fits, largest_chunk
from npubench.compiler.pattern import combine
from npubench.compiler.program import Loop, Node, Program, Transfer, absorb, lift, walk


def subsume(program: Program) -> Program:
    subsumer = _Subsumer(program)
    body = tuple(lift(program.body, subsumer.absorbed, tidy=subsumer.combined))
    return replace(program, body=body).counting("subsumption", subsumer.rewrites)


class _Subsumer:
    def __init__(self, program: Program):
        self.program = program
        self.rewrites = 0

    def absorbed(self, transfer: Transfer, loop: Loop) -> list[Node]:
        """What replaces the transfer and its loop. A loop too long for one BD is tiled."""
        variable, values = loop.variable, loop.values
        chunk = largest_chunk(
            len(values), lambda trips: self._fits(absorb(transfer, variable, values[:trips]))
        )
        if chunk == 1 < len(values):
            return []
        self.rewrites += chunk > 1
        whole = len(values) // chunk * chunk
        if whole == chunk:
            nodes: list[Node] = [absorb(transfer, variable, values[:chunk])]
        else:
            tile = absorb(transfer, variable, range(0, chunk * values.step, values.step))
            tile = tile._replace(steps=transfer.steps)
            nodes = [Loop(variable, values[:whole:chunk], (tile,))]
        if values[whole:]:
            nodes.append(absorb(transfer, variable, values[whole:]))
        return nodes

    def combined(self, nodes: Iterable[Node]) -> list[Node]:
        result: list[Node] = []
        latest: dict[str, tuple[int, Transfer]] = {}
        for node in nodes:
            if isinstance(node, Loop):
                for transfer, _ in walk(node.body):
                    latest.pop(transfer.connection, None)
            else:
                position, earlier = latest.get(node.connection, (0, None))
                if earlier and (both := self._combination(earlier, node)):
                    result[position] = both
                    latest[node.connection] = position, both
                    self.rewrites += 1
                    continue
                latest[node.connection] = len(result), node
            result.append(node)
        return result

    def _combination(self, first: Transfer, second: Transfer) -> Transfer | None:
        if first.steps != second.steps or first.circular or second.circular:
            return None
        pattern = combine(first.pattern, second.pattern)
        if pattern is None or not self._fits(both := first._replace(pattern=pattern)):
            return None
        return both

    def _fits(self, transfer: Transfer) -> bool:
        buffer = self.program.buffer(transfer.connection, transfer.role)
        return fits(transfer.pattern, buffer.element_bytes, buffer.kind)
