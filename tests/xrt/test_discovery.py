import os
import shlex

import pytest

from npubench.backends.xrt import advice
from npubench.backends.xrt.discovery import find_npu
from tests.xrt.faulty_npu import FIRMWARE_VERSION, Fault

RUN_A_COPY = ("run", "none", "--set=op=copy", "--set=shape=64", "--warm-up=0")


def flat(text):
    return " ".join(text.split())


@pytest.fixture
def without_device(virtual_npu, monkeypatch):
    """As when no driver has claimed the NPU. It is off the bus too, until a test puts it there."""
    npu = virtual_npu()
    (npu.root / "sys/bus/pci/drivers/amdxdna" / npu.address).unlink()
    monkeypatch.setattr(advice, "PCI_DEVICES", npu.root / "nothing")
    return npu


def test_xrt_with_no_device(without_device, cli, no_peano):
    python = ("--xrt-python", without_device.python)
    done = cli("doctor", *python)
    assert done.status == 0
    for words in ("ok pyxrt", "missing NPU XRT finds no NPU", "will simulate"):
        assert words in flat(done.out)
    assert cli(*RUN_A_COPY, *python, "--backend=xrt").status == 3
    done = cli(*RUN_A_COPY, *python)
    assert (done.status, "Simulating, because XRT finds no NPU" in done.err) == (0, True)


def test_an_npu_without_its_driver(without_device, cli, monkeypatch):
    monkeypatch.setattr(advice, "PCI_DEVICES", without_device.root / "sys/bus/pci/devices")
    done = cli("doctor", "--xrt-python", without_device.python)
    assert (done.status, "load the amdxdna driver" in flat(done.out)) == (3, True)


def test_doctor_on_a_working_npu(virtual_npu, cli, peano):
    npu = virtual_npu("npu4")
    npu.driver.power_mode = 0
    done = cli("doctor", "--xrt-python", npu.python)
    assert (done.status, npu.firmware.log) == (0, [1])
    for words in (
        f"ok NPU npu4: RyzenAI-npu4 at {npu.address}",
        f"ok firmware {FIRMWARE_VERSION}",
        "--pmode performance",
        "ok launch",
        "ok Peano stand-in clang 1",
        "will measure cases for npu4",
    ):
        assert words in flat(done.out)


def test_doctor_on_an_npu_that_gives_wrong_output(virtual_npu, cli):
    done = cli("doctor", "--xrt-python", virtual_npu("npu1", Fault("wrong", design=1)).python)
    assert (done.status, "BROKEN launch" in flat(done.out)) == (3, True)


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ({"deny": "open"}, "usermod -aG render"),
        ({"deny": "mmap"}, "memlock unlimited"),
        ({"device": "later"}, "neither an npu1 nor an npu4"),
    ],
)
def test_an_unusable_npu_names_its_cure(virtual_npu, cli, options, cure):
    python = ("--xrt-python", virtual_npu(**options).python)
    for command, status in (
        (("doctor",), 3),
        ((*RUN_A_COPY, "--backend=xrt"), 3),
        (RUN_A_COPY, 0),
    ):
        done = cli(*command, *python)
        assert done.status == status
        assert "present but unusable" in flat(done.out + done.err)
        assert cure in flat(done.out + done.err)


def test_pyxrt_is_found_in_the_python_on_the_path(virtual_npu, monkeypatch):
    npu = virtual_npu("npu4")
    monkeypatch.setenv("PATH", str(npu.python.parent), prepend=os.pathsep)
    assert find_npu(None).npu.address == npu.address


def test_pyxrt_is_found_in_an_installation_like_amds(virtual_npu, xrt, tmp_path, monkeypatch):
    npu = virtual_npu("npu4")
    (module,) = xrt.glob("usr/lib/python3/dist-packages/pyxrt*.so")
    (tmp_path / "python").mkdir()
    (tmp_path / "python" / module.name).symlink_to(module)
    python = tmp_path / (xrt / "usr/bin/python3").resolve().name
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(str(npu.python))} -S "$@"\n')
    python.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert "cannot import pyxrt" in find_npu(str(python)).problem
    monkeypatch.setenv("XILINX_XRT", str(tmp_path))
    assert find_npu(None).npu.address == npu.address
