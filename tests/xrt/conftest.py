import os
import textwrap
from contextlib import ExitStack
from pathlib import Path

import pytest

import npubench
from npubench.simulator.machine import warm_up
from tests.core import stand_in
from tests.xrt.faulty_npu import FaultyNpu

HOSTS = Path(__file__).with_name("hosts")


@pytest.fixture(scope="session", autouse=True)
def xrt(pytestconfig):
    folder = os.environ.get("NPUBENCH_TEST_XRT")
    if not folder:
        pytest.skip("needs the real XRT: run `make test-xrt`")
    return pytestconfig.invocation_params.dir / folder


@pytest.fixture
def virtual_npu(xrt):
    warm_up()
    with ExitStack() as stack:
        yield lambda device="npu1", *faults, **options: stack.enter_context(
            FaultyNpu(xrt, device, faults, **options)
        )


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def run(results):
    def run_on(npu, *workloads, **flags):
        flags = {"backend": "xrt", "warm_up": 0, "sample_time": 0, **flags}
        return npubench.run(
            {"workload": workloads}, xrt_python=npu.python, results=results, **flags
        )

    return run_on


@pytest.fixture
def peano(tmp_path, monkeypatch):
    monkeypatch.setenv("PEANO_INSTALL_DIR", str(stand_in.install(tmp_path / "peano")))


@pytest.fixture
def no_peano(monkeypatch):
    for module in ("toolchains.builtin", "report.checkup"):
        monkeypatch.setattr(f"npubench.{module}.find_peano", lambda: None)


@pytest.fixture
def python(xrt, monkeypatch):
    """It has pyxrt and the module `usual`, and neither numpy nor npubench."""
    monkeypatch.setenv("PYTHONPATH", str(HOSTS))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return xrt / "usr/bin/python3"


@pytest.fixture
def emulate(cli, python):
    """Runs a script that has all names of `usual`, and DATA of 256 bytes."""

    def run(script, *flags):
        prelude = "from usual import *\nDATA, ZEROS = bytes(range(256)), bytes(256)\n"
        done = cli("emulate", *flags, "--", python, "-c", prelude + textwrap.dedent(script))
        done.err = " ".join(done.err.split())
        return done

    return run
