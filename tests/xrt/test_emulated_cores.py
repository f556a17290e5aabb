"""Designs with cores under `npubench emulate`, and npubench itself as the command."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import npubench
from npubench.npu import cdo, pdi, xclbin
from npubench.npu.access import MaskWrite, Write
from npubench.npu.isa import assemble
from npubench.npu.registers import Role, locate
from tests import bring_up
from tests.xrt.conftest import HOSTS

PUBLIC = Path(os.environ.get("NPUBENCH_PUBLIC_BINARIES", "absent"))
both_devices = pytest.mark.parametrize("device", ["npu1", "npu4"])


def compiled(cli, *keys):
    assert cli("compile", "none", *(f"--set={key}" for key in keys), "--out=built").status == 0
    (folder,) = Path("built").iterdir()
    return folder


def matmul_files(size, dtype):
    a, b = np.random.default_rng(0).integers(-100, 100, (2, size, size), dtype)
    for name, array in {"a": a, "b": b, "c": a.astype(np.int32) @ b}.items():
        array.tofile(name)
    return "a", "b", "c"


def changed(source, change):
    """A copy of the xclbin, with `change` applied to the commands of its CDO."""
    partition = xclbin.decode(source.read_bytes())
    commands = change(list(cdo.decode(pdi.unwrap(partition.pdi))))
    damaged = Path("damaged.xclbin")
    damaged.write_bytes(xclbin.encode(partition._replace(pdi=pdi.wrap(cdo.encode(commands)))))
    return damaged


def with_a_lock_emptied(commands):
    index, write = next(
        (index, each)
        for index, each in enumerate(commands)
        if isinstance(each, Write | MaskWrite)
        and locate(each.address).role is Role.LOCK
        and each.value
    )
    return [*commands[:index], write._replace(value=0), *commands[index + 1 :]]


@pytest.mark.parametrize("whose", ["ours", "public"])
def test_a_matmul_passes_and_with_a_lock_damaged_says_who_waits(cli, python, whose):
    if whose == "ours":
        folder, data = compiled(cli, "shape=64x64x64", "dtype=i8"), matmul_files(64, np.int8)
    elif (folder := PUBLIC / "npu1-gemm-i16-256-1core").is_dir():
        data = matmul_files(256, np.int16)
    else:
        pytest.skip("NPUBENCH_PUBLIC_BINARIES names no folder of binaries")
    (design,), (insts,) = folder.glob("*.xclbin"), folder.glob("*insts.[bt]*")
    host = "emulate", "--", python, HOSTS / "usual.py"
    done = cli(*host, design, insts, *data)
    assert (done.status, "executed" in done.err, "warning" in done.err) == (0, True, False)
    done = cli(*host, changed(design, with_a_lock_emptied), insts, *data)
    assert done.status == 1
    assert re.search(r"(?s)TIMEOUT: deadlock.*waits for a token.*waits for.* lock \d", done.err)


@pytest.mark.parametrize("kernel", ["native", "native_bfp16"])
def test_block_floating_point_is_named(cli, python, kernel):
    folder = compiled(cli, "shape=16x16x16", "dtype=bf16", "device=npu4", f"kernel={kernel}")
    for name, size in {"a": 512, "b": 512, "c": 1024}.items():
        Path(name).write_bytes(bytes(size))
    host = python, HOSTS / "usual.py", folder / "design.xclbin", folder / "insts.bin", *"abc"
    done = cli("emulate", "--device=npu4", "--results=kept", "--", *host)
    shown = done.err, pd.read_parquet("kept").workload[0]
    assert done.status == 0
    assert ["as bfp16" in text for text in shown] == [kernel == "native_bfp16"] * 2


def test_cores_without_code_do_not_pass(cli, python):
    folder, data = compiled(cli, "shape=64x64x64", "dtype=i8"), matmul_files(64, np.int8)
    empty = changed(
        folder / "design.xclbin",
        lambda commands: [c for c in commands if locate(c.address).role is not Role.PROGRAM],
    )
    done = cli("emulate", "--", python, HOSTS / "usual.py", empty, folder / "insts.bin", *data)
    assert (done.status, "its cores hold no program" in done.err) == (1, True)


MATMULS = {"shape": "50x70x90", "dtype": ["bf16", "i8"], "kernel": "native"}
INSIDE = f"""
import sys, numpy as np, npubench
from npubench.toolchains import builtin

