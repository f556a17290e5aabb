"""Prices a script's work by a profile. Overlap and contention come from the run itself."""

import numpy as np
from numpy.typing import NDArray

from npubench.npu.device import MEM_ROW, ROWS, WORD
from npubench.npu.parameters import CoreParameters
from npubench.simulator.engine.state import CHANNELS_PER_TILE
from npubench.simulator.errors import UnmodelledError
from npubench.simulator.profile import Profile
from npubench.simulator.script import Cost, Script

_LOAD_BYTES = 32  # one load of a core


def price_descriptors(descriptors: NDArray[np.void], profile: Profile) -> None:
    dma, dram = profile.dma, profile.dram
    in_host, run = descriptors["in_host"] > 0, descriptors["run"]
    in_memory_tile = descriptors["channel"] // CHANNELS_PER_TILE % ROWS == MEM_ROW
    setup = np.where(in_memory_tile, dma.memory_tile_bd_cycles, dma.bd_cycles)
    descriptors["setup_ns"] = setup * profile.cycle_ns
    # A channel makes one access a cycle, however few words it yields.
    on_stream = np.maximum(WORD / dma.stream_bytes_per_cycle, 1 / run) * profile.cycle_ns
    descriptors["word_ns"] = np.maximum(on_stream, in_host * WORD / dram.channel_gbps)
    pitch = descriptors["pitch"] * WORD
    aliased = (pitch > 0) & (pitch % dram.aliasing_pitch_bytes == 0)
    run_ns = np.where(aliased, dram.aliased_run_ns, dram.run_ns)
    descriptors["dram_ns"] = in_host * np.maximum(WORD / dram.one_way_gbps, run_ns / run)


def step_delays(script: Script, profile: Profile) -> NDArray[np.float64]:
    """The firmware time before each step: that of every operation since the last step's."""
    firmware = profile.firmware
    prices = {
        Cost.WRITE: firmware.write_ns,
        Cost.PUSH: firmware.push_ns,
        Cost.BLOCK_WORD: firmware.block_word_ns,
        Cost.MASK_WRITE: firmware.mask_write_ns,
        Cost.PATCH: firmware.patch_ns,
        Cost.WAIT: firmware.wait_ns,
    }
    kinds, amounts = script.costs.T
    spent = np.cumsum([0, *np.array([prices[cost] for cost in Cost])[kinds] * amounts])
    delays: NDArray[np.float64] = np.diff(spent[script.steps["operation"]], prepend=0)
    return delays


def trip_cycles(core: CoreParameters, profile: Profile) -> float:
    rate = profile.core.macs_per_cycle.get(core.kernel, {}).get(core.dtype)
    if rate is None:
        raise UnmodelledError(
            f"profile {profile.name} has no rate for kernel {core.kernel} on {core.dtype}"
        )
    m, n, k = core.tile
    return profile.core.trip_cycles + core.repeats * m * n * k / rate


def loads_per_cycle(core: CoreParameters, cycles: float) -> float:
    """Of one input, for a kernel that uses each block that it loads twice."""
    (m, n, k), (_, n0, _) = core.tile, core.block
    loads = core.repeats * m * k * core.dtype.bytes / _LOAD_BYTES * max(n / (2 * n0), 1)
    return min(loads / cycles, 1.0)
