"""Prices a script's work by a profile. Overlap and contention come from the run itself."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from math import gcd
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npubench.npu.device import MEM_ROW, ROWS, WORD
from npubench.simulator.engine.state import CHANNELS_PER_TILE, NONE
from npubench.simulator.load.script import Cost, Script
from npubench.simulator.profile import Dram, Firmware, Profile

# The fields of a descriptor that say which words it visits.
_WALK = [
    "length",
    "wrap0",
    "wrap1",
    "wrap2",
    "step0",
    "step1",
    "step2",
    "step3",
    "iteration_wrap",
    "iteration_step",
]

_STRIP = ["channel", "run", "pitch", "address"]

Floats = NDArray[np.float64]


class Traffic(NamedTuple):
    """For each descriptor, what one word asks for. No rate or duration of a profile enters."""

    in_host: Floats
    runs: Floats
    pages: Floats  # that it has not touched lately
    crowding: Floats  # the share of its bytes that the busiest of DRAM's channels carries


class Prices(NamedTuple):
    """For each descriptor, the ns that one word takes of its channel and of what is shared."""

    word_ns: Floats
    port_ns: Floats
    dram_ns: Floats
    page_ns: Floats


def traffic_of(descriptors: NDArray[np.void], dram: Dram) -> Traffic:
    in_host = descriptors["in_host"] > 0
    pages, crowding = np.zeros((2, len(descriptors)))
    pages[in_host] = [
        _pages_per_word(walk, dram.page_bytes // WORD, dram.remembered_pages)
        for walk in descriptors[_WALK][in_host].tolist()
    ]
    crowding[in_host] = _crowding(descriptors[_STRIP][in_host].tolist(), dram)
    return Traffic(in_host.astype(float), 1 / descriptors["run"], pages, crowding)


def prices_of(traffic: Traffic, profile: Profile) -> Prices:
    in_host, runs, pages, crowding = traffic
    shim, dram = profile.shim, profile.dram
    # A channel makes one access a cycle, however few words it yields.
    on_stream = np.maximum(WORD / profile.dma.stream_bytes_per_cycle, runs) * profile.cycle_ns
    on_port = in_host * np.maximum(WORD / shim.port_gbps, runs * shim.run_ns) + pages * shim.page_ns
    moved = np.maximum(WORD, runs * dram.line_bytes)
    in_dram = np.maximum(
        moved / dram.one_way_gbps + runs * dram.run_ns, crowding * WORD / dram.channel_gbps
    )
    alone = np.maximum(np.maximum(on_stream, on_port), in_host * WORD / shim.channel_gbps)
    return Prices(alone, on_port, in_host * in_dram, pages * dram.page_ns)


def price_descriptors(descriptors: NDArray[np.void], profile: Profile) -> None:
    in_memory_tile = descriptors["channel"] // CHANNELS_PER_TILE % ROWS == MEM_ROW
    setup = np.where(in_memory_tile, profile.dma.memory_tile_bd_cycles, profile.dma.bd_cycles)
    is_bd = descriptors["bd"] != NONE  # a core's stream port has none to set up
    descriptors["setup_ns"] = is_bd * setup * profile.cycle_ns
    prices = prices_of(traffic_of(descriptors, profile.dram), profile)
    for name, values in prices._asdict().items():
        descriptors[name] = values


def firmware_prices(firmware: Firmware) -> tuple[Floats, Floats]:
    """By `Cost`: the ns for an operation, and for each of its words or columns."""
    for_each = {
        Cost.WRITE: firmware.write_ns,
        Cost.PUSH: firmware.push_ns,
        Cost.BLOCK_WORD: firmware.block_word_ns,
        Cost.MASK_WRITE: firmware.mask_write_ns,
        Cost.PATCH: firmware.patch_ns,
        Cost.WAIT: firmware.token_ns,
    }
    once = [firmware.wait_ns * (cost is Cost.WAIT) for cost in Cost]
    return np.array(once), np.array([for_each[cost] for cost in Cost])


def step_delays(script: Script, profile: Profile) -> Floats:
    """The firmware time before each step: that of every operation since the last step's."""
    once, for_each = firmware_prices(profile.firmware)
    kinds, amounts = script.costs.T
    spent = np.concatenate([[0], np.cumsum(once[kinds] + for_each[kinds] * amounts)])
    delays: Floats = np.diff(spent[script.steps["operation"]], prepend=0)
    return delays


def _crowding(strips: Sequence[tuple[int, int, int, int]], dram: Dram) -> list[float]:
    """Runs at a pitch with a large power of two in it fall in few of DRAM's channels.

    The same channel of other shims, with the same run and pitch, is taken to work alongside. Where
    those start at other offsets, together they reach more channels.
    """
    kinds = [(channel % CHANNELS_PER_TILE, run, pitch) for channel, run, pitch, _ in strips]
    starts: dict[tuple[int, int, int], dict[int, int]] = defaultdict(dict)
    for kind, (channel, _, _, address) in zip(kinds, strips, strict=True):
        starts[kind].setdefault(channel, address * WORD)
    shares = {
        (number, run, pitch): _busiest_share(run * WORD, pitch * WORD, [*found.values()], dram)
        for (number, run, pitch), found in starts.items()
    }
    return [shares[kind] for kind in kinds]


def _busiest_share(run: int, pitch: int, starts: Sequence[int], dram: Dram) -> float:
    """In bytes. Rows come back to the same places in every `period`."""
    period, unit = gcd(pitch, dram.aliasing_pitch_bytes), dram.interleave_bytes
    if not pitch or period <= max(run, unit):
        return unit / dram.aliasing_pitch_bytes
    offsets = {(start - min(starts)) % period for start in starts}
    reached = {
        place % -(-period // unit)
        for offset in offsets
        for place in range(offset // unit, (offset + run - 1) // unit + 1)
    }
    return period / dram.aliasing_pitch_bytes / len(reached)


@lru_cache(maxsize=4096)
def _pages_per_word(walk: tuple[int, ...], page_words: int, remembered: int) -> float:
    """How many pages of host memory a shim BD reaches that it has not touched lately.

    A BD that keeps coming back to a few pages, as along the rows of a tile, pays for each once. One
    that comes back only after many others, as down the columns of a matrix, pays each time.
    """
    length, wrap0, wrap1, wrap2, *steps, iterations, iteration_step = walk
    if not length:
        return 0
    loops, left = [], length  # the count and the step of each, from the innermost out
    for wrap, step in zip((wrap0, wrap1, wrap2, length), steps, strict=True):
        loops.append((min(wrap, left), step))
        left = -(-left // wrap)
    loops.append((iterations, iteration_step))
    fresh = touched = 1.0
    for depth, (count, _) in enumerate(loops, start=1):
        inside, touched = touched, _touched(loops[:depth], page_words)
        fresh = touched if inside <= remembered else fresh * count
    return fresh / (length * iterations)


def _touched(loops: Sequence[tuple[int, int]], page_words: int) -> float:
    """Small steps lengthen one stretch of memory, and large ones make more such stretches."""
    stretches = span = 1
    for count, step in sorted(loops, key=lambda loop: loop[1]):
        if step <= max(span, page_words):
            span += (count - 1) * step
        else:
            stretches *= count
    return stretches * max(1.0, span / page_words)
