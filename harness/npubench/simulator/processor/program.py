"""A core's program, lowered bundle by bundle as it is reached."""

import threading
from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from npubench.npu.isa import (
    DELAY_SLOTS,
    Bundle,
    DecodeError,
    Flow,
    Instruction,
    InstructionSet,
    Reached,
    reach,
)
from npubench.simulator.processor.dataflow import Dataflow
from npubench.simulator.processor.faults import CoreFault
from npubench.simulator.processor.lowering.builder import Builder, Lowering, UnsupportedError
from npubench.simulator.processor.lowering.dispatch import lower
from npubench.simulator.processor.state import BUNDLE, OPERATION, PROGRAM_BYTES, WRITE, Fault


class _Table:
    """Rows are only added, so a core that still holds an earlier array sees nothing change."""

    def __init__(self, dtype: np.dtype[np.void]) -> None:
        self.rows: NDArray[np.void] = np.zeros(256, dtype)
        self.count = 0

    def extend(self, rows: Sequence[tuple[int, ...]]) -> tuple[int, int]:
        start, end = self.count, self.count + len(rows)
        if end > len(self.rows):
            self.rows = np.concatenate([self.rows, np.zeros(end, self.rows.dtype)])
        self.rows[start:end] = rows
        self.count = end
        return start, end


class Program:
    """Cores that hold the same bytes can share one, also between threads."""

    def __init__(self, isa: InstructionSet, code: bytes) -> None:
        self.isa = isa
        self.code = code[:PROGRAM_BYTES]
        self.bundles: NDArray[np.void] = np.zeros(PROGRAM_BYTES // 2, BUNDLE)  # by address / 2
        self.operations = _Table(OPERATION)
        self.writes = _Table(WRITE)
        self._parts: dict[Hashable, Builder] = {}
        self._lowering = threading.Lock()

    def lower(self, pc: int, previous_pc: int) -> None:
        if pc >= len(self.code) or pc % 2:
            raise CoreFault.off_program(previous_pc, pc, self.text(previous_pc))
        with self._lowering:
            lengths = self.bundles["length"]
            if not lengths[pc // 2]:
                bundle = self._decode(pc)
                builder = self._lowered(bundle, pc)
                operations = builder.operations + builder.updates
                at_once = [o for o in operations if not o.delay]
                first, end = self.operations.extend(at_once + [o for o in operations if o.delay])
                self.operations.rows["pc"][first:end] = pc
                writes = self.writes.extend(builder.writes)
                self.bundles[pc // 2] = (0, first, first + len(at_once), end, *writes)
                lengths[pc // 2] = bundle.size  # last, since it tells a running core to go ahead

    def text(self, pc: int) -> str:
        return str(self._decode(pc)) if pc < len(self.code) else ""

    @cached_property
    def reached(self) -> Reached:
        return reach(self.isa, self.code)

    @cached_property
    def dataflow(self) -> Dataflow:
        return Dataflow(self.isa, self.reached)

    def _decode(self, pc: int) -> Bundle:
        try:
            return self.reached.bundles.get(pc) or self.isa.decode(self.code, pc)
        except DecodeError as error:
            raise CoreFault(Fault.UNDECODABLE, pc, pc, "", error.reason) from None

    def _lowered(self, bundle: Bundle, pc: int) -> Builder:
        builder = Builder(self.isa)
        for instruction in bundle.instructions:
            link = self._after_delay_slots(pc) if instruction.form.flow is Flow.CALL else 0
            # Unrolled loops repeat most of their instructions.
            key = instruction, link, builder.frame_end, _is_only_reader(instruction, bundle)
            if (part := self._parts.get(key)) is None:
                part = Builder(self.isa, builder.frame_end)
                try:
                    lower(Lowering(part, instruction, link, owns_pointer=key[-1]))
                except UnsupportedError:
                    raise CoreFault.unsupported(pc, str(instruction)) from None
                self._parts[key] = part
            builder.take_over(part)
        return builder

    def _after_delay_slots(self, pc: int) -> int:
        for _ in range(1 + DELAY_SLOTS):
            pc += self._decode(pc).size
        return pc


def _is_only_reader(instruction: Instruction, bundle: Bundle) -> bool:
    """Whether it has a pointer, and nothing else in the bundle reads that."""
    if (pointer := instruction.values.get("ptr")) is None:
        return False
    return [read.register for each in bundle.slots for read in each.reads].count(str(pointer)) == 1
