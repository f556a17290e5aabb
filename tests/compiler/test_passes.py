"""Each pass keeps which source address goes to which target address, in every fill."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from random import Random

import numpy as np
import pytest

from npubench.compiler.errors import IllegalError
from npubench.compiler.pipeline import compile_design
from npubench.compiler.program import ROLES
from npubench.npu.device import Kind
from tests.compiler.helpers import programs, streams
from tests.end_to_end.draws import draw_matmul, draw_pack


def logical(addresses, buffer, layout):
    """Undoes an L2 layout."""
    if layout == "padded":
        rows, columns = np.divmod(addresses, buffer.row + 16 // buffer.element_bytes)
        assert columns.max() < buffer.row
        return rows * buffer.row + columns
    rows, columns = np.divmod(addresses, buffer.row)
    return rows * buffer.row + (columns ^ rows % 2 * 16 // buffer.element_bytes)


def with_zeros(addresses, sizes, padded):
    """A zero that the memory tile adds has the address -1."""
    after = [(0, whole - size) for size, whole in zip(sizes, padded, strict=True)]
    return np.pad(addresses.reshape(-1, *sizes), [(0, 0), *after], constant_values=-1).ravel()


def pairs(program, layout):
    """For each connection, its elements as sorted (source fill, source, target fill, target)."""
    addresses, found = streams(program), {}
    for name, connection in program.connections.items():
        columns = []
        for role in ROLES:
            stream, buffer = addresses[name, role], program.buffer(name, role)
            is_join = layout == "xor" and connection.end(role).buffer.startswith("C")
            if buffer.kind is Kind.MEM and layout != "linear" and not is_join:
                stream = logical(stream, buffer, layout)
            if zeros := connection.end(role).zeros:
                stream = with_zeros(stream, *zeros)
            columns += np.arange(stream.size) * buffer.fills // stream.size, stream
        found[name] = np.array(columns)[:, np.lexsort(columns)]
    return found


@pytest.mark.parametrize(
    ("draws", "least"), [(40, 1), pytest.param(160, 5, marks=pytest.mark.slow)]
)
def test_every_pass_keeps_the_address_pairs(draws, least):
    changes = Counter()
    for seed in range(draws):
        random = Random(seed)
        if seed % 4:
            operation, options = draw_pack(random, most_elements=1 << 14)
        else:
            operation, options = draw_matmul(random, sizes=(1, 7, 16, 33, 48))
        if seed % 3 == 0:  # the sides that leave stride transfer something to do
            sides = {"pack_transpose": "source", "unpack_transpose": "target"}
            options = replace(options, **sides, stride_transfer=True)
        with suppress(IllegalError):
            stages = programs(compile_design(operation, options))
            layout, before = "linear", pairs(stages[0][1], "linear")
            for (_, earlier), (name, program) in pairwise(stages):
                layout = options.l2_layout if name == "l2_layout" else layout
                if (program.body, program.connections) != (earlier.body, earlier.connections):
                    changes[name] += 1
                    after = pairs(program, layout)
                    assert all(np.array_equal(after[c], before[c]) for c in before), (seed, name)
    assert len(changes) >= 6
    assert min(changes.values()) >= least, changes
