"""Timing profiles: the constants of one kind of machine, from a file that gives their sources."""

import tomllib
from functools import cache
from importlib.resources import files

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Firmware(_Section):
    dispatch_us: NonNegativeFloat
    write_ns: NonNegativeFloat
    push_ns: NonNegativeFloat
    block_word_ns: NonNegativeFloat
    mask_write_ns: NonNegativeFloat
    patch_ns: NonNegativeFloat
    wait_ns: NonNegativeFloat  # for each column


class Dma(_Section):
    stream_bytes_per_cycle: PositiveFloat
    bd_cycles: NonNegativeFloat
    memory_tile_bd_cycles: NonNegativeFloat
    read_task_cycles: NonNegativeFloat
    write_task_cycles: NonNegativeFloat


class Dram(_Section):
    channel_gbps: PositiveFloat
    one_way_gbps: PositiveFloat
    both_ways_gbps: PositiveFloat
    run_ns: NonNegativeFloat
    aliased_run_ns: NonNegativeFloat
    aliasing_pitch_bytes: int


class Core(_Section):
    trip_cycles: PositiveFloat
    zeroed_bytes_per_cycle: PositiveFloat
    macs_per_cycle: dict[str, dict[str, PositiveFloat]]  # by kernel, then input type


class Profile(_Section):
    name: str
    device: str
    relative_error: NonNegativeFloat  # latencies closer than this are a tie
    clock_mhz: PositiveFloat
    firmware: Firmware
    dma: Dma
    dram: Dram
    core: Core

    @property
    def cycle_ns(self) -> float:
        return 1000 / self.clock_mhz


@cache
def default_profile(device: str) -> Profile:
    file = files("npubench.simulator") / "profiles" / f"{device}.toml"
    return Profile.model_validate(tomllib.loads(file.read_text(encoding="utf-8")))
