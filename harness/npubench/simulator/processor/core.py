"""A core that runs until it needs the outside world."""

import copy
import sys
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npubench.npu.device import Tile
from npubench.npu.switch import PACKET_IDS, packet_header
from npubench.simulator.processor.faults import CoreFault
from npubench.simulator.processor.lowering.registers import layout_of
from npubench.simulator.processor.program import Program
from npubench.simulator.processor.state import (
    CORE,
    DATA_START,
    FRAMES,
    ONE,
    PIPELINE,
    VECTOR,
    WINDOW_SHIFT,
    WINDOWS,
    WORD_MASK,
    Fault,
    Kind,
    Notice,
    Stop,
)
from npubench.simulator.processor.units import pipeline

__all__ = ["Core", "CoreFault", "Event", "Kind", "warm_up"]

_KINDS = tuple(Kind)
_FAULT_FIELDS = ["fault", "fault_pc", "fault_value", "fault_size"]
_RECEIVED = 2  # in the stream's status, beside the bit for TLAST


class Event(NamedTuple):
    """What `target` and `value` mean depends on the kind.

    A lock's id and a signed count; TLAST and a word for a stream; for a call, the callee's address
    and the return address. `data` is a word for the cascade.
    """

    kind: Kind
    target: int = 0
    value: int = 0
    data: bytes = b""


class _Field:
    """An integer of the core's record, as an attribute that is quick to read."""

    def __init__(self, name: str) -> None:
        assert CORE.fields is not None
        self._index = CORE.fields[name][1] // 8

    def __get__(self, core: "Core", owner: type) -> int:
        return core._integers[self._index]

    def __set__(self, core: "Core", value: int) -> None:
        core._integers[self._index] = value


