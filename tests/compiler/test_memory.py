"""Where a core's buffers lie."""

import pytest

from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.npu.device import L1_BANK_BYTES
from npubench.npu.dtypes import DType
from npubench.simulator.machine import Machine
from npubench.workloads.operations import Matmul


@pytest.mark.parametrize("tile", [(32, 32, 32), (64, 64, 32), (64, 64, 48), (128, 32, 16)])
def test_no_two_operands_share_a_bank_where_there_is_room(tile):
    options = Options(grid=(1, 1), tile=tile, depth_ab=2, depth_c=2)
    design = compile_design(Matmul(*tile, DType.BF16, DType.F32), options)
    launch = Machine(design.xclbin, design.insts).interpret([s.nbytes for s in design.buffers])
    (core,) = launch.cores.values()
    a, b, c = ({at // L1_BANK_BYTES for at in operand.addresses} for operand in core.operands)
    assert not (a & b or a & c or b & c)
