"""`pack_transpose` and `unpack_transpose`: which end of a connection does the reordering.

Tiling gives both ends the same sizes. One end then walks its buffer in address order, and the
other follows with strides. Under `auto` the two may share the work.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from npubench.compiler.descriptors import LIMITS, fits
from npubench.compiler.options import Side
from npubench.compiler.pattern import Pattern, fold
from npubench.compiler.program import Program, Transfer, map_patterns, walk
from npubench.npu.device import Kind
from npubench.workloads.places import address_order

Order = tuple[int, ...]
EndPattern = tuple[Pattern, Kind]


def transpose(program: Program, pack: Side, unpack: Side) -> Program:
    sides: dict[str, Side] = {"pack": pack, "unpack": unpack, "copy": "target"}
    patterns = {(t.connection, t.role): t.pattern for t, _ in walk(program.body)}
    orders = {
        name: choose_order(
            sides[connection.reordering],
            (patterns[name, "source"], program.buffer(name, "source").kind),
            (patterns[name, "target"], program.buffer(name, "target").kind),
            program.buffer(name, "source").element_bytes,
        )
        for name, connection in program.connections.items()
        if connection.reordering
    }

    def reordered(transfer: Transfer) -> Pattern:
        order = orders.get(transfer.connection)
        return transfer.pattern if order is None else permuted(transfer.pattern, order)

    return replace(program, body=map_patterns(program.body, reordered))


def permuted(pattern: Pattern, order: Order) -> Pattern:
    return Pattern(pattern.base, tuple([pattern.dims[index] for index in order]))


@lru_cache(maxsize=1024)
def choose_order(side: Side, source: EndPattern, target: EndPattern, element_bytes: int) -> Order:
    """The order of the dimensions on the stream."""
    on_source, on_target = address_order(target[0].dims), address_order(source[0].dims)
    if side != "auto":
        return on_source if side == "source" else on_target

    def both_fit(order: Order) -> bool:
        return all(fits(permuted(p, order), element_bytes, kind) for p, kind in (source, target))

    # A memory tile has the most dimensions and strides for free, so it is asked first.
    sides = (on_source, on_target) if source[1] is Kind.MEM else (on_target, on_source)
    for order in sides:
        if both_fit(order):
            return order
    return next(filter(both_fit, _shared_orders((), sides[0], source, target)), sides[0])


def _shared_orders(inner: Order, rest: Order, *ends: EndPattern) -> Iterator[Order]:
    """Orders that keep both ends within their dimensions, built from the innermost out."""
    for pattern, kind in ends:
        with_iteration = LIMITS[kind].dimensions + (kind is Kind.SHIM)
        if len(fold(permuted(pattern, inner).dims)) > with_iteration:
            return
    rest = tuple(index for index in rest if ends[0][0].dims[index][0] > 1)
    if not rest:
        yield inner
    for index in reversed(rest):
        yield from _shared_orders((index, *inner), tuple(i for i in rest if i != index), *ends)
