from itertools import product

import pytest

from npubench.errors import InputError
from npubench.npu.dtypes import DType
from npubench.workloads.operations import Matmul, Pack
from npubench.workloads.reader import from_text
from npubench.workloads.workload import from_operation

BF16, F32, I8, I16, I32 = DType
TYPE_PAIRS = [*product((BF16, F32), repeat=2), *product((I8, I16, I32), repeat=2)]
OPERATIONS = [
    *(Matmul(13, 19, 17, dtype, out) for dtype, out in TYPE_PAIRS),
    *(
        Matmul(4, 6, 8, I8, I32, *variant)
        for variant in product((None, 1, 3), (False, True), (False, True))
    ),
    Matmul(1, 1, 1, BF16, F32, b_transposed=True),
    *(Pack(op, (8, 12), dtype, (4, 2), (1, 0)) for op in ("pack", "unpack") for dtype in DType),
    *(Pack(op, (5, 6, 7, 8), I32, (4,), (2,), (3, 0, 2, 1)) for op in ("pack", "unpack")),
    Pack("pack", (4, 8), I32, outer_dims_perm=(1, 0)),
    Pack("copy", (64,), BF16),
]


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_template_reads_back_as_the_operation(operation):
    assert from_text(operation.mlir, "") == from_operation(operation)


@pytest.mark.parametrize(
    ("operation", "cause"),
    [
        (Matmul(8, 0, 8, I8, I32), "matmul 8x0x8 i8: every size must be at least 1"),
        (Matmul(8, 8, 8, I8, I32, batch=0), "at least 1"),
        (Matmul(8, 8, 8, I8, F32), "i8 cannot give f32; use one of i8, i16, i32"),
        (Matmul(8, 8, 2**21, BF16, F32), "limit of 1,048,576 for floats"),
        (Matmul(10**5, 10**5, 8, I8, I32), "100000x100000 is over the limit"),
        (Pack("pack", (8, 8), I8, (10**20,), (0,)), "over the limit"),
        (Pack("copy", (2,) * 5, I8), "rank 5"),
        (Pack("copy", (), I8), "rank 0"),
        (Pack("copy", (8,), I8, (2,), (0,)), "a copy takes no inner_tiles"),
        (Pack("pack", (8, 8), I8, (2, 2), (0,)), "differ in length"),
        (Pack("pack", (8, 8), I8, (0,), (0,)), "must all be at least 1"),
        (Pack("pack", (8, 8), I8, (2, 2), (1, 1)), "different dimensions from 0 to 1"),
        (Pack("unpack", (8, 8), I8, (2,), (2,)), "different dimensions from 0 to 1"),
        (Pack("pack", (8, 8), I8, (2,), (0,), (0, 0)), "not a permutation"),
    ],
)
def test_a_senseless_operation_is_refused(operation, cause):
    with pytest.raises(InputError, match=cause):
        from_operation(operation)
