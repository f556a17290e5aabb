"""A simulated NPU with one design loaded. It is given the binaries and the buffers, and no more."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from npubench.npu import cdo, pdi, txn
from npubench.npu import xclbin as container
from npubench.npu.access import BlockWrite
from npubench.npu.channels import Channel
from npubench.npu.device import WORD, Tile
from npubench.npu.isa import DecodeError, instruction_set
from npubench.npu.registers import Role, locate
from npubench.simulator.binding import Binding, started_cores
from npubench.simulator.casting import Cast, Casting
from npubench.simulator.diagnosis import Diagnosis, name_lock
from npubench.simulator.engine.loop import run
from npubench.simulator.engine.state import (
    AGENTS,
    COLUMNS,
    CONTROL,
    FIRST_CORE,
    SPAN,
    Stop,
    Work,
    channel_of,
    core_index,
    core_tile,
)
from npubench.simulator.errors import CannotRunError, LimitError, NotSampledError, SimulationError
from npubench.simulator.load.array import Array
from npubench.simulator.load.behaviours import Cores
from npubench.simulator.load.register_file import RegisterFile, host_starts
from npubench.simulator.load.script import Script
from npubench.simulator.processor import core as processor
from npubench.simulator.profile import Profile, default_profile
from npubench.simulator.timing.prices import price_descriptors, step_delays
from npubench.status import CoreCheck

_RELOADED = "the design is loaded again before each launch"
MAX_SPANS = 1 << 23  # of a timeline
_TIMELINE_SPANS = 64 * AGENTS  # between two hand-overs

Agent = Channel | Tile | Literal["control code"]  # a tile stands for its core


class Stalls(NamedTuple):
    """The ns that a core has lost in a launch, up to its last work."""

    locks: float
    banks: float  # these are part of the time that it is busy
    streams: float  # its stream ports and cascades


@dataclass(frozen=True)
class Launch:
    latency_us: float  # modelled
    warnings: tuple[str, ...]
    needs_reload: bool  # a task may be unfinished, or the cores have ended
    bytes_read: int
    bytes_written: int
    bank_conflicts: int
    busy_ns: Mapping[Agent, float]  # of those that did any work
    dram_busy_ns: float
    timeline: NDArray[np.void]  # spans of work, if they were asked for; see `agent_of`
    stalls: Mapping[Tile, Stalls]
    core_check: CoreCheck | None  # None without cores
    kernel_cycles: int | None
    notes: tuple[str, ...]  # on how the cores were simulated

    @property
    def warning_lines(self) -> list[str]:
        return [f"warning: {text}" for text in self.warnings]


class FirstLaunch(NamedTuple):
    """All that follows from the bytes and the buffers' sizes, whatever the profile."""

    loaded: RegisterFile
    cores: Cores  # those for which numpy stands in
    script: Script


class HostMemory(tuple[NDArray[np.uint8], ...]):
    """Zeroed buffers that a launch need not copy. A fault may leave them half written."""

    words: NDArray[np.uint32]

    def __new__(cls, sizes: Sequence[int]) -> Self:
        starts = host_starts(sizes)
        words = np.zeros(starts[-1], np.uint32)
        views = (words[starts[i] :].view(np.uint8)[:size] for i, size in enumerate(sizes))
        memory = super().__new__(cls, views)
        memory.words = words
        return memory


