"""What a user has in hand when the bring-up ladder fails."""

import json
import re
import shlex
import subprocess
import sys
import zipfile

import pandas as pd

from tests.xrt.faulty_npu import Fault


def test_failed_rungs_share_one_archive_and_print_commands_that_run(
    virtual_npu, pytestconfig, tmp_path, results, cli
):
    # The third design is that of `doctor`, and the last rung leaves the NPU dead.
    npu = virtual_npu("npu1", Fault("no_output", design=2), Fault("wedge", design=4))
    flags = (
        f"--xrt-python={npu.python}",
        f"--npu-results={results}",
        f"--basetemp={tmp_path / 'in'}",
    )
    rungs = "test_copy or (test_pack and target)"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--require-hw", "-pno:cacheprovider", *flags, "-k", rungs],
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
    )
    assert "2 failed, 1 passed" in done.stdout and "has stopped working" in done.stdout, done.stdout
    (archive,) = results.glob("*.zip")
    assert done.stdout.count(f"\nAttach {archive} to") >= 2
    with zipfile.ZipFile(archive) as files:
        assert "pyxrt" in files.read("doctor.txt").decode()
        for op, status in {"pack": "mismatch", "unpack": "timeout"}.items():
            folder = f"test_pack[{op}-target]"
            assert json.loads(files.read(f"{folder}/row.json"))["status"] == status
            assert f"{folder}/design.xclbin" in files.namelist()
    assert len(pd.read_parquet(results)) == 3

    commands = set(re.findall(r"`npubench (run [^`\n]*)`", done.stdout))
    assert len(commands) == 4
    for command in commands:
        assert cli(*shlex.split(command), "--backend=sim").status == 0
