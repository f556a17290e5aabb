"""Runs a request on the simulator, which executes every instruction of the cores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npubench.backends.interface import DRIVER_LIMIT_S, Outcome
from npubench.backends.simulated import failure_of, figures_of
from npubench.backends.virtual.journal import Journal, Launched
from npubench.backends.virtual.memory import Buffer, Place
from npubench.backends.virtual.packets import State, parts_of, request_of
from npubench.npu import txn, xclbin
from npubench.npu.counts import Counts, count
from npubench.npu.device import Device
from npubench.npu.errors import FormatError
from npubench.npu.extents import Extent, extents
from npubench.simulator.binding import uses_block_float
from npubench.simulator.errors import SimulationError, UnmodelledError
from npubench.simulator.machine import Launch, Machine
from npubench.simulator.profile import Profile
from npubench.status import CoreCheck, Status

_NOTHING = np.zeros(0, np.uint8)
_TO_DEVICE = "call sync(XCL_BO_SYNC_BO_TO_DEVICE) after writing it"


@dataclass(eq=False)
class Context:
    columns: int
    pdis: Sequence[bytes] = ()  # by kernel
    loaded: bytes = b""
    machine: Machine | None = field(default=None, repr=False)

    def load(self, pdi: bytes) -> None:
        if pdi != self.loaded:
            self.loaded, self.machine = pdi, None

    def as_xclbin(self) -> bytes:
        return xclbin.encode(xclbin.Partition(self.loaded, self.columns, (0,)))


class _Stream(NamedTuple):
    device: Device
    operations: Sequence[txn.Instruction]
    extents: Mapping[int, Extent]
    counts: Counts


@lru_cache(maxsize=64)
def _decoded(stream: bytes) -> _Stream:
    header, operations = txn.decode(stream)
    return _Stream(header.device, operations, extents(operations), count(stream))


def outputs_of(packet: Buffer, buffers: Sequence[Buffer]) -> list[tuple[Place, int]]:
    """Where a run will write, and up to how many bytes from there."""
    try:
        request = request_of(packet, buffers)
        used = _decoded(request.stream).extents
    except (FormatError, SimulationError):
        return []
    return [
        (place, used[number].nbytes)
        for number, place in enumerate(request.arguments)
        if place and number in used and used[number].is_written
    ]


class Firmware:
    """It keeps the first launch's timeline of each design, until it has `most_spans` in all."""

    executes_cores = True

    def __init__(self, device: Device, profile: Profile, most_spans: int = 0) -> None:
        self.device, self.journal = device, Journal()
        self._profile, self._spans_left = profile, most_spans
        self._latest: Context | None = None

    def run(
        self,
        context: Context,
        packet: Buffer,
        buffers: Sequence[Buffer],
        is_wanted: Callable[[], bool],
    ) -> State:
        """A command that is no longer wanted when its simulation ends leaves no trace."""
        design = None
        try:
            request = request_of(packet, buffers)
            if context.pdis:
                context.load(context.pdis[request.kernel])
            self._check_input(request.instructions, len(request.stream), "the instruction buffer")
            for pdi, stream in parts_of(request.stream, buffers):
                context.load(pdi or context.loaded)
                if stream:
                    design = self.journal.design(context.loaded, stream, _decoded(stream).counts)
                    self._launch(context, stream, request.arguments, design, is_wanted)
        except FormatError as error:
            failure = Outcome(Status.ERROR, str(error))
        except SimulationError as error:
            failure = failure_of(error)
        except Exception as fault:
            failure = Outcome.of_fault(fault)
        else:
            return State.COMPLETED
        context.machine = None  # the driver loads the design again
        state = State.TIMEOUT if failure.status is Status.TIMEOUT else State.ERROR
        if is_wanted():
            design = design or self.journal.design(context.loaded, b"", None)
            news = f"{self.journal.next_launch} ends in state {state.name}: {failure.detail}"
            self.journal.tell(news, once_for=(design, failure.detail))
            self.journal.add(design, failure.status, None, failure.detail)
        return state

    def _launch(
        self,
        context: Context,
        stream: bytes,
        arguments: Sequence[Place | None],
        design: Launched,
        is_wanted: Callable[[], bool],
    ) -> None:
        decoded = _decoded(stream)
        used = {n: place for n, place in enumerate(arguments) if place and n in decoded.extents}
        for number, place in used.items():
            if (extent := decoded.extents[number]).is_read:
                self._check_input(place, extent.nbytes, f"argument {number}")
        machine = self._machine(context, stream)
        operations, memory = _without_aliases(decoded.operations, used)
        machine.follow(operations)
        wants_timeline = self._spans_left > 0 and design.timeline is None
        launch = machine.launch(memory, wants_timeline)
        if launch.core_check is CoreCheck.ASSUMED:
            raise UnmodelledError("; ".join(launch.notes) or "its cores hold no program")
        if not is_wanted():
            return
        for number, place in used.items():
            if decoded.extents[number].is_read:
                place.buffer.output_of = ""
        for number, place in used.items():
            if decoded.extents[number].is_written:
                place.buffer.output_of = f"{self.journal.next_launch} wrote argument {number}"
        if not design.figures:
            design.figures = figures_of(launch, self._profile)
            design.is_block_float = bool(uses_block_float(context.as_xclbin(), stream))
        if wants_timeline:
            self._spans_left -= len(launch.timeline)
            design.timeline = launch.timeline if self._spans_left >= 0 else None
        self._record(design, launch)

    def _machine(self, context: Context, stream: bytes) -> Machine:
        if (wanted := _decoded(stream).device.name) != self.device.name:
            raise SimulationError(
                f"the binary is for {wanted}, and the virtual NPU is an {self.device.name}: "
                f"give `npubench emulate` the flag --device {wanted}"
            )
        # A real NPU that changes contexts may load the design again, and so start its cores anew.
        is_back = self._latest is not context
        if context.machine is None or (is_back and context.machine.cores_have_ended):
            design = context.as_xclbin()
            context.machine = Machine(
                design, stream, self._profile, execute_cores=self.executes_cores, restarts=False
            )
        self._latest = context
        return context.machine

    def _check_input(self, place: Place, size: int, name: str) -> None:
        if place.buffer.has_unsynced_input(place.offset, size):
            self.journal.tell(
                f"warning: {self.journal.next_launch} reads stale data from {name}, which has "
                f"changed since it was last synced: {_TO_DEVICE}",
                once_for=name,
            )

    def _record(self, design: Launched, launch: Launch) -> None:
        warnings = list(launch.warnings)
        if launch.latency_us > DRIVER_LIMIT_S * 1e6:
            warnings.append(f"the driver would end a launch this long at {DRIVER_LIMIT_S} s")
        for text in warnings:
            self.journal.tell(f"warning: {self.journal.next_launch}: {text}", (design, text))
        detail = "\n".join(f"warning: {text}" for text in warnings)
        self.journal.add(design, Status.OK, launch.latency_us, detail)


def _without_aliases(
    operations: Sequence[txn.Instruction], used: Mapping[int, Place]
) -> tuple[Sequence[txn.Instruction], list[NDArray[np.uint8]]]:
    """Arguments in one buffer become the lowest of them, since the simulator keeps each apart."""
    lowest: dict[Buffer, int] = {}
    memory = [_NOTHING] * (max(used, default=-1) + 1)
    for number, (buffer, offset) in sorted(used.items(), key=lambda item: item[1].offset):
        if lowest.setdefault(buffer, number) == number:
            memory[number] = buffer.device[offset:]

    def moved(patch: txn.Patch) -> txn.Patch:
        place = used[patch.argument]
        number = lowest[place.buffer]
        return txn.Patch(patch.address, number, patch.start + place.offset - used[number].offset)

    aliases = used.keys() - lowest.values()
    return [
        moved(op) if isinstance(op, txn.Patch) and op.argument in aliases else op
        for op in operations
    ], memory
