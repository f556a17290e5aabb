"""The DMA program: buffers, the connections between them, and a loop nest of transfers."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from npubench.compiler.options import Options
from npubench.compiler.pattern import Pattern, fold
from npubench.npu.device import Kind, Tile
from npubench.npu.parameters import CoreParameters
from npubench.text import spell_shape
from npubench.workloads.operations import Shape
from npubench.workloads.storage import Storage

EndRole = Literal["source", "target"]
ROLES: tuple[EndRole, EndRole] = ("source", "target")


class Buffer(NamedTuple):
    """A kernel argument (kind SHIM), or `depth` on-chip buffers that are filled in turn."""

    kind: Kind
    elements: int  # of one fill
    element_bytes: int
    argument: int = 0
    fills: int = 1  # in one launch
    depth: int = 1
    parts: int = 1  # equal slices, each with a writer and locks of its own
    row: int = 1  # elements in a row of the tiles that it holds
    row_padding: int = 0

    @property
    def footprint(self) -> int:
        """The elements that one fill spans."""
        return self.elements // self.row * (self.row + self.row_padding)


class Zeros(NamedTuple):
    """A box of `sizes`, stored densely, is sent with zeros after each axis, up to `padded`."""

    sizes: Shape
    padded: Shape


class End(NamedTuple):
    """One end of a connection. A broadcast has the same buffer in several tiles."""

    buffer: str
    tiles: tuple[Tile, ...]
    channel: int | None = None  # None leaves the choice to placement
    part: int | None = None  # None is every part, in order
    lap: tuple[Pattern, ...] = ()  # a circular end does this to each buffer in turn, for ever
    zeros: Zeros | None = None  # that a memory tile adds to what it reads


class Connection(NamedTuple):
    """A stream: the n-th element read at the source is the n-th written at the target."""

    # Which transposition key it obeys. A copy obeys none, and None keeps the order as written.
    reordering: Literal["pack", "unpack", "copy"] | None
    source: End
    target: End

    def end(self, role: EndRole) -> End:
        return self.source if role == "source" else self.target

    def with_lap(self, role: EndRole, lap: tuple[Pattern, ...]) -> "Connection":
        end = self.end(role)._replace(lap=lap)
        return self._replace(source=end) if role == "source" else self._replace(target=end)


class Transfer(NamedTuple):
    """What one end of a connection does, in elements."""

    connection: str
    role: EndRole
    pattern: Pattern
    steps: tuple[tuple[str, int], ...] = ()  # each adds loop variable * stride to the base
    circular: bool = False  # an on-chip end, set up once and paced by locks

    def step(self, variable: str) -> int:
        return sum(stride for name, stride in self.steps if name == variable)


class Loop(NamedTuple):
    variable: str
    values: range
    body: tuple["Node", ...]


Node = Transfer | Loop


class Compute(NamedTuple):
    """What every core runs. Placement fills in the buffers and locks of the parameters."""

    tiles: tuple[Tile, ...]
    parameters: CoreParameters
    buffers: tuple[str, str, str]


@dataclass(frozen=True)
class Program:
    """Only the order of transfers on one connection matters; scheduling interleaves them."""

    buffers: Mapping[str, Buffer]
    connections: Mapping[str, Connection]
    body: tuple[Node, ...]
    compute: Compute | None = None
    rewrites: Mapping[str, int] = field(default_factory=dict)

    def buffer(self, connection: str, role: EndRole) -> Buffer:
        return self.buffers[self.connections[connection].end(role).buffer]

    def counting(self, strategy: str, rewrites: int) -> "Program":
        return replace(self, rewrites={**self.rewrites, strategy: rewrites})

    def __str__(self) -> str:
        laps = (
            f"{name} {role} ring {_ring(connection.end(role))}"
            for name, connection in self.connections.items()
            for role in ROLES
            if connection.end(role).lap
        )
        return "\n".join((*laps, *_lines(self.body, "")))


class Tiled(NamedTuple):
    """One way to run an operation: its program before any pass, and what the host must know."""

    program: Program
    options: Options  # with every open key decided
    buffers: tuple[Storage, ...]  # the inputs, then the output
    padded_shape: Shape
    block: tuple[int, int, int] | None = None  # in which the cores take their tiles
    note: str = ""  # for the row's `detail`


def nest(loops: Iterable[tuple[str, range]], body: Iterable[Node]) -> tuple[Node, ...]:
    """The body inside these loops, the first outermost."""
    nodes = tuple(body)
    for variable, values in reversed(list(loops)):
        nodes = (Loop(variable, values, nodes),)
    return nodes


def walk(
    nodes: Iterable[Node], loops: tuple[Loop, ...] = ()
) -> list[tuple[Transfer, tuple[Loop, ...]]]:
    """Each transfer, with the loops around it."""
    found = []
    for node in nodes:
        if isinstance(node, Loop):
            found += walk(node.body, (*loops, node))
        else:
            found.append((node, loops))
    return found


def map_patterns(nodes: Iterable[Node], rewrite: Callable[[Transfer], Pattern]) -> tuple[Node, ...]:
    return tuple(
        node._replace(body=map_patterns(node.body, rewrite))
        if isinstance(node, Loop)
        else node._replace(pattern=rewrite(node))
        for node in nodes
    )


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


def lift(
    nodes: Iterable[Node],
    outside: Callable[[Transfer, Loop], list[Node]],
    tidy: Callable[[list[Node]], list[Node]] = list,
) -> list[Node]:
    """Takes transfers out of their loops, from the innermost out, and runs `tidy` on each body.

    `outside` gives what replaces a transfer before its loop, or nothing if it has to stay.
    """
    result: list[Node] = []
    for node in nodes:
        if not isinstance(node, Loop):
            result.append(node)
            continue
        body, staying = lift(node.body, outside, tidy), []
        for inner, free in zip(body, _free_to_leave(body), strict=True):
            if free and isinstance(inner, Transfer) and (lifted := outside(inner, node)):
                result += lifted
            else:
                staying.append(inner)
        if staying:
            result.append(node._replace(body=tuple(staying)))
    return tidy(result)


def _free_to_leave(body: Sequence[Node]) -> list[bool]:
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


def _ring(end: End) -> str:
    lap = " then ".join(map(str, end.lap))
    if end.zeros is None:
        return lap
    return f"{lap} as {spell_shape(end.zeros.sizes)}, padded to {spell_shape(end.zeros.padded)}"


def _lines(nodes: Iterable[Node], indent: str) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, Loop):
            values = node.values
            yield f"{indent}for {node.variable} in {values.start}..{values.stop} by {values.step}:"
            yield from _lines(node.body, indent + "  ")
        else:
            steps = "".join(f" + {stride}*{variable}" for variable, stride in node.steps)
            yield f"{indent}{node.connection} {node.role} {node.pattern}{steps}"
