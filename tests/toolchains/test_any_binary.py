"""Binaries that any MLIR function describes, or only the sizes of their buffers."""

import shlex

import pytest

import npubench
from tests.simulator.handmade import READ, READ_1, WRITE, WRITE_1, loopback

FILES = {"xclbin": "design.xclbin", "insts": "insts.bin"}
TRANSPOSE = """func.func @f(%a: tensor<8x4xi32>, %out: tensor<4x8xi32>) -> tensor<4x8xi32> {
  %r = linalg.transpose ins(%a : tensor<8x4xi32>) outs(%out : tensor<4x8xi32>) permutation = [1, 0]
  return %r : tensor<4x8xi32>
}"""
# The second half of its first argument, and its second argument.
TWO_RESULTS = """func.func @f(%a: tensor<16xbf16>, %b: i32) -> (tensor<8xbf16>, tensor<i32>) {
  %half = tensor.extract_slice %a[8] [8] [1] : tensor<16xbf16> to tensor<8xbf16>
  %same = tensor.from_elements %b : tensor<i32>
  return %half, %same : tensor<8xbf16>, tensor<i32>
}"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def transposer():
    binary = loopback()
    binary.send(32, d0_wrap=8, d0_step=4)
    binary.receive(32)
    binary.wait(WRITE)
    return binary


def two_lanes():
    """Its arguments are the second output, the first input, the first output, the second input."""
    binary = loopback()
    binary.route(READ_1, WRITE_1)
    binary.send(4, READ, number=0, argument=1, at=4)
    binary.send(1, READ_1, number=1, argument=3)
    binary.receive(4, WRITE, number=2, argument=2)
    binary.receive(1, WRITE_1, number=3, argument=0)
    binary.wait(WRITE)
    binary.wait(WRITE_1)
    return binary


def run(folder, binary, text=None, **keys):
    binary.save(folder)
    if text:
        (folder / "f.mlir").write_text(text)
        keys["mlir"] = "f.mlir"
    (row,) = npubench.run({"workload": [{**FILES, **keys}]}, backend="sim").itertuples()
    return row


def test_a_function_says_what_a_binary_computes(folder):
    row = run(folder, transposer(), TRANSPOSE)
    assert (row.status, row.checks, row.op, row.detail) == ("ok", 2, "dispatch", "")


@pytest.mark.slow
def test_each_of_several_results_is_checked_and_a_failure_replays(folder, cli):
    args = "output1,input0,output0,input1"
    assert run(folder, two_lanes(), TWO_RESULTS, args=args).status == "ok"
    assert run(folder, two_lanes(), TWO_RESULTS, args=["D", "A", "C", "B"]).status == "ok"
    doubled = TWO_RESULTS.replace(
        "%same = tensor.from_elements %b",
        "%twice = arith.addi %b, %b : i32\n%same = tensor.from_elements %twice",
    )
    row = run(folder, two_lanes(), doubled, args=args)
    assert row.status == "mismatch"
    assert "in output1, 1 of 1 elements are wrong" in row.detail
    replayed = cli("replay", row.evidence, "--backend", "sim")
    assert (replayed.status, "in output1" in replayed.out) == (1, True)


@pytest.mark.slow
def test_with_only_sizes_it_is_timed_and_says_that_it_was_not_checked(folder, cli):
    row = run(folder, transposer(), args=[128, 128])
    assert (row.status, row.checks, row.op, row.args) == ("ok", 0, "binary", "128,128")
    assert row.detail.startswith("not checked")
    assert (row.bytes_read, row.shim_tasks, row.latency_us > 0) == (128, 2, True)
    again = cli(*shlex.split(row.command)[1:])
    assert (again.status, "not checked" in again.out) == (0, True)
    assert npubench.load_results().case_id.nunique() == 1
    assert cli("report").status == 0


@pytest.mark.slow
def test_a_buffer_that_is_too_small_is_an_error_that_replays(folder, cli):
    row = run(folder, transposer(), args="128,64")
    assert (row.status, "of argument 1 are out of bounds" in row.detail) == ("error", True)
    assert "out of bounds" in cli("replay", row.evidence, "--backend", "sim").out


def test_the_shape_of_other_workloads_does_not_describe_it(folder):
    transposer().save(folder)
    matrix = {"axes": {"shape": "8x8x8", "dtype": "i8"}, "workload": [{**FILES, "args": "128,128"}]}
    assert list(npubench.run(matrix, backend="sim").op) == ["binary"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "say what the binary computes"),
        ({"args": "A,128"}, "'A' is no size of a buffer"),
        ({"args": "128,0"}, "'0' is no size of a buffer"),
        ({"text": TRANSPOSE, "args": "128,128"}, "must name input and output once each"),
        ({"text": TWO_RESULTS, "args": "output"}, "input0, input1, output0 and output1"),
    ],
)
def test_a_description_that_falls_short_is_refused(folder, keys, message):
    with pytest.raises(ValueError, match=message):
        run(folder, transposer(), **keys)
