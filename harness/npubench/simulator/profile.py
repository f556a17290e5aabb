"""Timing profiles: the constants of one kind of machine, from a file that gives their sources."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from npubench.errors import InputError, blame
from npubench.files import read_toml
from npubench.npu.device import DEVICES, WORD
from npubench.npu.dtypes import DType
from npubench.npu.kernels import Kernel

SHIPPED = Path(__file__).parent / "profiles"
_MOST_MIB = 1


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Firmware(_Section):
    dispatch_us: NonNegativeFloat  # to submit one launch and wait for it
    batched_dispatch_us: NonNegativeFloat  # for each launch of a batch
    python_call_us: NonNegativeFloat = 0  # what mlir-aie's Python call adds, where a row timed it
    write_ns: NonNegativeFloat
    push_ns: NonNegativeFloat
    block_word_ns: NonNegativeFloat
    mask_write_ns: NonNegativeFloat
    patch_ns: NonNegativeFloat
    wait_ns: NonNegativeFloat
    token_ns: NonNegativeFloat  # for each column of a wait


class Dma(_Section):
    stream_bytes_per_cycle: PositiveFloat
    bd_cycles: NonNegativeFloat
    memory_tile_bd_cycles: NonNegativeFloat
    read_task_cycles: NonNegativeFloat
    write_task_cycles: NonNegativeFloat


class Shim(_Section):
    """A port, which the two channels that read, or the two that write, share."""

    channel_gbps: PositiveFloat
    port_gbps: PositiveFloat
    run_ns: NonNegativeFloat
    page_ns: NonNegativeFloat


class Dram(_Section):
    one_way_gbps: PositiveFloat
    both_ways_gbps: PositiveFloat
    run_ns: NonNegativeFloat
    line_bytes: PositiveInt = 64  # a shorter run takes as long
    channel_gbps: PositiveFloat = 15  # of one of DRAM's channels
    interleave_bytes: PositiveInt = 256  # that lie together in one channel
    aliasing_pitch_bytes: PositiveInt  # addresses so far apart lie in the same channel
    page_ns: NonNegativeFloat
    page_bytes: Annotated[int, Field(ge=WORD)]
    remembered_pages: PositiveInt  # by one channel

    @property
    def duplex(self) -> float:
        return self.both_ways_gbps / self.one_way_gbps


class Core(_Section):
    bundle_cycles: PositiveFloat = 1  # of machine code; the rest are for cores that have none
    trip_cycles: PositiveFloat
    call_cycles: NonNegativeFloat
    zeroed_bytes_per_cycle: PositiveFloat
    accumulated_bytes_per_cycle: PositiveFloat  # of C, which each call loads and stores
    macs_per_cycle: dict[Kernel, dict[DType, PositiveFloat]]  # of the inner loop

    def rate(self, kernel: Kernel, dtype: DType) -> float | None:
        """A kernel with no rate of its own takes that of mlir-aie's, or else the scalar loop's."""
        stock = Kernel.IRON_PEANO_BFP16 if kernel.is_block_float else Kernel.IRON_PEANO
        tables = (self.macs_per_cycle.get(name, {}) for name in (kernel, stock, Kernel.SCALAR))
        return next((rates[dtype] for rates in tables if dtype in rates), None)

    def accumulating_cycles_per_byte(self, kernel: Kernel) -> float:
        """Our own kernels load one part of C while they store another."""
        return (0.5 if kernel.is_native else 1) / self.accumulated_bytes_per_cycle


class Profile(_Section):
    name: str
    device: str
    processors: tuple[str, ...] = ()  # model numbers, as they stand in a processor's name
    relative_error: NonNegativeFloat  # of one latency
    ratio_error: NonNegativeFloat  # of the ratio of two variants: closer ones are a tie
    clock_mhz: PositiveFloat
    firmware: Firmware
    dma: Dma
    shim: Shim
    dram: Dram
    core: Core

    @property
    def cycle_ns(self) -> float:
        return 1000 / self.clock_mhz

    def at_clock(self, clock_mhz: float) -> Self:
        """The shims, and the array's one port to DRAM, move a fixed amount in each cycle."""
        speed, shim, dram = clock_mhz / self.clock_mhz, self.shim, self.dram
        of_shim = {
            "channel_gbps": shim.channel_gbps * speed,
            "port_gbps": shim.port_gbps * speed,
            "run_ns": shim.run_ns / speed,
        }
        of_dram = {
            "one_way_gbps": dram.one_way_gbps * speed,
            "both_ways_gbps": dram.both_ways_gbps * speed,
        }
        scaled = {"shim": shim.model_copy(update=of_shim), "dram": dram.model_copy(update=of_dram)}
        return self.model_copy(update={"clock_mhz": clock_mhz, **scaled})

    def describes(self, processor: str) -> bool:
        return any(_words(name) <= _words(processor) for name in self.processors)


