"""What the CDO and the control code put in each core's memory and locks."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from npubench.npu import locks
from npubench.npu.device import L1_BYTES, WORD, Kind, Tile
from npubench.simulator.engine.state import L1_START, Step, channel_of, lock_of, memory_start
from npubench.simulator.errors import NotSampledError
from npubench.simulator.load.register_file import RegisterFile
from npubench.simulator.load.script import Script


class Gate(NamedTuple):
    """A lock that the control code sets in each launch, to start the core."""

    number: int
    when_loaded: int
    at_launch: int


class CoreSettings(NamedTuple):
    """Memory is listed as words from the tile's start, with their values."""

    when_loaded: tuple[tuple[int, int], ...]
    at_launch: tuple[tuple[int, int], ...]
    gates: tuple[Gate, ...]


def settings_of(
    loaded: RegisterFile, script: Script, tiles: Iterable[Tile]
) -> dict[Tile, CoreSettings]:
    """A rehearsal has no clock, so a launch must set a core's memory, then its locks, then go."""
    steps = script.steps
    pushed = np.unique(steps["target"][steps["kind"] == Step.PUSH])
    if any(channel_of(channel).tile.kind is Kind.CORE for channel in pushed):
        raise NotSampledError("the control code drives the DMA of its cores")
    first_push = np.argmax(steps["kind"] == Step.PUSH)
    stored: dict[int, list[tuple[int, int]]] = defaultdict(list)
    gates: dict[int, dict[int, Gate]] = defaultdict(dict)  # both by the start of a tile's memory
    for index in np.flatnonzero(~np.isin(steps["kind"], _NO_SETTINGS)):
        kind, target, value, kept_bits = steps[["kind", "target", "value", "runs"]][index].tolist()
        if kind == Step.STORE and target >= L1_START:
            start, word = _place(target)
            is_in_order = not gates[start] and not kept_bits
            stored[start].append((word, value))
        elif kind == Step.SET_LOCK:
            tile, number = lock_of(target)
            if tile.kind is not Kind.CORE:
                continue
            is_in_order = number not in gates[memory_start(tile)]
            initial = loaded.registers.get(locks.set_lock(tile, number, 0).address, 0)
            gates[memory_start(tile)][number] = Gate(number, locks.VALUE.decode(initial), value)
        else:
            is_in_order = kind == Step.STORE  # to a memory tile
        if index > first_push or not is_in_order:
            raise NotSampledError("the control code changes memory or locks during the launch")
    constants = defaultdict(list)
    for target, value in loaded.memory.items():
        start, word = _place(target)
        constants[start].append((word, value))
    starts = {tile: memory_start(tile) for tile in tiles}
    return {
        tile: CoreSettings(tuple(constants[at]), tuple(stored[at]), tuple(gates[at].values()))
        for tile, at in starts.items()
    }


_NO_SETTINGS = [Step.PUSH, Step.WAIT, Step.REWRITE, Step.END]


def _place(word: int) -> tuple[int, int]:
    """The start of the L1 that holds a word of the engine's memory, and the word within it."""
    within = (word - L1_START) % (L1_BYTES // WORD)
    return word - within, within
