import numpy as np
import pytest

from npubench.compiler.descriptors import LIMITS
from npubench.compiler.errors import IllegalError
from npubench.compiler.passes.l2_layout import chain, lay_out_pattern
from npubench.compiler.pattern import Pattern
from npubench.compiler.program import Buffer
from npubench.npu.device import Kind
from tests.compiler.helpers import pattern, visit
from tests.compiler.published_swizzle import swizzle_for
from tests.vectors import load

CASES = load("swizzle")["cases"]


def cases(wanted):
    return pytest.mark.parametrize("case", [*filter(wanted, CASES)], ids=lambda case: case["name"])


def swizzle_of(case):
    keys = ("cols", "elem_bits", "line_bytes", "vector_bits", "access_elems")
    return swizzle_for(*(case[key] for key in keys))


def swizzled_rows(rows, row, element_bytes):
    buffer = Buffer(Kind.MEM, rows * row, element_bytes, row=row)
    return visit(*lay_out_pattern(Pattern(0, ((rows * row, 1),)), buffer, "xor"))


def stored_addresses(case):
    every = np.arange(case["rows"] * case["cols"])
    return swizzle_of(case).stored(every).reshape(case["rows"], case["cols"])


@cases(lambda case: case["expect"] == "apply")
def test_each_row_is_permuted_as_published(case):
    swizzle, stored = swizzle_of(case), stored_addresses(case)
    assert (swizzle.mask, swizzle.shift) == (case["mask"], case["shift"])
    rows, columns = np.indices(stored.shape)
    xor = np.array(case["xor_by_row"])[rows % len(case["xor_by_row"])]
    assert np.array_equal(stored, rows * case["cols"] + (columns ^ xor))
    for row, column, expected in case["samples"]:
        assert stored[row, column] == row * case["cols"] + expected
    assert np.array_equal(swizzle.stored(stored.ravel()), np.arange(stored.size))


@cases(lambda case: case["expect"] == "skip")
def test_short_rows_are_left_alone(case):
    assert swizzle_of(case) is None


@cases(lambda case: case["expect"] in ("refuse", "either"))
def test_a_swizzle_that_could_lose_elements_is_refused(case):
    rules = {
        "wider than": "an access takes",
        "power of two": "leave a row",
        "shorter": "holds none",
    }
    (rule,) = (words for reason, words in rules.items() if reason in case["reason"])
    with pytest.raises(IllegalError, match=rule):
        swizzle_of(case)


@cases(lambda case: "column_chain" in case)
def test_a_column_takes_one_pattern_of_so_many_dimensions(case):
    groups = np.hsplit(stored_addresses(case), len(case["column_chain"]))
    in_a_memory_tile = 0
    for group, expected in zip(groups, case["column_chain"], strict=True):
        (found,) = chain(group.ravel(), case["column_chain_dims"])
        assert np.array_equal(visit(found), visit(pattern(expected)))
        links = [*chain(group.ravel(), LIMITS[Kind.MEM].dimensions)]
        assert np.array_equal(visit(*links), group.ravel())
        assert all(stride > 0 for link in (found, *links) for _, stride in link.dims)
        in_a_memory_tile += len(links)
    assert (in_a_memory_tile == len(groups)) == (case["column_chain_dims"] <= 4)


@pytest.mark.parametrize("element_bytes", [1, 2, 4])
@pytest.mark.parametrize("row_bytes", [32, 64, 96])
def test_the_l2_layout_swaps_neighbouring_16_bytes_on_odd_rows(element_bytes, row_bytes):
    row = row_bytes // element_bytes
    expected = np.arange(6 * row).reshape(6, -1, 2, 16 // element_bytes)
    expected[1::2] = expected[1::2, :, ::-1].copy()
    assert np.array_equal(swizzled_rows(6, row, element_bytes), expected.ravel())
    published = swizzle_for(row, 8 * element_bytes, line_bytes=32, vector_bits=128, most_bits=1)
    assert np.array_equal(published.stored(np.arange(6 * row)), expected.ravel())


@pytest.mark.parametrize("row_bytes", [4, 8, 16, 24, 48, 72])
def test_the_l2_layout_refuses_rows_that_are_not_made_of_pairs(row_bytes):
    with pytest.raises(IllegalError, match="xor"):
        swizzled_rows(2, row_bytes // 4, 4)


def test_one_bit_takes_four_bds_by_row_and_two_by_column():
    buffer = Buffer(Kind.MEM, 32 * 8, 4, row=8)
    by_row, by_column = ((256, 1),), ((2, 4), (32, 8), (4, 1))
    assert len(lay_out_pattern(Pattern(0, by_row), buffer, "xor")) == 4
    assert len(lay_out_pattern(Pattern(0, by_column), buffer, "xor")) == 2
