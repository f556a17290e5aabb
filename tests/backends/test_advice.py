"""Without pyxrt. The errors that the real one raises are tested with it."""

import resource
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from npubench.backends.xrt import advice, discovery
from npubench.backends.xrt.identity import identify
from npubench.backends.xrt.process import Python
from npubench.report.checkup import check_up
from tests.core import stand_in


@pytest.fixture
def bare_python(tmp_path, monkeypatch):
    """No packages, on a machine with nothing on its bus and no Peano."""
    monkeypatch.setattr(advice, "PCI_DEVICES", tmp_path / "bus")
    monkeypatch.setattr("npubench.report.checkup.find_peano", lambda: None)
    monkeypatch.setattr(discovery, "_SYSTEM_LIBRARIES", tmp_path / "lib")
    monkeypatch.setenv("XILINX_XRT", str(tmp_path))
    python = tmp_path / "python3"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "$@"\n')
    python.chmod(0o755)
    return python


def plug_in(pci_id):
    device = advice.PCI_DEVICES / "0000:c5:00.1"
    device.mkdir(parents=True)
    (device / "vendor").write_text("0x1022\n")
    (device / "device").write_text(f"{pci_id}\n")


def flat(text):
    return " ".join(text.split())


def test_doctor_with_no_xrt(cli, bare_python):
    plug_in("0x14e8")  # a host bridge
    done = cli("doctor", "--xrt-python", bare_python)
    assert done.status == 0
    for words in ("missing pyxrt", "python3-xrt", "missing NPU", "missing Peano", "will simulate"):
        assert words in flat(done.out)


def test_an_npu_without_pyxrt_is_not_passed_over_in_silence(cli, bare_python):
    plug_in("0x17f0")
    done = cli("doctor", "--xrt-python", bare_python)
    assert (done.status, "BROKEN NPU present" in flat(done.out)) == (3, True)
    done = cli("run", "none", "--set=op=copy", "--set=shape=64", "--xrt-python", bare_python)
    assert done.status == 0
    assert "an NPU is present but unusable" in done.err
    assert "python3-xrt" in done.err


def test_doctor_shows_why_peano_fails(cli, tmp_path, monkeypatch):
    peano = stand_in.install(tmp_path / "peano", version="broken", error="no such target")
    monkeypatch.setenv("PEANO_INSTALL_DIR", str(peano))
    done = cli("doctor", "--xrt-python", "absent")
    assert done.status == 3
    assert "no such target" in flat(done.out).partition("BROKEN Peano")[2].partition(" -> ")[0]
    assert " -> " in flat(done.out).partition("BROKEN Peano")[2]


@pytest.fixture
def doctor_with(bare_python, tmp_path):
    """Gives each failure and its cure, with this text as AMD's pyxrt."""

    def check(source):
        (tmp_path / "python").mkdir()
        (tmp_path / "python/pyxrt.py").write_text(source)
        bare_python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
        failures = [item for item in check_up(str(bare_python)).items if item.state != "ok"]
        assert all(item.cure for item in failures)
        return {item.subject: f"{item.finding} -> {item.cure}" for item in failures}

    return check


# The errors are worded as in the driver's source and its bug reports.
@pytest.mark.parametrize(
    ("error", "cure"),
    [
        ("Failed to open KMQ device fd (err=22): Invalid argument", "enable the IOMMU"),
        ("Open /dev/accel/accel0 failed (err=-19): No such device", "SVA bind device failed"),
        ("Open /dev/accel/accel0 failed (err=-13): Permission denied", "usermod"),
        ("DRM_IOCTL_AMDXDNA_CREATE_BO IOCTL failed (err=-22): Invalid argument", "CMA"),
        ("DRM_IOCTL_AMDXDNA_GET_INFO IOCTL failed (err=95): Not supported", "update the driver"),
        ("DRM_IOCTL_AMDXDNA_GET_INFO IOCTL failed (err=-95): Not supported", "update the driver"),
        ("mmap(len=67108864) failed (err=-11): Try again", "LimitMEMLOCK=infinity"),
        ("something new", "sudo dmesg"),
    ],
)
def test_a_device_that_does_not_open_gets_its_cure(doctor_with, error, cure):
    source = f"def enumerate_devices(): return 1\ndef device(_): raise RuntimeError({error!r})"
    finding, advised = doctor_with(source)["NPU"].split(" -> ")
    assert error in finding and cure in advised


