"""Without pyxrt. The errors that the real one raises are tested with it."""

import sys

import pytest

from npubench.backends.xrt import advice
from npubench.backends.xrt.identity import identify
from npubench.backends.xrt.process import Python
from tests.core import stand_in


@pytest.fixture
def bare_python(tmp_path, monkeypatch):
    """No packages, on a machine with nothing on its bus and no Peano."""
    monkeypatch.setattr(advice, "PCI_DEVICES", tmp_path / "bus")
    monkeypatch.setattr("npubench.report.checkup.find_peano", lambda: None)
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
    assert "no such target" in flat(done.out).partition("BROKEN Peano")[2]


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
