"""A `Design` through the real XRT."""

import gc
from pathlib import Path

import numpy as np
import pytest

import npubench
from tests.simulator.handmade import through_l2
from tests.test_design import delay_line, delayed, load
from tests.xrt.faulty_npu import Fault

SOURCE = np.arange(64, dtype=np.int32)


def test_it_is_measured_and_stays_loaded_in_one_process(virtual_npu, tmp_path):
    npu, design = virtual_npu(), load(delay_line(), tmp_path)
    assert delayed(design, 1, 2, xrt_python=npu.python) == [7, 7]
    assert delayed(design, 3, 4, xrt_python=npu.python) == [1, 2]
    larger = np.full(3, 9, np.int32)
    result = design.launch(SOURCE, larger, np.zeros(0), backend="xrt", xrt_python=npu.python)
    assert larger.tolist() == [7, 7, 9]
    assert (result.backend, result.latency_source, result.core_check) == ("xrt", "measured", None)
    assert (len(npu.firmware.log), len(npu.firmware.pids), npu.most_contexts) == (3, 1, 1)
    (pid,) = npu.firmware.pids
    del design
    gc.collect()
    assert not Path(f"/proc/{pid}").exists()


def test_a_hang_comes_with_the_simulators_diagnosis(virtual_npu, tmp_path):
    design, target = load(through_l2(free=0), tmp_path), np.ones(64, np.int32)
    with pytest.raises(npubench.LaunchError, match=r"TIMEOUT.*simulator says: deadlock") as hang:
        design.launch(SOURCE, target, backend="xrt", xrt_python=virtual_npu().python)
    assert hang.value.status == "timeout" and target.all()


def test_a_launch_after_a_failure_starts_afresh(virtual_npu, tmp_path):
    npu, target = virtual_npu("npu1", Fault("kill", design=1)), np.zeros(64, np.int32)
    with load(through_l2(), tmp_path) as design:
        with pytest.raises(npubench.LaunchError, match="died of signal 9"):
            design.launch(SOURCE, target, xrt_python=npu.python)
        design.launch(SOURCE, target, xrt_python=npu.python)
    assert np.array_equal(target, SOURCE)


def test_another_devices_design_is_simulated_or_refused(virtual_npu, tmp_path):
    npu, design = virtual_npu("npu4"), load(through_l2(), tmp_path)
    assert design.launch(SOURCE, SOURCE.copy(), xrt_python=npu.python).latency_source == "model"
    with pytest.raises(RuntimeError, match="the binary is for npu1, and this NPU is an npu4"):
        design.launch(SOURCE, SOURCE.copy(), backend="xrt", xrt_python=npu.python)
