"""A core's program, lowered bundle by bundle as it is reached."""

import threading
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from npubench.npu.isa import DELAY_SLOTS, Bundle, DecodeError, Flow, InstructionSet, Reached, reach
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
        self._lowering = threading.Lock()

    def lower(self, pc: int, previous_pc: int) -> None:
        if pc >= len(self.code) or pc % 2:
            raise CoreFault.off_program(previous_pc, pc, self.text(previous_pc))
        with self._lowering:
            entry = self.bundles[pc // 2]
            if not entry["length"]:
                bundle = self._decode(pc)
                builder = self._lowered(bundle, pc)
                operations = builder.operations + builder.updates
                first, delayed = self.operations.extend([o for o in operations if not o.delay])
                _, end = self.operations.extend([o for o in operations if o.delay])
                writes = self.writes.extend(builder.writes)
                self.bundles[pc // 2] = (0, first, delayed, end, *writes)
                entry["length"] = bundle.size  # last, since it tells a running core to go ahead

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
            return self.isa.decode(self.code, pc)
        except DecodeError as error:
            raise CoreFault(Fault.UNDECODABLE, pc, pc, "", error.reason) from None

    def _lowered(self, bundle: Bundle, pc: int) -> Builder:
        builder = Builder(self.isa, bundle, pc)
        for instruction in bundle.instructions:
            is_call = instruction.form.flow is Flow.CALL
            try:
                lower(Lowering(builder, instruction, self._after_delay_slots(pc) if is_call else 0))
            except UnsupportedError:
                raise CoreFault.unsupported(pc, str(instruction)) from None
        return builder

    def _after_delay_slots(self, pc: int) -> int:
        for _ in range(1 + DELAY_SLOTS):
            pc += self._decode(pc).size
        return pc
