"""What the virtual NPU does with a command: it simulates it, or fails it in a chosen way."""

import os
import signal
from collections import Counter
from dataclasses import dataclass

from npubench.npu import txn, xclbin
from npubench.npu.errors import FormatError
from npubench.npu.xclbin import Partition
from npubench.simulator.errors import DeadlockError, SimulationError
from npubench.simulator.machine import Machine

_PACK_OUTPUT = 1


@dataclass(frozen=True)
class Fault:
    """Strikes some launches of the `design`-th design to be launched. Both count from 1."""

    kind: str
    design: int
    launches: range | tuple[int, ...] = (1,)


class Firmware:
    COMPLETED, ERROR, ABORT, TIMEOUT = 4, 5, 6, 8

    def __init__(self, device, faults, wedged_flag):
        self.device, self.faults = device, faults
        self.wedged_flag = wedged_flag  # while this file exists, every launch times out
        self.launches = Counter()
        self.log = []  # the design of each launch
        self.pids = set()

    def run(self, client, context, insts, buffers):
        """The command's final state, or None if it never gets one."""
        self.launches[context.pdi, insts] += 1
        design = list(self.launches).index((context.pdi, insts)) + 1
        launch = self.launches[context.pdi, insts]
        self.log.append(design)
        self.pids.add(client.pid)
        kind = next(
            (f.kind for f in self.faults if f.design == design and launch in f.launches), ""
        )
        if kind == "wedge":
            self.wedged_flag.touch()
        if self.wedged_flag.exists():
            return self.TIMEOUT
        match kind:
            case "error" | "abort" | "timeout":
                return getattr(self, kind.upper())
            case "never_ends":
                return None
            case "never_returns":
                client.wait_for_death()
            case "kill":
                os.kill(client.pid, signal.SIGKILL)
                client.wait_for_death()
            case "no_output":
                return self.COMPLETED
        state = self._simulate(context, insts, buffers)
        if kind == "wrong":
            buffers[_PACK_OUTPUT][0] ^= 1
        return state

    def _simulate(self, context, insts, buffers):
        try:
            if txn.decode_header(insts).device.name != self.device:
                return self.ERROR
            design = xclbin.encode(Partition(context.pdi, context.columns, (0,)))
            context.machine = context.machine or Machine(design, insts)
            context.machine.launch(buffers)
        except DeadlockError:
            return self.TIMEOUT
        except (FormatError, SimulationError):
            return self.ERROR
        return self.COMPLETED