@pytest.mark.parametrize(
    ("source", "cure"),
    [
        ("raise ImportError('pyxrt.so: undefined symbol: _ZN3xrt2boC1')", "one version of XRT"),
        ("def enumerate_devices(): raise OSError('undefined symbol: x')", "one version of XRT"),
        ("raise ImportError('module was compiled for Python 3.10, but')", "install Python 3.10,"),
        ("raise ImportError('libpython3.9.so.1.0: cannot open shared object file')", "Python 3.9"),
        ("raise ImportError('libxrt_coreutil.so.2: cannot open shared object file')", "setup.sh"),
        ("import os; os._exit(9)", "sudo dmesg"),
    ],
)
def test_a_pyxrt_that_fails_is_not_called_absent(doctor_with, source, cure):
    plug_in("0x17f0")
    advised = doctor_with(source)["pyxrt"].split(" -> ")[1]
    assert cure in advised and not advised.startswith("install XRT")


@pytest.mark.parametrize("folder", ["python", "lib/python3.99/site-packages"])
@pytest.mark.parametrize("is_named", [False, True])
def test_a_pyxrt_for_an_absent_python_names_it(bare_python, monkeypatch, folder, is_named):
    module = bare_python.parent / folder / "pyxrt.cpython-399-x86_64-linux-gnu.so"
    module.parent.mkdir(parents=True)
    module.touch()
    monkeypatch.setenv("PATH", str(bare_python.parent))
    monkeypatch.setattr(discovery, "_SYSTEM_PYTHON", "absent")
    found = discovery.find_npu(str(bare_python) if is_named else None)
    assert f"{module} is built for Python 3.99" in found.problem
    assert found.cure.startswith("install Python 3.99,")


@pytest.mark.parametrize(("pci_id", "cure"), [("0x17f0", "firmware is too new"), ("0x1", "BIOS")])
def test_an_npu_that_xrt_does_not_list_gets_its_cure(doctor_with, pci_id, cure):
    plug_in(pci_id)
    assert cure in doctor_with("def enumerate_devices(): return 0")["NPU"]


@pytest.mark.parametrize("limit", [8 << 20, resource.RLIM_INFINITY])
def test_a_failed_launch_and_a_memlock_limit_get_their_cures(doctor_with, monkeypatch, limit):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (limit, limit))
    failures = doctor_with(
        "class xrt_info_device: name = 0\n"
        "class device(int):\n def get_info(self, _): return 'RyzenAI-npu4'\n"
        "def enumerate_devices(): return 1"
    )
    assert "dmesg" in failures["launch"] and "firmware may not match" in failures["launch"]
    assert ("LimitMEMLOCK=infinity" in failures.get("memlock", "")) == (limit > 0)


def test_on_windows_it_says_that_the_back_end_is_for_linux(bare_python, monkeypatch):
    monkeypatch.setattr(discovery, "sys", SimpleNamespace(platform="win32"))
    text = flat(" ".join(check_up(str(bare_python)).lines()))
    assert "is for Linux only" in text and "will simulate" in text and "python3-xrt" not in text


def test_the_nightly_workflow_checks_the_machine_before_it_sweeps():
    workflow = (Path(__file__).parents[2] / "ci/workflows/nightly.yml").read_text()
    assert workflow.index("run: npubench doctor") < workflow.index("run: ci/nightly.sh")


@pytest.mark.parametrize(
    ("info", "device"),
    [
        ({"name": "NPU Strix", "pcie_info": '{"device": "0x1502"}'}, "npu1"),
        ({"name": "NPU Krackan 1", "pcie_info": "not JSON"}, "npu4"),
        ({"name": "RyzenAI-npu1"}, "npu1"),
        ({}, None),
    ],
)
def test_the_name_counts_only_without_a_pci_id(info, device):
    npu = identify(Python("python3"), info)
    assert (npu and npu.device) == device
