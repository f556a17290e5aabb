import os
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

import npubench
from npubench.simulator.machine import warm_up
from tests.core import stand_in
from tests.xrt.virtual_npu import VirtualNpu


@pytest.fixture(scope="session", autouse=True)
def xrt(pytestconfig):
    folder = os.environ.get("NPUBENCH_TEST_XRT")
    if not folder:
        pytest.skip("needs the real XRT: run `make test-xrt`")
    return pytestconfig.invocation_params.dir / folder


@pytest.fixture(scope="session")
def preload(tmp_path_factory):
    library = tmp_path_factory.mktemp("preload") / "virtual_npu.so"
    source = Path(__file__).with_name("preload.c")
    flags = ["-shared", "-fPIC", "-Wall", "-U_FORTIFY_SOURCE"]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    return library


@pytest.fixture
def virtual_npu(xrt, preload):
    warm_up()
    with ExitStack() as stack:
        yield lambda device="npu1", *faults, **options: stack.enter_context(
            closing(VirtualNpu(xrt, preload, device, faults, **options))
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
