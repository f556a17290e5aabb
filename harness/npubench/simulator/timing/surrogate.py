"""A quick estimate of a latency from the total work of each resource.

It only steers a fit between two simulations. No latency that is reported comes from it.
"""

import numpy as np
from numpy.typing import NDArray

from npubench.npu.channels import Direction
from npubench.simulator.engine.state import NONE, Step, channel_of
from npubench.simulator.load.behaviours import Cores
from npubench.simulator.load.script import Cost, Script
from npubench.simulator.profile import Profile
from npubench.simulator.timing.prices import Traffic, firmware_prices, prices_of, traffic_of

# The estimate is this norm of the bounds: near the largest, but with a slope for those close to it.
_NORM = 16


class Surrogate:
    """Each core makes `trips`. `profile` gives the sizes of pages and such, which no fit moves."""

    def __init__(self, script: Script, cores: Cores, trips: int, profile: Profile):
        self._core, self._trips = next(iter(cores.values()), None), trips
        kinds, amounts = script.costs.T
        self._operations = np.bincount(kinds, minlength=len(Cost))
        self._amounts = np.bincount(kinds, amounts, len(Cost))
        self._gather_shim_traffic(script, profile)

    def _gather_shim_traffic(self, script: Script, profile: Profile) -> None:
        """Descriptors of one channel that are priced alike become one entry."""
        descriptors = script.descriptors
        table = np.column_stack([descriptors["channel"], *traffic_of(descriptors, profile.dram)])
        in_host = descriptors["in_host"] > 0
        entries, entry_of = np.unique(table[in_host], axis=0, return_inverse=True)
        words = (descriptors["length"] * _executions(script))[in_host]
        self._words = np.bincount(entry_of.ravel(), words)
        self._traffic = Traffic(*entries[:, 1:].T.copy())
        self._channels = np.unique(entries[:, 0], return_inverse=True)[1]
        channels = list(map(channel_of, entries[:, 0]))
        self._writes = np.array([c.direction is Direction.S2MM for c in channels], int)
        self._inputs = len(set(self._channels[self._writes == 0]))
        self._ports = 2 * np.array([channel.tile.col for channel in channels]) + self._writes

    def estimate_us(self, profile: Profile) -> float:
        alone, on_port, in_dram, in_pages = np.multiply(
            prices_of(self._traffic, profile), self._words
        )
        reads, writes = np.bincount(self._writes, in_dram).tolist()
        duplex = profile.dram.duplex
        once, for_each = firmware_prices(profile.firmware)
        control_ns = once @ self._operations + for_each @ self._amounts
        bounds = (
            max(np.bincount(self._channels, alone).max(), np.bincount(self._ports, on_port).max()),
            max(reads, writes, (reads + writes) / duplex),
            in_pages.sum(),
            control_ns,
            self._core_cycles(profile) * profile.cycle_ns,
        )
        busy_ns = float(sum(bound**_NORM for bound in bounds) ** (1 / _NORM))
        # Nothing gets far before every input has its first task.
        starting_ns = control_ns * min(self._inputs / max(self._operations[Cost.PUSH], 1), 1)
        return float(profile.firmware.dispatch_us + (starting_ns + busy_ns) / 1000)

    def _core_cycles(self, profile: Profile) -> float:
        if self._core is None:
            return 0.0
        pace, outputs = self._core.pace(profile), self._trips / self._core.trips
        drains_awaited = outputs if len(self._core.operands[-1].addresses) == 1 else 1
        drain = self._core.operand_bytes[-1] / profile.dma.stream_bytes_per_cycle
        return self._trips * pace.trip + outputs * pace.output + drains_awaited * drain


def _executions(script: Script) -> NDArray[np.int64]:
    """How often the launch runs each descriptor."""
    following = script.descriptors["following"].tolist()
    executions = np.zeros(len(following), np.int64)
    pushes = script.steps[script.steps["kind"] == Step.PUSH]
    for descriptor, runs in zip(pushes["value"].tolist(), pushes["runs"].tolist(), strict=True):
        while descriptor != NONE and not executions[descriptor]:
            executions[descriptor] = runs
            descriptor = following[descriptor]
    return executions