def default_profile(device: str) -> Profile:
    """A device with no profile of its name takes that of one with the same cores."""
    cores = DEVICES[device].peano_target
    alike = [name for name, other in DEVICES.items() if other.peano_target == cores]
    for name in (device, *alike):
        if name in shipped_names():
            return _shipped(name)
    raise InputError(f"no timing profile is shipped for {device}: give one with --profile")


def select_profile(
    device: str, processor: str | None = None, requested: str | Path | None = None
) -> Profile:
    """The one requested (a shipped name or a file), else the processor's, else the device's."""
    if requested is not None:
        profile = load_profile(requested)
        if profile.device != device:
            raise InputError(f"{requested}: this profile is for {profile.device}, not {device}")
        return profile
    for profile in map(_shipped, shipped_names()):
        if profile.device == device and profile.describes(processor or ""):
            return profile
    return default_profile(device)


def load_profile(requested: str | Path) -> Profile:
    if str(requested) in shipped_names():
        return _shipped(str(requested))
    if not Path(requested).is_file():
        raise InputError(
            f"{requested}: there is no such profile. "
            f"Name a TOML file or one of {', '.join(shipped_names())}"
        )
    return _read(Path(requested))


@cache
def shipped_names() -> tuple[str, ...]:
    return tuple(sorted(file.stem for file in SHIPPED.glob("*.toml")))


@cache
def _shipped(name: str) -> Profile:
    return _read(SHIPPED / f"{name}.toml")


def _read(path: Path) -> Profile:
    """A file gives every constant, or `extends` a shipped profile and gives those that differ."""
    with blame(f"{path}: cannot read the profile"):
        table = read_toml(path, _MOST_MIB)
    base = table.pop("extends", None)
    if base is not None and base not in shipped_names():
        raise InputError(f"{path}: extends must be one of {', '.join(shipped_names())}")
    table = {"name": path.stem, **table}
    if "relative_error" in table:
        table.setdefault("ratio_error", table["relative_error"])
    try:
        penalty = _pop_aliasing_penalty(table)
        profile = _extended(_shipped(base), table) if base else Profile.model_validate(table)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg'].lower()}" for e in error.errors())
        raise InputError(f"{path}: {'; '.join(faults)}") from None
    if profile.device not in DEVICES:  # `predict` would use it for no row, and say nothing
        raise InputError(f"{path}: device must be one of {', '.join(DEVICES)}")
    if penalty is None:
        return profile
    worst = {"channel_gbps": profile.dram.one_way_gbps / (1 + penalty)}
    return profile.model_copy(update={"dram": profile.dram.model_copy(update=worst)})


def _extended(base: Profile, table: Mapping[str, Any]) -> Profile:
    """The rates that `table` leaves out follow its clock."""

    def over(inherited: Profile) -> Profile:
        return Profile.model_validate(_merged(inherited.model_dump(exclude={"processors"}), table))

    return over(base.at_clock(over(base).clock_mhz))


class _Retired(BaseModel):
    """How the first release gave the effect of pitch."""

    aliasing_penalty: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    unaliased_run_bytes: PositiveInt | None = None


def _pop_aliasing_penalty(table: Mapping[str, Any]) -> float | None:
    """The extra time for a byte at the worst pitch, as a multiple of the usual."""
    if not isinstance(dram := table.get("dram"), dict):
        return None
    retired = {name: dram.pop(name) for name in dram.keys() & _Retired.model_fields}
    return _Retired.model_validate(retired).aliasing_penalty


def _merged(base: Any, changes: Any) -> Any:
    if isinstance(base, Mapping) and isinstance(changes, Mapping):
        return {**base, **{key: _merged(base.get(key), value) for key, value in changes.items()}}
    return changes


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.lower()))
