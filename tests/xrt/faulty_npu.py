"""The virtual NPU, passed off as a real one, and made to fail in chosen ways."""

import errno
import os
import shlex
import signal
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from npubench.backends.virtual.driver import Client
from npubench.backends.virtual.firmware import Firmware
from npubench.backends.virtual.npu import VirtualNpu
from npubench.backends.virtual.packets import State, request_of
from npubench.npu.device import DEVICES
from npubench.simulator.profile import default_profile

FIRMWARE_VERSION = "1.5.2.380"
_PERFORMANCE_MODE = 3
_PACK_OUTPUT = 1


@dataclass(frozen=True)
class Fault:
    """Strikes some launches of the `design`-th design to be launched. Both count from 1."""

    kind: str
    design: int
    launches: range | tuple[int, ...] = (1,)


class FaultyFirmware(Firmware):
    executes_cores = False  # a measurement takes many launches

    def __init__(self, device, faults):
        super().__init__(DEVICES[device], default_profile(device))
        self.faults, self.kind = faults, ""
        self.wedged_flag = None  # while this file exists, every launch times out
        self.launches = Counter()
        self.log = []  # the design of each launch
        self.pids = set()

    def run(self, context, packet, buffers, is_wanted):
        request = request_of(packet, buffers)
        key = context.pdis[0], request.stream
        self.launches[key] += 1
        design, launch = list(self.launches).index(key) + 1, self.launches[key]
        self.log.append(design)
        striking = (f.kind for f in self.faults if f.design == design and launch in f.launches)
        self.kind = next(striking, "")
        if self.kind == "wedge":
            self.wedged_flag.touch()
        if self.wedged_flag.exists():
            return State.TIMEOUT
        match self.kind:
            case "error" | "abort" | "timeout":
                return State[self.kind.upper()]
            case "never_ends" | "never_returns" | "kill":
                return State.NEW
            case "no_output":
                return State.COMPLETED
        state = super().run(context, packet, buffers, is_wanted)
        if self.kind == "wrong":
            request.arguments[_PACK_OUTPUT].buffer.device[0] ^= 1
        return state


class FaultyClient(Client):
    def __init__(self, npu, driver):
        super().__init__(driver)
        self.npu = npu

    def create_context(self, call):
        super().create_context(call)
        self.npu.most_contexts = max(self.npu.most_contexts, len(self.npu.driver.contexts))
        if not self.npu.sync_objects:
            call.answer(52, "I", 0)

    def submit(self, call):
        self.npu.firmware.pids.add(call.pid)
        super().submit(call)

    def wait_on_timeline(self, call):
        super().wait_on_timeline(call)
        self._stall(call.pid, call.fields("16xq")[0] / 1e9 - time.monotonic())

    def wait_for_command(self, call):
        super().wait_for_command(call)
        self._stall(call.pid, call.fields("4xI")[0] / 1000)

    def _stall(self, pid, seconds):
        match self.npu.firmware.kind:
            case "never_ends":
                time.sleep(max(0, seconds))
                raise OSError(errno.ETIME, "the wait ran out")
            case "kill":
                os.kill(pid, signal.SIGKILL)
            case "never_returns":
                while Path(f"/proc/{pid}").exists():
                    time.sleep(0.05)


class FaultyNpu(VirtualNpu):
    """`python` is an interpreter with the real pyxrt, in which this NPU is the only one.

    Without `sync_objects`, XRT waits as it did before version 2.20. The device `later` is of an
    architecture that npubench does not know.
    """

    def __init__(self, xrt, device, faults=(), deny="", sync_objects=True):
        self._is_later = device == "later"
        super().__init__(FaultyFirmware("npu4" if self._is_later else device, faults))
        # NPUs of tests that run side by side must not share a lock.
        self.address = f"{os.getpid() % 0x8000:04x}:c5:00.1"
        self.sync_objects, self.most_contexts = sync_objects, 0
        self._xrt, self._deny = xrt, deny

    def __enter__(self):
        super().__enter__()
        self.driver.power_mode = _PERFORMANCE_MODE
        self.firmware.wedged_flag = self.root / "wedged"
        self.python = self._make_python()
        return self

    def client_type(self, driver):
        return FaultyClient(self, driver)

    def attributes(self):
        later = {"vbnv": "RyzenAI-npu3", "device": "0x17f1"} if self._is_later else {}
        return {**super().attributes(), "fw_version": FIRMWARE_VERSION, **later}

    def _make_python(self):
        variables = self.environment()
        if self._deny:
            source, library = Path(__file__).with_name("deny.c"), self.root / "deny.so"
            subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
            variables |= {"DENY": self._deny, "LD_PRELOAD": f"{library}:{variables['LD_PRELOAD']}"}
        settings = (f"{name}={value}" for name, value in variables.items())
        command = ["env", *settings, str(self._xrt / "usr/bin/python3")]
        python = self.root / "bin/python3"
        python.parent.mkdir()
        python.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        python.chmod(0o755)
        return python
