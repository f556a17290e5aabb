"""A virtual NPU for the real XRT: sysfs entries, a device node and a driver, in one folder."""

import itertools
import mmap
import os
import shlex
import shutil
import socketserver
import tempfile
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.xrt.driver import Client
from tests.xrt.firmware import Firmware

FIRMWARE_VERSION = "1.5.2.380"
_NODE_BYTES = 16 << 30  # sparse, and never reused


class Model(NamedTuple):
    name: str
    pci_id: str
    revision: str
    columns: int
    contexts: int


MODELS = {
    "npu1": Model("RyzenAI-npu1", "0x1502", "0x00", 5, 6),
    "npu4": Model("RyzenAI-npu4", "0x17f0", "0x10", 8, 16),
    "later": Model("RyzenAI-npu3", "0x17f1", "0x10", 8, 16),
}


class VirtualNpu:
    """`python` is an interpreter with the real pyxrt, in which this NPU is the only one.

    Without `sync_objects`, XRT waits as it did before version 2.20.
    """

    def __init__(self, xrt, preload, device, faults=(), deny="", sync_objects=True):
        self.root = Path(tempfile.mkdtemp(prefix="npu")).resolve()  # short: it holds a socket
        self.model, self.sync_objects = MODELS[device], sync_objects
        self.firmware = Firmware(device, faults, self.root / "wedged")
        # NPUs of tests that run side by side must not share a lock.
        self.bdf = f"{os.getpid() % 0x10000:04x}:c5:00.1"
        self.power_mode = 3
        self.handles = itertools.count(1)
        self.contexts, self.free_contexts, self.most_contexts = set(), self.model.contexts, 0
        self._allocated, self._allocating = 0, threading.Lock()
        self._make_sysfs()
        self._make_node()
        self.python = self._make_python(xrt, preload, deny)
        self._server = socketserver.ThreadingUnixStreamServer(str(self.root / "driver"), Client)
        self._server.npu, self._server.daemon_threads = self, True
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        shutil.rmtree(self.root)

    def allocate(self, size):
        with self._allocating:
            self._allocated += size
            return self._allocated - size

    def _make_sysfs(self):
        device = self.root / "sys/devices/virtual-npu" / self.bdf
        (device / "accel/accel0").mkdir(parents=True)
        attributes = {
            "device_type": "0",
            "vbnv": self.model.name,
            "vendor": "0x1022",
            "device": self.model.pci_id,
            "revision": self.model.revision,
            "fw_version": FIRMWARE_VERSION,
        }
        for name, value in attributes.items():
            (device / name).write_text(f"{value}\n")
        for folder in ("sys/bus/pci/devices", "sys/bus/pci/drivers/amdxdna"):
            (self.root / folder).mkdir(parents=True)
            (self.root / folder / self.bdf).symlink_to(device)

    def _make_node(self):
        (self.root / "dev/accel").mkdir(parents=True)
        with (self.root / "dev/accel/accel0").open("w+b") as node:
            node.truncate(_NODE_BYTES)
            self.memory = np.frombuffer(mmap.mmap(node.fileno(), _NODE_BYTES), np.uint8)

    def _make_python(self, xrt, preload, deny):
        command = [
            "env",
            f"LD_PRELOAD={preload}",
            f"VIRTUAL_NPU={self.root}",
            f"VIRTUAL_NPU_DENY={deny}",
            "Debug.force_driver_sync=true",
            str(xrt / "usr/bin/python3"),
        ]
        python = self.root / "bin/python3"
        python.parent.mkdir()
        python.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        python.chmod(0o755)
        return python
