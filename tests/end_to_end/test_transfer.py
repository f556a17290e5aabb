"""A transfer against a plain enumeration of its addresses."""

import re
from itertools import product
from random import Random

import numpy as np
import pytest

import npubench
from npubench.compiler.errors import IllegalError
from npubench.compiler.options import Options
from npubench.compiler.pipeline import compile_design
from npubench.compiler.program import walk
from npubench.npu.dtypes import DType
from npubench.simulator.machine import Machine
from npubench.workloads.check import Arithmetic, check, poison
from npubench.workloads.places import may_overlap
from npubench.workloads.transfer import Access, PatternTransfer
from npubench.workloads.trials import Trial, make_trials
from npubench.workloads.workload import from_operation
from tests.compiler.helpers import programs
from tests.end_to_end.oracle import random_bits

REVIEWED = "[0,0,0,0] [3,2,32,32] [64,32,128,1]"


def transfer(pattern, **keys):
    return PatternTransfer.from_keys({"pattern": pattern, **keys})


def addresses(access):
    indices = product(*map(range, access.sizes))
    return np.array([np.dot(np.add(access.offsets, index), access.strides) for index in indices])


def expected(operation, source):
    """As bits."""
    source, in_dram = source.view(f"u{source.itemsize}"), addresses(operation.pattern)
    in_l2 = addresses(operation.l2_pattern) if operation.l2_pattern else np.zeros(1)
    stored = np.arange(in_dram.size).reshape(-1, in_l2.size)[:, np.argsort(in_l2)].ravel()
    if operation.direction == "read":
        return source[in_dram[stored]]
    output = np.zeros(operation.output_shape, source.dtype)
    for address, value in zip(in_dram, source[np.argsort(stored)], strict=True):
        output[address] = value
    return output


def shim_reads(operation, **keys):
    program = programs(compile_design(operation, Options(**keys)))[-1][1]
    return [str(t.pattern) for t, _ in walk(program.body) if t.role == "source"]


def draw(random):
    dtype = random.choice([DType.I32, DType.I32, DType.BF16, DType.I8])
    word, rank = 4 // dtype.bytes, random.randint(0, 4)
    sizes = [*(random.choice([1, 2, 3, 4, 5]) for _ in range(rank)), word * random.choice([1, 6])]
    strides = [*(word * random.choice([0, 1, 6, 12, 40, 300]) for _ in range(rank)), 1]
    offsets = [*(random.randint(0, 2) for _ in range(rank)), word * random.randint(0, 2)]
    keys = {"dtype": dtype, "direction": random.choice(["read", "write"])}
    if random.random() < 0.6:
        fill = sizes[random.randint(0, rank) :]
        steps, span = [0] * (len(fill) - 1) + [1], fill[-1]
        for axis in random.sample(range(len(fill) - 1), len(fill) - 1):
            steps[axis] = span + word * random.randint(0, 1)
            span = steps[axis] * fill[axis]
        keys["l2_pattern"] = f"{fill} {steps}"
    operation = transfer(f"{offsets} {sizes} {strides}", **keys)
    switches = ("stride_transfer", "subsumption", "fold_waits", "chain_bds")
    may_share = operation.direction == "read" or not may_overlap(operation.pattern.dims)
    return operation, Options(
        columns=random.choice([None, 3]) if may_share else None,
        **{switch: random.random() < 0.5 for switch in switches},
    )


@pytest.mark.parametrize("seeds", [range(20), pytest.param(range(20, 200), marks=pytest.mark.slow)])
def test_random_patterns_move_the_right_elements(seeds):
    for seed in seeds:
        operation, options = draw(Random(seed))
        operation.validate()
        design = compile_design(operation, options)
        source = random_bits(np.random.default_rng(seed), *operation.input_tensors[0])
        output = np.zeros(design.buffers[1].nbytes, np.uint8)
        machine = Machine(design.xclbin, design.insts, jitter=seed)
        machine.launch([design.buffers[0].to_buffer(source), output])
        assert output.tobytes() == expected(operation, source).tobytes(), (operation, options)


@pytest.mark.slow
@pytest.mark.parametrize("direction", ["read", "write"])
@pytest.mark.parametrize("dtype", [DType.BF16, DType.I8, DType.F32])
def test_the_reference_follows_overlaps_gaps_and_the_order_in_l2(direction, dtype):
    keys = {"l2_pattern": "[3,5,7,64] [70,1500,210,1]", "direction": direction, "dtype": dtype}
    operation = transfer("[1,0,0,0,4] [2,3,5,7,64] [0,32,1000,100,1]", **keys)
    for trial in make_trials(from_operation(operation), seed=0):
        assert trial.expected.tobytes() == expected(operation, *trial.inputs).tobytes()


