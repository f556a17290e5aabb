"""`npubench emulate` as the parent of a command. What needs XRT is in tests/xrt."""

import os
import pty
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from npubench.backends.virtual import preload

EMULATE = sys.executable, "-m", "npubench", "emulate", "--", sys.executable, "-c"
COUNTS_SIGNALS = """
import signal, sys, time
seen = []
signal.signal({0}, lambda *_: seen.append(1))
print("ready", flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.5)
sys.exit(40 + len(seen))
"""


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        (["--", "true"], 0, "never opened the virtual NPU"),
        (["sh", "-c", "exit 7", "--device"], 7, "libxrt-npu2"),
        (["--", "sh", "-c", "kill -KILL $$"], 137, "died of signal 9"),
        (["--", "./absent"], 127, "./absent: cannot run it"),
        (["--", "/"], 126, "cannot run it"),
        (["--device=npu9", "--", "true"], 2, "--device"),
        (["--timeline=.", "--", "true"], 2, "needs a file"),
        (["--device=npu4", "--profile=npu1", "--", "true"], 2, "is for npu1"),
        ([], 2, "COMMAND"),
    ],
)
def test_its_exit_status(cli, command, status, words):
    done = cli("emulate", *command)
    assert (done.status, done.out, words in " ".join(done.err.split())) == (status, "", True)
    assert not list(Path().iterdir())


def test_only_the_command_sees_the_npu_in_a_private_folder_that_goes(cli, tmp_path, monkeypatch):
    long = tmp_path / ("long" * 30)
    long.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    script = "cat /sys/class/accel/accel0/device/vbnv; stat -c %f $NPUBENCH_VIRTUAL_NPU"
    assert cli("emulate", "--device=npu4", "sh", "-c", f"({script}) > seen").status == 0
    name, mode = Path("seen").read_text().split()
    assert (name, stat.filemode(int(mode, 16))) == ("RyzenAI-npu4", "drwx------")
    assert not list(long.iterdir()) and "NPUBENCH_VIRTUAL_NPU" not in os.environ


def test_it_says_when_there_is_no_run_to_save(cli):
    assert "No run is saved in kept" in cli("emulate", "--results=kept", "true").err


def test_it_says_what_it_lacks(cli, tmp_path, monkeypatch):
    (tmp_path / "a b").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "a b"))
    done = cli("emulate", "true")
    assert (done.status, "Set TMPDIR" in done.err) == (3, True)
    preload.library.cache_clear()
    monkeypatch.setenv("PATH", "")
    done = cli("emulate", "true")
    assert (done.status, "apt-get install gcc" in done.err) == (3, True)


@pytest.mark.slow
def test_a_signal_is_passed_on():
    command = *EMULATE, COUNTS_SIGNALS.format(int(signal.SIGTERM))
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
    assert process.returncode == 41


@pytest.mark.slow
def test_ctrl_c_reaches_the_command_once():
    keyboard, terminal = pty.openpty()
    command = "setsid", "--ctty", *EMULATE, COUNTS_SIGNALS.format(int(signal.SIGINT))
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        os.write(keyboard, b"\x03")
    os.close(keyboard), os.close(terminal)
    assert process.returncode == 41
