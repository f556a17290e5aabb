"""The cores' machine code, made ready for the interpreter."""

from functools import lru_cache
from typing import NamedTuple

from npubench.npu.device import Device, Tile
from npubench.npu.isa import Instruction, instruction_set
from npubench.simulator.errors import CannotRunError, SimulationError
from npubench.simulator.processor.core import Core, CoreFault, Event, Kind
from npubench.simulator.processor.program import Program
from npubench.simulator.processor.state import Fault

OWN_MEMORY = 0x70000  # where a core sees its own tile's memory
OWN_LOCKS = 48  # and its locks

_BLOCK_FLOAT_REGISTERS = ("ex", "ey")
_MOST_WATCHED_CALLS = 256  # software floats make a call for every number


@lru_cache(maxsize=128)  # most cores of a design, and most variants, hold the same bytes
def program_of(device: Device, code: bytes) -> Program:
    return Program(instruction_set(device), code)


class Traits(NamedTuple):
    """What the reachable code of a program holds."""

    block_float: bool | None  # a multiply in block floating point; None if some code is unreadable
    knows_its_place: bool  # it reads the core's coordinates


@lru_cache(maxsize=128)
def traits_of(program: Program) -> Traits:
    reached = program.reached
    instructions = [each for bundle in reached.bundles.values() for each in bundle.instructions]
    factors = (str(each["a"]) for each in instructions if _multiplies(each))
    block_float = any(factor.startswith(_BLOCK_FLOAT_REGISTERS) for factor in factors)
    operands = {str(value).lower() for each in instructions for value in each.values.values()}
    return Traits(block_float or (None if reached.refused else False), "core_id" in operands)


def _multiplies(instruction: Instruction) -> bool:
    return instruction.form.slot == "vec" and "a" in instruction.form.operands


def fault_of(tile: Tile, fault: CoreFault) -> SimulationError:
    is_ours = fault.fault in (Fault.UNSUPPORTED, Fault.UNDECODABLE)
    return (CannotRunError if is_ours else SimulationError)(f"{tile}: {fault}")


class KernelTimer:
    """Counts the first work between two locks that multiplies vectors: its calls, or all of it."""

    def __init__(self) -> None:
        self.cycles: int | None = None
        self._at_lock = self._at_call = (0, 0)  # bundles and multiplies
        self._in_calls = self._calls = 0

    def observe(self, core: Core, event: Event) -> None:
        if self.cycles is not None:
            return
        now = core.bundles, core.multiplies
        if event.kind == Kind.CALL:
            self._at_call, self._calls = now, self._calls + 1
            core.watch_calls = self._calls < _MOST_WATCHED_CALLS
        elif event.kind == Kind.RETURN and now[1] > self._at_call[1]:
            self._in_calls += now[0] - self._at_call[0]
            self._at_call = now
        elif event.kind in (Kind.ACQUIRE, Kind.RELEASE):
            if now[1] > self._at_lock[1]:
                self.cycles = self._in_calls or now[0] - self._at_lock[0]
            self._at_lock = self._at_call = now
            core.watch_calls, core.watch_depth = self.cycles is None, core.depth + 1
