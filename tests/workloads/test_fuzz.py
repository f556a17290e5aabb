"""Whatever is typed, the readers of models and patterns give a result or an InputError."""

import random
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from iree.compiler import ir

from npubench.errors import InputError
from npubench.workloads.parsing import parse
from npubench.workloads.transfer import Access

MODELS = [path.read_text() for path in sorted(Path(__file__).with_name("inputs").glob("*.mlir"))]
SIZES = ["0", "1", "3", "?", "4294967296", "9223372036854775807"]
TYPES = ["i1", "i4", "i64", "f16", "index", "ui8", "complex<f32>"]


def with_a_slip(text, chance):
    words = re.findall(r"[%@#!]?[\w.]+|\s+|.", text)
    at = chance.choice([at for at, word in enumerate(words) if not word.isspace()])
    words[at] = chance.choice(["", chance.choice(words), "?", "-1", "9" * 25])
    return "".join(words)


def with_another_size_or_type(text, chance):
    """Everywhere, so that it mostly still parses."""
    size, dtype = r"(?<=[<x\[ ])%s(?=[x\],])", r"(?<=[x <])%s\b"
    place, kind, others = chance.choice([(size, r"\d+", SIZES), (dtype, r"(?:bf|f|i)\d+", TYPES)])
    return re.sub(
        place % chance.choice(re.findall(place % kind, text)), chance.choice(others), text
    )


def test_a_slip_in_a_model_never_ends_the_process():
    context, chance, parsed = ir.Context(), random.Random(0), 0
    for _ in range(500):
        with suppress(InputError):
            parsed += bool(parse(with_a_slip(chance.choice(MODELS), chance), context))
    assert 0 < parsed < 250


@pytest.mark.parametrize("axes", ["[1, ?]", "[1 0]", "[1, 0", "1, 0", f"[{'9' * 25}, 0]", "[1,]"])
def test_a_slip_in_a_list_of_axes_is_named(read, axes):
    (text,) = (text for text in MODELS if "permutation = [1, 0]" in text)
    with pytest.raises(InputError, match="line 7: permutation takes a list of numbers"):
        read(text.replace("[1, 0]", axes))


def test_any_size_and_type_gives_workloads_or_a_reason(read):
    chance, endings = random.Random(0), Counter()
    for _ in range(40):
        try:
            model = read(with_another_size_or_type(chance.choice(MODELS), chance))
        except InputError:
            endings["refused"] += 1
        else:
            endings["read"] += 1
            assert all(min(each.workload.operation.shape) > 0 for each in model.occurrences)
    assert min(endings["read"], endings["refused"]) > 3


def test_a_pattern_with_a_slip_is_refused_or_means_its_own_numbers():
    chance, read = random.Random(0), 0
    for _ in range(1000):
        text = list("[0, 1] [4, 8] [16, 2]")
        text[chance.randrange(len(text))] = chance.choice(["", *"[],-+ 07x.\0\xa0٣", "9" * 30])
        with suppress(InputError):
            access = Access.parse(text := "".join(text))
            numbers = [*access.offsets, *access.sizes, *access.strides]
            assert numbers == [int(word) for word in re.findall(r"\d+", text)]
            last = np.dot(np.add(access.offsets, access.sizes) - 1, access.strides)
            assert access.extent == last + 1
            read += 1
    assert 100 < read < 900