class Core:
    """At reset. `windows` has the first word in `memory` of each tile that it sees, or else -1.

    After an event, call `run` again only when the request has been granted. Writes that are still
    in the pipeline wait until then.
    """

    pc = _Field("pc")
    bundles = _Field("bundles")  # issued so far
    stalls = _Field("stalls")  # cycles lost to conflicts between its own accesses
    multiplies = _Field("multiplies")
    depth = _Field("depth")  # of calls
    tracing = _Field("tracing")  # whether accesses are marked in `touched`
    _watched = _Field("watch_depth")
    previous_pc = _Field("previous_pc")  # of the bundle issued last
    _draining = _Field("draining")
    _request_count = _Field("request_count")
    _stack_limit = _Field("stack_limit")
    _misaligned_count = _Field("misaligned_count")  # bundles that have yet to be judged

    def __init__(
        self,
        program: Program,
        memory: NDArray[np.uint32],
        written: NDArray[np.uint8],
        windows: Sequence[int],
        tile: Tile | None = None,
    ) -> None:
        self.program = program
        self.watch_calls = False
        self.watch_depth = sys.maxsize
        self._layout = layout_of(program.isa)
        self._tile = tile or Tile(0, 0)
        self._buffers: list[int] = []
        self._requests: deque[list[int]] = deque()
        self._receives_at = self._return_address = 0
        self._is_done = False
        self._attach(np.zeros(1, CORE), memory, written)
        self._layout.reset(self._state["u4"][0])
        self._state["windows"] = -1
        first = DATA_START >> WINDOW_SHIFT
        self._state["windows"][0, first : first + WINDOWS] = [4 * start for start in windows]
        self._state["split_banks"] = program.isa.name == "AIE2"
        self._stack_limit = sys.maxsize
        self.set_register("core_id", self._tile.col << 16 | self._tile.row)

    def _attach(
        self, state: NDArray[np.void], memory: NDArray[np.uint32], written: NDArray[np.uint8]
    ) -> None:
        self._state, self._memory, self._written = state, memory.view(np.uint8), written
        self._bytes = state.view(np.uint8).data
        self._integers, self._words = self._bytes.cast("q"), self._bytes.cast("I")
        self._raised: NDArray[np.int64] = state["requests"][0]
        self.touched: NDArray[np.uint8] = state["touched"][0]
        self.bank_accesses: NDArray[np.int64] = state["bank_accesses"][0]

    def copy(self, memory: NDArray[np.uint32], written: NDArray[np.uint8]) -> "Core":
        """In the same state, on other memory."""
        other = copy.copy(self)
        other._requests = self._requests.copy()
        other._attach(self._state.view(np.uint8).copy().view(CORE), memory, written)
        return other

    def guard_stack(self, starts: Iterable[int]) -> None:
        """The first of these addresses above the start of the stack becomes its limit."""
        self._buffers = sorted(starts)

    def run(self, budget: int) -> Event:
        """Issues at most `budget` bundles."""
        program, end = self.program, self.bundles + budget
        self._watched = self.watch_depth if self.watch_calls else 0
        while True:
            while self._requests:
                if event := self._event(*self._requests.popleft()):
                    return event
            if self._is_done and not self._draining:
                return Event(Kind.DONE)
            if not self.bundles:
                program.lower(0, 0)  # refuses what is no program before anything is compiled
            stop = self._run_to(0 if self._is_done else end)
            if self._misaligned_count:
                self._judge_misaligned()
            if stop == Stop.REQUESTS:
                self._requests.extend(self._raised[: self._request_count].tolist())
                self._request_count = 0
            elif stop == Stop.NOT_LOWERED:
                program.lower(self.pc, self.previous_pc)
            elif stop == Stop.FAULT:
                fault, *where = self._state[_FAULT_FIELDS].item()
                raise self._fault(Fault(fault), *where)
            elif not self._is_done:
                return Event(Kind.BUDGET)

    def _run_to(self, end: int) -> int:
        tables = self.program.bundles, self.program.operations.rows, self.program.writes.rows
        return pipeline.run(self._state, *tables, self._memory, self._written, end)

    def _event(self, kind: int, target: int, value: int, place: int) -> Event | None:
        if kind <= Kind.RELEASE or kind == Kind.RETURN:
            return Event(_KINDS[kind], target, value)
        if kind == Kind.CALL:
            self._return_address = value
            return Event(Kind.CALL, target, value)
        if kind == Kind.PUT_STREAM:
            return Event(Kind.PUT_STREAM, target & 1, value & WORD_MASK)
        if kind == Notice.PUT_HEADER:
            header = packet_header(self._tile, value % PACKET_IDS, self._words[place // 4])
            return Event(Kind.PUT_STREAM, target & 1, header)
        if kind == Kind.PUT_CASCADE:
            return Event(Kind.PUT_CASCADE, data=bytes(self._bytes[place : place + VECTOR]))
        if kind == Kind.DONE:
            self._is_done, self._draining = True, PIPELINE
        elif kind == Notice.STACK_SET:
            above = (start for start in self._buffers if start > value)
            self._stack_limit = next(above, sys.maxsize)
        else:
            self._receives_at = place
            return Event(_KINDS[kind])
        return None

    def _judge_misaligned(self) -> None:
        self._misaligned_count, accesses = 0, self._state["misaligned"][0]
        for index in np.flatnonzero(accesses[:, 1]).tolist():
            if not self.program.dataflow.realigns(2 * index):
                raise self._fault(Fault.MISALIGNED, 2 * index, *accesses[index].tolist())

    def _fault(self, fault: Fault, pc: int, address: int, size: int) -> CoreFault:
        return CoreFault.while_running(fault, pc, address, size, self.program.text(pc))

    def give(self, data: bytes, last: bool = False) -> None:
        """Answers `GET_STREAM` with 4 bytes, or `GET_CASCADE` with 64."""
        self._bytes[self._receives_at : self._receives_at + len(data)] = data
        if len(data) == 4:
            self._words[self._receives_at // 4 + 1] = _RECEIVED | last

    def skip_call(self) -> None:
        """After `CALL`, returns without running the callee."""
        self.pc, self._draining = self._return_address, PIPELINE
        self.depth -= 1

    def snapshot(self) -> bytes:
        """All that decides what it does next. A copy runs dry, to show what is still on its way."""
        later = self.copy(self._memory.view(np.uint32).copy(), self._written.copy())
        later._draining = PIPELINE
        later._run_to(0)
        registers = (core._bytes[ONE:FRAMES] for core in (self, later))
        where = repr((self.pc, self.depth, self._stack_limit, self._requests)).encode()
        return b"".join((where, *registers, later._memory.data))

    def register(self, name: str) -> int:
        return self._words[self._layout.runs[name][0].at // 4]

    def vector(self, name: str) -> bytes:
        return b"".join(self._bytes[at : at + size] for at, size in self._layout.runs[name])

    def set_register(self, name: str, value: int | bytes) -> None:
        if isinstance(value, int):
            value = (value & self._layout.masks[name]).to_bytes(4, "little")
        for at, size in self._layout.runs[name]:
            self._bytes[at : at + size], value = value[:size], value[size:]


def warm_up() -> None:
    """Compiles the interpreter, or loads it from the cache."""
    pipeline.run.load()