class Machine:
    """Launches follow one another as on the device: locks, rings, memory and cores carry over.

    With a `jitter` seed every duration is stretched at random, which shakes out races. A `binding`
    says what another compiler's cores are meant to compute. A matmul's cores are sampled, unless
    `execute_cores` is set, and any others are executed. Unless it `restarts` them, cores whose
    programs have ended stay so. One that `only_counts` takes a matmul's cycles from its first
    tiles, and assumes that the code does right after those.
    """

    def __init__(
        self,
        xclbin: bytes,
        insts: bytes,
        profile: Profile | None = None,
        jitter: int | None = None,
        binding: Binding | None = None,
        execute_cores: bool = False,
        restarts: bool = True,
        only_counts: bool = False,
    ):
        header, self._operations = txn.decode(insts)
        self._device = header.device
        partition = container.decode(xclbin)
        if not 1 <= partition.columns <= self._device.columns:
            raise SimulationError(
                f"the xclbin wants {partition.columns} columns, "
                f"and {self._device.name} has {self._device.columns}"
            )
        if partition.columns > COLUMNS:
            raise LimitError(f"the xclbin passes the simulator's limit of {COLUMNS} columns")
        self._columns = partition.columns
        self._commands = cdo.decode(pdi.unwrap(partition.pdi))
        self._jitter, self._casting = jitter, Casting(binding, execute_cores, only_counts)
        self.profile = profile or default_profile(self._device.name)
        self._array: Array | None = None
        self._launches = 0  # since the design was loaded
        self._restarts = restarts

    @property
    def core_check(self) -> CoreCheck | None:
        """How the cores were simulated in the latest launch, also if that failed."""
        return self._casting.check

    @property
    def cores_have_ended(self) -> bool:
        return self._array is not None and _have_ended(self._array)

    def follow(self, operations: Sequence[txn.Instruction]) -> None:
        """Later launches run this control code, on the design as it is."""
        self._operations = operations

    def prepare(self) -> None:
        """Loads the interpreter, which may first be compiled, if the design has code for it."""
        for write in self._commands:
            if isinstance(write, BlockWrite) and locate(write.address)[1:3] == (Role.PROGRAM, 0):
                with suppress(DecodeError):
                    instruction_set(self._device).decode(np.array(write.data, "<u4").tobytes())
                    processor.warm_up()
                return

    def launch(self, buffers: Sequence[NDArray[np.uint8]], timeline: bool = False) -> Launch:
        """Moves the real data, and updates the buffers in place."""
        launches = self._launches if self._array else 0
        while True:
            try:
                # Cores that are simulated in a new way must first get as far as the old ones.
                for _ in range(0 if self._array else launches):
                    self._launch([buffer.copy() for buffer in buffers], timeline=False)
                return self._launch(buffers, timeline)
            except (NotSampledError, CannotRunError) as reason:
                self._casting.rule_out(reason)

    def time(self, sizes: Sequence[int], timeline: bool = False) -> Launch:
        """A first launch with the same safety checks and core code, but with no data."""
        return self.time_under(self.interpret(sizes), self.profile, timeline)

    def interpret(self, sizes: Sequence[int]) -> FirstLaunch:
        loaded = RegisterFile(self._device, self._columns, self._commands)
        started_cores(loaded)  # its faults come before those of the control code
        script = loaded.launch(self._operations, sizes)
        return FirstLaunch(loaded, self._casting.cast(loaded, script).behaviours, script)

    def time_under(self, first: FirstLaunch, profile: Profile, timeline: bool = False) -> Launch:
        """As `time`, for trying many profiles on bytes that are interpreted once."""
        self._array = None
        while True:
            try:
                return self._play(self._load(first, profile), first.script, None, timeline)
            except (NotSampledError, CannotRunError) as reason:
                self._casting.rule_out(reason)

    def _load(self, first: FirstLaunch, profile: Profile) -> Array:
        cast = self._casting.cast(first.loaded, first.script)
        self._launches = 0
        return Array(first.loaded, cast.behaviours, cast.programs, profile, self._jitter)

    def _launch(self, buffers: Sequence[NDArray[np.uint8]], timeline: bool) -> Launch:
        sizes = [buffer.size for buffer in buffers]
        host = buffers if isinstance(buffers, HostMemory) else HostMemory(sizes)
        for view, buffer in zip(host, buffers, strict=True):
            view[:] = buffer  # which costs nothing if they are one
        array, self._array = self._array, None  # a fault leaves nothing loaded
        if array is None:
            first = self.interpret(sizes)
            array, script = self._load(first, self.profile), first.script
        else:
            script = array.loaded.launch(self._operations, sizes)
        # Cores may have to be simulated again in another way, from the same buffers.
        before = {a: host[a].copy() for a in script.outputs if host is buffers and self.core_check}
        try:
            launch = self._play(array, script, host.words, timeline)
        except (NotSampledError, CannotRunError):
            for argument, content in before.items():
                host[argument][:] = content
            raise
        self._array, self._launches = None if launch.needs_reload else array, self._launches + 1
        for argument in script.outputs:
            buffers[argument][:] = host[argument]
        return launch

    def _play(
        self, array: Array, script: Script, host: NDArray[np.uint32] | None, timeline: bool
    ) -> Launch:
        cast = self._casting.cast(array.loaded, script)
        cast.watch(array)
        try:
            launch = _play(array, script, host, timeline, cast, self._restarts)
        except SimulationError:
            cast.confirm(array)  # a fault counts only if the cores' code did what numpy did
            raise
        cast.confirm(array)
        return launch