@pytest.mark.slow
@pytest.mark.parametrize("direction", ["read", "write"])
def test_the_reference_follows_runs_that_are_shorter_than_a_vector(direction):
    keys = {"l2_pattern": "[3,2,4] [4,12,1]"} if direction == "write" else {}
    operation = transfer("[2,3,2,3,2,4] [1000,300,100,30,10,1]", direction=direction, **keys)
    for trial in make_trials(from_operation(operation), seed=0):
        assert trial.expected.tobytes() == expected(operation, *trial.inputs).tobytes()


def test_stride_transfer_lengthens_the_runs_of_one_fill():
    assert shim_reads(transfer(REVIEWED)) == ["[0,0,0] [6,32,32] [32,128,1]"]
    assert shim_reads(transfer(REVIEWED), stride_transfer=True) == ["[0,0] [32,192] [128,1]"]


def test_an_overlapping_write_keeps_its_order():
    write = transfer(REVIEWED, direction="write")
    assert compile_design(write, Options(stride_transfer=True)).rewrites["stride_transfer"] == 0
    with pytest.raises(IllegalError, match="would race"):
        compile_design(write, Options(columns=2))


def test_a_write_into_a_gap_is_wrong():
    write = transfer("[2,2] [4,1]", direction="write")
    right = np.array([1, 2, 0, 0, 3, 4], np.int32)
    trial = Trial(write, (right[right > 0],), right, exact=True)
    assert (poison(trial) == right).tolist() == [False, False, True, True, False, False]
    assert check(trial, np.array([1, 2, 3, 0, 3, 4], np.int32), Arithmetic()).wrong == 1


@pytest.mark.slow
def test_a_sweep_is_checked_and_ranked(tmp_path):
    keys = {"op": "transfer", "pattern": REVIEWED, "stride_transfer": [False, True]}
    rows = npubench.run({"workload": [keys]}, backend="sim", results=tmp_path)
    assert list(rows.status) == ["ok", "ok"] and list(rows.checks) == [2, 2]
    assert list(rows.bytes_read) == [6144 * 4] * 2
    assert list(rows.gb_per_s * rows.latency_us) == pytest.approx([2 * 6144 * 4 / 1000] * 2)
    assert list(rows.stride_transfer_rewrites) == [0, 1]


def test_spellings_are_one():
    forms = ["[0,0] [4,8] [16,1]", " [0, 0], [4, 8], [16, 1] ", "[4 8][16 1]"]
    assert {str(Access.parse(form)) for form in forms} == {forms[0]}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (["pattern=[0,0] [4,8] [-16,1]"], "stride -16 is negative"),
        (["pattern=[-1] [4] [1]"], "offset -1 is negative"),
        (["pattern=[0] [0] [1]"], "at least 1"),
        (["pattern=[0,0] [99999,99999] [0,1]"], "visits 9,999,800,001 elements, over the limit"),
        (["pattern=[0] [2] [999999999999]"], "spans 1,000,000,000,000 elements, over the limit"),
        ([f"pattern=[0] [{'9' * 5000}] [1]"], "5000 digits"),
        (["pattern=[0] [4,8] [1]"], "differ in length"),
        (["pattern=[0] [1.5] [1]"], "'1.5' is not a whole number"),
        (["pattern=4x8"], 'write "[offsets] [sizes] [strides]"'),
        (["pattern=[] [] []"], "0 dimensions"),
        (["pattern=[8] [1]", "shape=4"], "the shape holds 4"),
        (["pattern=[8] [1]", "l2_pattern=[3] [1]"], "no whole number of fills"),
        (["pattern=[8] [1]", "l2_pattern=[2,4] [2,1]"], "must not overlap"),
        ([], "needs a pattern"),
    ],
)
def test_bad_patterns_are_refused(cli, keys, cause):
    finished = cli("run", "none", "--set=op=transfer", *(f"--set={key}" for key in keys))
    assert finished.status == 2 and cause in finished.err


@pytest.mark.parametrize(
    ("operation", "cause"),
    [
        (transfer("[8,8] [1,8]", dtype=DType.I8), "whole 32-bit words"),
        (transfer("[134217728,2] [2,0]"), "the control code needs"),
        (transfer("[268435399] [1]"), "fills of 4 bytes, over the limit"),
        (transfer("[3,4] [8,1]", l2_pattern="[6] [1]"), "inner dimensions"),
        (transfer("[200000] [1]", l2_pattern="[200000] [1]"), "L2 memory holds"),
    ],
)
def test_what_no_dma_can_do_is_illegal(operation, cause):
    with pytest.raises(IllegalError, match=re.escape(cause)):
        compile_design(operation, Options())
