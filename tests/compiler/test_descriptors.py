"""Whatever a pattern is cut into, the registers visit the same bytes in the same order."""

from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npubench.compiler.descriptors import addressing_fields, descriptors_for, fits
from npubench.compiler.errors import IllegalError
from npubench.compiler.pattern import Pattern, combine
from npubench.npu.bd import DIMENSIONS
from npubench.npu.device import Kind
from tests.compiler.helpers import as_hardware_runs, in_bytes, visit

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)

# Either side of each field's limit.
SIZES = [1, 2, 3, 4, 63, 64, 65, 255, 256, 257, 1023, 1024, 1031, 2062]
STRIDES = [0, 1, 2, 4, 7, 64, *(2**bits + extra for bits in (13, 17, 20) for extra in (0, 1))]


@st.composite
def patterns(draw, most=5000):
    dims = []
    for _ in range(draw(st.integers(1, 5))):
        room = most // prod(size for size, _ in dims)
        size = draw(st.sampled_from([size for size in SIZES if size <= room]))
        continued = [prod(dims[0])] * 3 if dims else [1] * 9
        dims.insert(0, (size, draw(st.sampled_from(continued + STRIDES))))
    return Pattern(draw(st.sampled_from([0, 4, 1001])), tuple(dims))


@seeded
@given(patterns(), st.sampled_from(Kind))
def test_cutting_keeps_the_sequence_within_every_field(pattern, kind):
    descriptors = descriptors_for(pattern, 4, kind)
    assert np.array_equal(as_hardware_runs(descriptors, kind), visit(pattern))
    assert fits(pattern, 4, kind) == (len(descriptors) == 1)


@seeded
@given(patterns(), st.sampled_from(Kind))
def test_a_strided_dimension_never_relies_on_a_wrap_of_0(pattern, kind):
    """The last dimension has no wrap field, and a linear transfer sets no field at all."""
    for descriptor in descriptors_for(pattern, 4, kind):
        fields = addressing_fields(descriptor.dims, descriptor.iteration, kind)
        wraps = fields.wraps[: DIMENSIONS[kind] - 1]
        if fields.d0_wrap or fields.d0_step > 1:
            assert all(wraps) or prod(filter(None, wraps)) == fields.length


@seeded
@given(patterns(most=1100), st.sampled_from([1, 2]), st.sampled_from([1, 4]))
def test_narrow_elements_move_if_and_only_if_they_make_whole_words(pattern, size, run):
    if run > 1:
        scaled = ((count, stride * run) for count, stride in pattern.dims)
        pattern = Pattern(pattern.base * run, (*scaled, (run, 1)))
    expected = in_bytes(visit(pattern), size)
    if expected.size % 4 == 0 and np.array_equal(in_bytes(expected[::4] // 4, 4), expected):
        words = as_hardware_runs(descriptors_for(pattern, size, Kind.SHIM), Kind.SHIM)
        assert np.array_equal(in_bytes(words, 4), expected)
    else:
        with pytest.raises(IllegalError, match="whole 32-bit words"):
            descriptors_for(pattern, size, Kind.SHIM)


@seeded
@given(patterns(), st.integers(1, 2000))
def test_the_two_parts_of_a_pattern_combine_into_it_again(whole, at):
    whole = whole.folded()
    (size, stride), *inner = whole.dims or ((2, 1),)
    at = 1 + at % (size - 1)
    first = Pattern(whole.base, ((at, stride), *inner))
    second = Pattern(whole.base + at * stride, ((size - at, stride), *inner))
    assert np.array_equal(visit(combine(first, second)), visit(first, second))


@pytest.mark.parametrize(
    ("dims", "kind", "bds"),
    [
        (((257, 0), (8, 1)), Kind.SHIM, 2),  # a repeat
        (((4, 0), (64, 4096), (3, 512), (5, 32), (8, 1)), Kind.SHIM, 1),  # around an iteration
        (((5, 0), (64, 4096), (3, 512), (5, 32), (8, 1)), Kind.SHIM, 2),
        (((3, 2**20 + 1), (8, 1)), Kind.SHIM, 3),  # a stride
        (((67, 4096), (1031, 1)), Kind.SHIM, 2),  # a prime size
        (((2**17, 1),), Kind.MEM, 2),  # a length
        (((2**14, 1),), Kind.CORE, 2),
    ],
)
def test_what_passes_a_field_takes_the_fewest_bds(dims, kind, bds):
    descriptors = descriptors_for(Pattern(0, dims), 4, kind)
    assert len(descriptors) == bds
    assert np.array_equal(as_hardware_runs(descriptors, kind), visit(Pattern(0, dims)))


@pytest.mark.parametrize("kind", Kind)
@pytest.mark.parametrize(
    "dims",
    [
        ((8, -1),),
        ((4, -64), (8, 1)),
        ((4, 64), (8, -2)),
        ((4, -4096), (3, 512), (5, 32), (8, 1)),  # where a shim would iterate
        ((2, 0), (4, -64), (8, 1)),
    ],
)
def test_no_field_holds_a_negative_stride(dims, kind):
    backwards = Pattern(1 << 14, dims)
    assert not fits(backwards, 4, kind)
    assert np.array_equal(
        as_hardware_runs(descriptors_for(backwards, 4, kind), kind), visit(backwards)
    )


def test_no_field_holds_a_negative_address():
    assert not fits(Pattern(-8, ((8, 1),)), 4, Kind.SHIM)
