import platform
import socket
import subprocess
import sys
from pathlib import Path

import dask
import pandas as pd
import pytest
from distributed import Security

import npubench
from npubench.backends import simulated
from npubench.npu.dtypes import DType
from npubench.run import cluster, resume
from npubench.simulator.machine import warm_up
from npubench.store.folder import RunWriter
from npubench.workloads.operations import Pack
from tests.run.loopback import ANY_PORT, loopback_cluster

ONE = ("run", "none", "--set", "op=copy", "--set", "shape=64")
EIGHT = (*ONE, "--set", "columns=1,2", "--set", "fold_waits=0,1", "--set", "chain_bds=0,1")

# A worker on another host, which never finishes its third task.
DOOMED = """
import itertools, platform, threading
from distributed.cli.dask_worker import main
from npubench.run.execute import Executor

def run(*arguments, real=Executor.run, calls=itertools.count(1)):
    if next(calls) == 3:
        threading.Event().wait()
    return real(*arguments)

Executor.run, platform.node = run, lambda: "doomed"
main()
"""


@pytest.fixture(scope="module")
def address():
    warm_up()
    with loopback_cluster(2) as running:
        yield running.scheduler_address


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(cluster, "_PATIENCE_S", 0)


def after_row(monkeypatch, number, action):
    real, rows = RunWriter.append, []

    def append(writer, row):
        real(writer, row)
        rows.append(row)
        if len(rows) == number:
            action()

    monkeypatch.setattr(RunWriter, "append", append)


def test_the_rows_are_those_of_a_local_run_and_workers_need_no_files(cli, address, monkeypatch):
    assert cli("compile", *ONE[1:], "--out", "built").status == 0
    (built,) = Path("built").iterdir()
    Path("w.mlir").write_text(Pack("copy", (64,), DType.I32).mlir)
    Path("mine.toml").write_text('extends = "npu1"\nclock_mhz = 500')
    binaries = {"xclbin": str(built / "design.xclbin"), "insts": str(built / "insts.bin")}
    workloads = [{"mlir": "w.mlir", "columns": [1, 9]}, {"op": "copy", "shape": 64, **binaries}]
    flags = {"profile": "mine.toml", "cache": False}
    local = npubench.run({"workload": workloads}, **flags)

    def run_without_files(self, tasks, real=cluster.Cluster.run):
        for file in ("w.mlir", "mine.toml", *binaries.values()):
            Path(file).unlink()
        return real(self, tasks)

    monkeypatch.setattr(cluster.Cluster, "run", run_without_files)
    spread = npubench.run({"workload": workloads}, scheduler=address, **flags)
    own = ["run_id", "timestamp", "compile_s", "execute_s", "cached"]
    pd.testing.assert_frame_equal(local.drop(columns=own), spread.drop(columns=own))
    assert spread.status.tolist() == ["ok", "illegal", "ok"]


@pytest.mark.slow
def test_a_killed_workers_cases_run_again_and_appear_once(cli, monkeypatch):
    warm_up()
    monkeypatch.setattr(cluster, "_SIMULATIONS_A_TASK", 2)
    monkeypatch.setattr(cluster, "_PATIENCE_S", 120)
    with loopback_cluster(0) as running:
        flags = ["--host", "127.0.0.1", "--dashboard-address", ANY_PORT, "--no-dashboard"]
        flags += ["--no-nanny", "--nthreads", "1", running.scheduler_address]
        doomed = subprocess.Popen([sys.executable, "-c", DOOMED, *flags])
        try:
            after_row(monkeypatch, 4, lambda: (doomed.kill(), running.scale(1)))
            done = cli(*EIGHT, "--scheduler", running.scheduler_address)
        finally:
            doomed.kill()
            doomed.wait()
    rows = pd.read_parquet("results")
    assert (done.status, rows.case_id.nunique()) == (0, 8)
    assert rows.host.tolist() == ["doomed"] * 4 + [platform.node()] * 4


def test_a_failure_leaves_its_evidence_with_the_client(cli, address, monkeypatch):
    monkeypatch.setattr(
        simulated.Machine, "launch", lambda self, buffers: self.time([b.size for b in buffers])
    )
    assert cli(*ONE, "--scheduler", address).status == 1
    assert "mismatch" in cli("replay", npubench.load_results().evidence[0]).out


def test_a_device_that_no_worker_has_is_an_error(cli, address, impatient):
    done = cli(*ONE, "--set", "device=npu4", "--backend", "xrt", "--scheduler", address)
    assert (done.status, "--resources npu4=1" in done.err) == (3, True)
    assert not Path("results").exists()


def test_a_worker_with_another_compiler_is_refused(cli, address, monkeypatch):
    digests = iter(range(9))
    monkeypatch.setattr(resume, "source_digest", lambda *_: str(next(digests)))
    done = cli(*ONE, "--scheduler", address)
    assert (done.status, "compiler differs from the client's" in done.err) == (3, True)


@pytest.mark.parametrize("lost", ["workers", "scheduler"])
@pytest.mark.slow
def test_losing_the_cluster_ends_the_run_with_its_rows_saved(cli, impatient, monkeypatch, lost):
    monkeypatch.setattr(cluster, "_SIMULATIONS_A_TASK", 1)
    with loopback_cluster(1) as running, dask.config.set({"distributed.comm.timeouts.connect": 1}):
        monkeypatch.setattr(cluster, "_CONNECT_S", 2)

        def lose():
            if lost == "scheduler":
                return running.close()
            running.scale(0)
            return running.sync(running._correct_state)

        after_row(monkeypatch, 1, lose)
        done = cli(*EIGHT, "--scheduler", running.scheduler_address)
    assert (done.status, "Add --resume" in done.err) == (3, True)
    assert "8 ok" in cli(*EIGHT, "--resume").out


def test_no_workers_is_an_error(cli, impatient):
    with loopback_cluster(0) as running:
        done = cli(*ONE, "--scheduler", running.scheduler_address)
    assert (done.status, "it has no worker" in done.err) == (3, True)


def test_an_unreachable_scheduler_is_an_error(cli, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_S", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as closed:
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
    done = cli(*ONE, "--scheduler", address)
    assert (done.status, f"--scheduler {address}" in done.err) == (3, True)


@pytest.mark.parametrize("address", ["", "nonsense://127.0.0.1", "127.0.0.1", "127.0.0.1:99999"])
def test_a_bad_address_is_bad_input(cli, address):
    assert cli(*ONE, "--scheduler", address).status == 2


def test_without_dask_it_says_what_to_install(cli, address, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    done = cli(*ONE, "--scheduler", address)
    assert (done.status, "npubench[dask]" in done.err) == (3, True)


def certificate(name):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=npubench"
    pem = str(Path(f"{name}.pem").absolute())
    subprocess.run(["openssl", *request.split(), "-keyout", pem, "-out", pem], check=True)
    return pem


def test_tls_admits_only_a_client_with_the_certificate(cli, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_S", 3)
    pem, stranger = certificate("cluster"), certificate("stranger")
    roles = {f"{role}.cert": pem for role in ("scheduler", "worker", "client")}
    config = {f"distributed.comm.tls.{k}": v for k, v in {"ca-file": pem, **roles}.items()}
    with dask.config.set(config):
        security = Security(require_encryption=True)
    with loopback_cluster(1, security=security, protocol="tls://") as running:
        run = (*ONE, "--scheduler", running.scheduler_address)
        assert "needs ca-file and client.cert" in cli(*run).err
        with dask.config.set({**config, "distributed.comm.tls.client.cert": stranger}):
            assert cli(*run).status == 3
        with dask.config.set(config):
            assert cli(*run).status == 0