def _play(
    array: Array,
    script: Script,
    host: NDArray[np.uint32] | None,
    timeline: bool,
    cast: Cast,
    restarts: bool,
) -> Launch:
    steps, descriptors = script.steps.copy(), script.descriptors.copy()
    steps["delay_ns"] = step_delays(script, array.profile)
    price_descriptors(descriptors, array.profile)
    if array.rings is None:  # the first launch
        steps = np.concatenate([array.loaded.configuration.steps, steps])
    else:
        descriptors[: len(array.rings)] = array.rings
    array.begin_launch(host is not None, script.allowed_work)
    host = np.zeros(0, np.uint32) if host is None else host
    work = Work(steps, descriptors, host, array.log, np.zeros(timeline * _TIMELINE_SPANS, SPAN))
    spans = _run_to_the_end(array, work)
    array.rings = descriptors[: len(array.loaded.configuration.descriptor_rows)].copy()
    diagnosis = Diagnosis(array, work)
    diagnosis.check_completion()
    warnings = array.streams.warnings()
    if unclaimed := diagnosis.unclaimed_tokens():
        warnings.append(f"a token is never claimed from {_some(unclaimed)}")
    if unfinished := diagnosis.unfinished():
        warnings.append(f"a task may be left unfinished on {_some(unfinished)}, so {_RELOADED}")
    if ended := restarts and _have_ended(array):
        warnings.append(f"the cores' programs end after one launch, so {_RELOADED}")
    state = array.state
    busy_ns = state["agents"]["busy_ns"].tolist()
    return Launch(
        latency_us=array.profile.firmware.dispatch_us + float(state["ended_at"]) / 1000,
        warnings=tuple(warnings),
        needs_reload=bool(unfinished) or ended,
        bytes_read=script.words_read * WORD,
        bytes_written=script.words_written * WORD,
        bank_conflicts=round(state["bank_conflicts"]),
        busy_ns={agent_of(number): ns for number, ns in enumerate(busy_ns) if ns},
        dram_busy_ns=float(state["dram"]["busy_ns"]),
        timeline=spans,
        stalls={tile: _stalls(state["cores"][core_index(tile)]) for tile in cast.tiles},
        core_check=cast.check,
        kernel_cycles=cast.kernel_cycles_in(array),
        notes=cast.notes,
    )


def _have_ended(array: Array) -> bool:
    return bool(array.running) and all(core.has_ended for core in array.running.values())


def _stalls(core: np.void) -> Stalls:
    return Stalls(*(float(core[f"{cause}_wait_ns"]) for cause in ("lock", "bank", "stream")))


def awaited(lock: int) -> str:
    """What a core waits for in a span of a timeline."""
    return name_lock(lock)


def agent_of(number: int) -> Agent:
    """Who did a span of a timeline."""
    if number == CONTROL:
        return "control code"
    return core_tile(number) if number >= FIRST_CORE else channel_of(number)


def warm_up(cores: bool = False) -> None:
    """Loads the event loop, and for `cores` the interpreter. They are compiled side by side."""
    pool = ThreadPoolExecutor(1)
    interpreter = pool.submit(processor.warm_up if cores else lambda: None)
    pool.shutdown(wait=False)
    run.load()
    interpreter.result()


def _run_to_the_end(array: Array, work: Work) -> NDArray[np.void]:
    """Gives the timeline, in which a channel's spans name its BDs."""
    state, spans, span_count = array.state, [], 0
    culprit = array.states["culprit"]
    while True:
        stop = Stop(run(array.states, *work))
        if work.timeline.size and state["span_count"]:
            spans.append(work.timeline[: state["span_count"]].copy())
            span_count += state["span_count"]
            state["span_count"] = 0
            if span_count > MAX_SPANS:
                raise LimitError(f"the timeline passes the simulator's limit of {MAX_SPANS} spans")
        if stop is Stop.CORE:
            array.serve(culprit.item())
        elif stop is Stop.QUIET and state["ended_at"] < 0:
            raise Diagnosis(array, work).deadlock()
        elif stop is Stop.QUIET:
            timeline = np.concatenate([work.timeline[:0], *spans])
            of_channels = timeline["agent"] < FIRST_CORE
            numbers = timeline["descriptor"]
            numbers[of_channels] = work.descriptors["bd"][numbers[of_channels]]
            return timeline
        elif stop is not Stop.TIMELINE_FULL:
            raise Diagnosis(array, work).fault(stop)


def _some(names: Sequence[str]) -> str:
    return names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else "")
