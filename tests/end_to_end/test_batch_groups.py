"""Several grids side by side, each with its share of a batch."""

import pytest

from npubench.compiler.errors import IllegalError
from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.npu.dtypes import DType
from npubench.workloads.operations import Matmul
from tests.end_to_end.oracle import right_design

BATCH = Matmul(40, 24, 16, DType.I8, DType.I32, batch=16)


@pytest.mark.parametrize(
    ("groups", "grid"), [(2, (4, 8)), (4, (2, 4)), (8, (1, 8)), (2, None), (7, (1, 7))]
)
def test_groups_compute_their_own_part_of_the_batch(groups, grid):
    right_design(BATCH, device="npu4", batch_groups=groups, grid=grid)


@pytest.mark.parametrize(
    ("keys", "rule"),
    [
        ({"batch_groups": 17}, "more than the batch of 16"),
        ({"batch_groups": 2, "grid": (1, 3)}, "does not divide the grid's 3 columns"),
        ({"batch_groups": 4, "grid": (4, 4)}, "needs 16 columns"),
        ({"batch_groups": 16}, "needs 16 columns"),
    ],
)
def test_groups_that_do_not_suit_are_illegal(keys, rule):
    with pytest.raises(IllegalError, match=rule):
        compile_design(BATCH, Options(device="npu4", **keys))
