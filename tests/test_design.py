"""`npubench.load`, and launches on the caller's own arrays."""

import re
from pathlib import Path

import numpy as np
import pytest

import npubench
from npubench.npu import txn
from tests.simulator.handmade import (
    READ,
    WRITE,
    Binary,
    into_l2,
    l2_bd,
    loopback,
    out_of_l2,
    through_l2,
)


def load(binary, folder):
    return npubench.load(*binary.save(folder))


def delay_line():
    """Each launch gives back the two words that the one before it took. The first gives 7, 7."""
    binary = Binary()
    binary.route(READ, into_l2(0))
    binary.route(out_of_l2(0), WRITE)
    binary.store(0, 0, 0, 7, 7)
    binary.lock(0, 1)
    binary.lock(1, 1)
    binary.ring(into_l2(0), 0, l2_bd(0, 2, 0, 1), l2_bd(2, 2, 0, 1))
    binary.ring(out_of_l2(0), 2, l2_bd(2, 2, 1, 0), l2_bd(0, 2, 1, 0))
    binary.send(2, token=True)
    binary.receive(2)
    binary.wait(READ)
    binary.wait(WRITE)
    return binary


def delayed(design, *words, **keywords):
    output = np.zeros(2, np.int32)
    design.launch(np.array(words, np.int32), output, **keywords)
    return output.tolist()


def test_outputs_are_written_in_place_and_the_latency_is_called_modelled(tmp_path):
    design = load(through_l2(), tmp_path)
    assert isinstance(design, npubench.Design)
    assert (design.device, design.buffer_bytes) == ("npu1", (256, 256))
    source, whole = np.linspace(0, 1, 64, dtype=np.float32), np.full((10, 8), -1, np.float32)
    source.setflags(write=False)
    result = design.launch(source, whole[1:], np.zeros(0), backend="sim")
    assert whole.ravel().tolist() == [-1] * 8 + source.tolist() + [-1] * 8
    assert isinstance(result, npubench.LaunchResult) and result.latency_us > 0
    assert (result.latency_source, result.backend, result.core_check) == ("model", "sim", None)


def test_it_stays_loaded_until_it_is_closed(tmp_path):
    with load(delay_line(), tmp_path) as design:
        assert delayed(design, 1, 2, backend="sim") == [7, 7]
        assert delayed(design, 3, 4, backend="sim") == [1, 2]
    assert delayed(design, 5, 6, backend="sim") == [7, 7]


def test_the_sizes_follow_strides_iterations_and_chains(tmp_path):
    binary = loopback()
    binary.shim_bd(1, argument=5, length=1, at=(1 << 29) + 3)  # with the base of host memory
    binary.send(2, runs=2, d0_step=5, iteration_wrap=8, iteration_step=10, use_next=1, next_bd=1)
    binary.push(READ, 0)
    binary.receive(9, argument=2, at=1)
    binary.wait(WRITE)
    design = load(binary, tmp_path)
    assert design.buffer_bytes == (4 * 26, 0, 4 * 10, 0, 0, 4 * 4)
    buffers = [np.arange(size // 4, dtype=np.int32) for size in design.buffer_bytes]
    design.launch(*buffers, backend="sim")
    assert buffers[2].tolist() == [0, 0, 5, 3, 10, 15, 3, 20, 25, 3]


GOOD = np.zeros(64, np.int32)


@pytest.mark.parametrize(
    ("buffers", "message"),
    [
        ((GOOD,), r"2 buffers of at least \(256, 256\) bytes, and got 1"),
        ((GOOD,) * 6, "and got 6"),
        ((GOOD, GOOD[1:]), "buffer 1 must have at least 256 bytes, and has 252"),
        (([0] * 64, GOOD), "buffer 0 must be a numpy array, not list"),
        ((GOOD.astype(object), GOOD), "must hold numbers"),
        ((GOOD.reshape(8, 8).T, GOOD), "must be C-contiguous"),
        ((GOOD, np.frombuffer(bytes(256))), "buffer 1 is an output, and must be writeable"),
    ],
)
def test_a_wrong_buffer_is_told_what_is_expected(tmp_path, buffers, message):
    with pytest.raises(ValueError, match=message):
        load(through_l2(), tmp_path).launch(*buffers, backend="sim")


def test_a_wrong_file_or_back_end_is_a_value_error(tmp_path):
    binary = through_l2()
    xclbin, insts = binary.save(tmp_path)
    with pytest.raises(ValueError, match="not a control stream"):
        npubench.load(insts, xclbin)
    with pytest.raises(ValueError, match="did you mean 'sim'"):
        npubench.load(xclbin, insts).launch(GOOD, GOOD, backend="simm")
    binary.control = [
        op._replace(argument=1 << 31) if isinstance(op, txn.Patch) else op for op in binary.control
    ]
    with pytest.raises(ValueError, match="more than a kernel has"):
        load(binary, tmp_path)


def test_a_hang_says_who_waits_for_whom_and_leaves_the_arrays_alone(tmp_path):
    target = np.ones(64, np.int32)
    with pytest.raises(npubench.LaunchError, match=r"deadlock.*waits for lock 0") as raised:
        load(through_l2(drain={"release_value": 0}), tmp_path).launch(GOOD, target, backend="sim")
    assert raised.value.status == "timeout" and target.all()


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/prebuilt.md").read_text()
    (example,) = re.findall(r"```py\n(.*?)```", page, re.DOTALL)
    (tmp_path / "build").mkdir()
    through_l2().save(tmp_path / "build")[0].rename(tmp_path / "build/final.xclbin")
    monkeypatch.chdir(tmp_path)
    exec(example.replace("target)", "target, backend='sim')"), names := {})
    assert names["target"].tolist() == list(range(64))
