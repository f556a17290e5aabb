"""Each pass keeps which source address goes to which target address, in every fill."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from random import Random

import numpy as np
import pytest

from npubench.compiler.errors import IllegalError, VerificationError
from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.compiler.program import ROLES, map_patterns
from npubench.compiler.verify import verify
from npubench.npu.device import Kind
from npubench.npu.dtypes import DType
from npubench.workloads.operations import Pack
from tests.compiler.helpers import streams
from tests.end_to_end.draws import draw_matmul, draw_pack


def logical(addresses, buffer, layout):
    """Undoes an L2 layout."""
    if layout == "padded":
        rows, columns = np.divmod(addresses, buffer.row + 16 // buffer.element_bytes)
        assert columns.max() < buffer.row
        return rows * buffer.row + columns
    rows, columns = np.divmod(addresses, buffer.row)
    return rows * buffer.row + (columns ^ rows % 2 * 16 // buffer.element_bytes)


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
            columns += np.arange(stream.size) * buffer.fills // stream.size, stream
        found[name] = np.array(columns)[:, np.lexsort(columns)]
    return found


def test_every_pass_keeps_the_address_pairs():
    changes = Counter()
    for seed in range(160):
        random = Random(seed)
        if seed % 4:
            operation, options = draw_pack(random, most_elements=1 << 14)
        else:
            operation, options = draw_matmul(random, sizes=(1, 7, 16, 33, 48))
        if seed % 3 == 0:  # the sides that leave stride transfer something to do
            sides = {"pack_transpose": "source", "unpack_transpose": "target"}
            options = replace(options, **sides, stride_transfer=True)
        with suppress(IllegalError):
            stages = compile_design(operation, options).stages
            layout, before = "linear", pairs(stages[0][1], "linear")
            for (_, earlier), (name, program) in pairwise(stages):
                layout = options.l2_layout if name == "l2_layout" else layout
                if (program.body, program.connections) != (earlier.body, earlier.connections):
                    changes[name] += 1
                    after = pairs(program, layout)
                    assert all(np.array_equal(after[c], before[c]) for c in before), (seed, name)
    assert len(changes) >= 6
    assert min(changes.values()) >= 5, changes


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda pattern: pattern._replace(base=pattern.base + 1), "leaves its buffer"),
        (lambda pattern: pattern._replace(dims=((2, 0), *pattern.dims)), "reads 128 .* writes 64"),
    ],
)
def test_the_verifier_names_the_pass_that_broke_a_program(damage, message):
    _, program = compile_design(Pack("copy", (64,), DType.I32), Options()).stages[-1]
    body = map_patterns(
        program.body, lambda t: damage(t.pattern) if t.role == "source" else t.pattern
    )
    with pytest.raises(VerificationError, match=f"after my_pass, .*{message}"):
        verify(replace(program, body=body), after="my_pass")