builtin.find_peano = lambda: None
flags = dict(backend="xrt", xrt_python=sys.argv[1])
npubench.run(dict(workload=[{MATMULS}]), **flags)
with npubench.load(*sys.argv[2:]) as design:
    result = design.launch(np.ones(64, "i4"), np.ones(64, "i4"), **flags)
assert (result.backend, result.latency_source) == ("xrt", "model")
"""


@both_devices
def test_without_peano_our_matmuls_run_from_their_code_and_no_row_is_measured(cli, python, device):
    folder = compiled(cli, "op=copy", "shape=64", f"device={device}")
    inside = sys.executable, "-c", INSIDE, python, folder / "design.xclbin", folder / "insts.bin"
    assert cli("emulate", f"--device={device}", "--results=outer", "--", *inside).status == 0

    rows, outer = pd.read_parquet("results"), pd.read_parquet("outer")
    for each in (rows, outer):
        found = zip(each.status, each.backend, each.latency_source, each.device, strict=True)
        assert set(found) == {("ok", "xrt", "model", device)}
    assert (set(rows.kernel), rows.checks.tolist()) == ({"native"}, [2, 2])
    assert outer.core_check[:2].tolist() == rows.core_check.tolist() == ["executed"] * 2
    matrix = {"workload": [{**MATMULS, "device": device}]}
    simulated = npubench.run(matrix, backend="sim", results="simulated")
    assert sorted(rows.latency_us) == sorted(simulated.latency_us)


@both_devices
def test_both_hosts_of_a_bundle_pass_without_npubench(cli, xrt, python, device):
    folder = compiled(cli, "shape=50x70x90", "dtype=bf16", "b_layout=tiled", f"device={device}")
    assert subprocess.run([python, "-c", "import npubench"], capture_output=True).returncode == 1
    building = [xrt / "usr/bin/c++", "-std=c++17", "host.cpp", "-o", "host", "-lxrt_coreutil"]
    subprocess.run([*building, "-luuid"], cwd=folder, check=True)
    for host in ([python, folder / "host.py"], [folder / "host"]):
        done = cli("emulate", f"--device={device}", "--", *host)
        assert (done.status, "executed" in done.err, "warning" in done.err) == (0, True, False)


def test_cores_that_have_ended_hang_the_next_launch_of_their_context(emulate, monkeypatch):
    monkeypatch.setattr(
        bring_up, "assemble", lambda isa, text: assemble(isa, text.replace("j #0", "done"))
    )
    bring_up.copy_through_a_core("npu1", Path())
    done = emulate("""
        design = Design("copy.xclbin", "copy.insts")
        buffers = buffer(DATA), buffer(DATA), buffer(ZEROS)
        assert design.run(*buffers) == COMPLETED and read(buffers[2]) == DATA
        assert design.run(*buffers) == STATES.ERT_CMD_STATE_TIMEOUT
        assert design.run(*buffers) == COMPLETED
    """)
    assert (done.status, "has ended its program" in done.err) == (0, True), done.err


ENDLESS = """
from usual import *
design, buffers = Design(*sys.argv[1:]), [buffer(bytes(1 << 20)) for _ in range(3)]
run = design.start(*buffers)
try:
    print("started", flush=True)
    run.wait()
finally:
    run.wait()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_does_not_wait_for_a_long_simulation(cli, python, number):
    folder = compiled(cli, "shape=256x256x256", "grid=1x1", "kernel_repeats=50000")
    host = python, "-c", ENDLESS, folder / "design.xclbin", folder / "insts.bin"
    heeding = "env", "--default-signal=INT"  # a background job ignores it
    command = *heeding, sys.executable, "-m", "npubench", "emulate", "--", *host
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            process.stdout.readline()
            time.sleep(1)
            process.send_signal(number)
            assert process.wait(60) == 128 + number
        finally:
            process.kill()
