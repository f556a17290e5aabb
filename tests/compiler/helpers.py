"""Enumerates what patterns, BDs and programs do, without the compiler's own arithmetic."""

from itertools import product

import numpy as np

from npubench.compiler.descriptors import addressing_fields
from npubench.compiler.pattern import Pattern
from npubench.compiler.program import ROLES, Buffer, Connection, End, Loop, Program
from npubench.npu import bd
from npubench.npu.device import Kind, Tile


def pattern(vector):
    base = sum(o * s for o, s in zip(vector["offsets"], vector["strides"], strict=True))
    return Pattern(base, tuple(zip(vector["sizes"], vector["strides"], strict=True)))


def visit(*patterns):
    """The addresses of these patterns, one after another."""
    parts = []
    for base, dims in patterns:
        indices = np.indices([size for size, _ in dims] + [1]).reshape(len(dims) + 1, -1)
        parts.append(base + np.array([stride for _, stride in dims] + [0]) @ indices)
    return np.concatenate(parts)


def same(first, second):
    return np.array_equal(visit(first), visit(second))


def rank(pattern):
    return sum(size > 1 for size, _ in pattern.dims)


def as_hardware_runs(descriptors, kind):
    """The words that the BDs visit, read back from their registers."""
    parts = []
    for descriptor in descriptors:
        assert 1 <= descriptor.runs <= (256 if kind is Kind.SHIM else 1)
        fields = addressing_fields(descriptor.dims, descriptor.iteration, kind)
        fields = bd.decode(kind, bd.encode(kind, fields))
        position, once = np.arange(fields.length), 0
        for wrap, step in zip((*fields.wraps, 0), fields.steps, strict=True):
            position, index = np.divmod(position, wrap or 1 << 40)
            once = once + index * step
        steps = np.arange(descriptor.runs) % fields.iteration_wrap * fields.iteration_step
        parts.append(np.add.outer(descriptor.base + steps, once).ravel())
    return np.concatenate(parts)


def in_bytes(addresses, size):
    return np.add.outer(addresses * size, np.arange(size)).ravel()


def unrolled(nodes, values=None):
    """Each transfer that the nodes make, in order, with its pattern on that trip."""
    for node in nodes:
        if isinstance(node, Loop):
            for value in node.values:
                yield from unrolled(node.body, {**(values or {}), node.variable: value})
        else:
            offset = sum(values[variable] * stride for variable, stride in node.steps)
            yield node, node.pattern._replace(base=node.pattern.base + offset)


def programs(design):
    """The stages before scheduling."""
    return [(name, form) for name, form in design.stages if isinstance(form, Program)]


def streams(program):
    """For each connection and role, every address of a launch."""
    patterns = {}
    for transfer, on_this_trip in unrolled(program.body):
        patterns.setdefault((transfer.connection, transfer.role), []).append(on_this_trip)
    found = {end: visit(*parts) for end, parts in patterns.items()}
    for name, role in product(program.connections, ROLES):
        if lap := program.connections[name].end(role).lap:
            found[name, role] = np.tile(visit(*lap), program.buffer(name, role).fills)
    return found


def one_connection(body, kinds=(Kind.SHIM, Kind.MEM), element_bytes=4, op="copy"):
    """A program whose only connection is `link`."""
    buffers = {
        r: Buffer(kind, 1 << 30, element_bytes) for r, kind in zip(ROLES, kinds, strict=True)
    }
    ends = (End(role, (Tile(0, list(Kind).index(buffers[role].kind)),)) for role in ROLES)
    return Program(buffers, {"link": Connection(op, *ends)}, tuple(body))
