"""Collects a bundle's micro-operations and writes, each in the cycle that its form gives."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from npubench.npu.isa import Instruction, InstructionSet
from npubench.simulator.processor import state
from npubench.simulator.processor.lowering.registers import layout_of
from npubench.simulator.processor.state import FRAME_BYTES, FRAMES, VECTOR, WORD_MASK, Op
from npubench.simulator.processor.units.scalar import Scalar

_BYPASSES = (None, "move", "vector")  # each index is a bit of its own
_KEPT_STATUS = ("srcarry", "srss0")  # the other status registers are not computed


class UnsupportedError(Exception):
    """The instruction's meaning is not known, or not modelled."""


class Value(NamedTuple):
    """A register, read `delay` cycles after issue, or a result that is ready by then."""

    at: int
    size: int
    delay: int = 0
    bypass: int = 0

    def part(self, start: int, size: int) -> "Value":
        return Value(self.at + start, size, self.delay, self.bypass)


ZERO = Value(state.ZEROS, 4)
ONE = Value(state.ONE, 4)


class Operation(NamedTuple):
    """A row of `state.OPERATION`."""

    op: Op
    delay: int
    result: int
    a: int = state.ZEROS
    b: int = state.ZEROS
    c: int = state.ZEROS
    d: int = state.ZEROS
    e: int = state.ZEROS
    f: int = state.ZEROS
    bypass: int = 0
    a_bypassed: int = 0
    b_bypassed: int = 0
    length: int = 0
    pc: int = 0
    constant: int = 0
    mode: int = 0


class Builder:
    """Of one bundle, or of one of its instructions. `Program` fills in the operations' `pc`."""

    def __init__(self, isa: InstructionSet, frame_end: int = FRAMES) -> None:
        self.isa = isa
        self.layout = layout_of(isa)
        self.operations: list[Operation] = []
        self.updates: list[Operation] = []  # change a pointer in place, after all else
        self.writes: list[tuple[int, ...]] = []
        self.frame_end = frame_end

    def take_over(self, part: "Builder") -> None:
        self.operations += part.operations
        self.updates += part.updates
        self.writes += part.writes
        self.frame_end = part.frame_end

    def allocate(self, size: int, delay: int = 0) -> Value:
        at = self.frame_end + -self.frame_end % (VECTOR if size >= VECTOR else 8)
        self.frame_end = at + max(size, 8)
        assert self.frame_end <= FRAMES + FRAME_BYTES
        return Value(at, size, delay)


class Lowering:
    """Of one instruction. `name` is its mnemonic's first word, and `suffixes` are the others."""

    def __init__(
        self, builder: Builder, instruction: Instruction, return_address: int, owns_pointer: bool
    ) -> None:
        self.builder = builder
        self.instruction = instruction
        self.form = instruction.form
        self.return_address = return_address
        self.owns_pointer = owns_pointer  # nothing else in its bundle reads it
        operation = self.form.operation.replace("vneg_gtz", "vneg_gtz.")  # AIE2 omits this dot
        self.name, *self.suffixes = filter(None, operation.split("."))
        self.is_aie2 = builder.isa.name == "AIE2"
        self._reads = {access.operand: access for access in instruction.reads}
        self._writes = {access.operand: access for access in instruction.writes}

    def has(self, operand: str) -> bool:
        return operand in self.instruction.values

    def size(self, operand: str) -> int:
        return sum(run.size for run in self.builder.layout.runs[self.register(operand)])

    def register(self, operand: str) -> str:
        return str(self.instruction.values[operand]).lower()

    def runs(self, operand: str) -> list[Value]:
        """The stretches of the file that an operand covers: two for mantissas and exponents."""
        access, name = self._reads[operand], self.register(operand)
        if name.startswith("sr") and not name.startswith("srssign") and name not in _KEPT_STATUS:
            raise UnsupportedError
        delay, bypass = access.stage - 1, _BYPASSES.index(access.bypass)
        return [Value(*run, delay, bypass) for run in self.builder.layout.runs[name]]

    def read(self, operand: str, default: Value | None = None) -> Value:
        if default is not None and not self.has(operand):
            return default
        runs = self.runs(operand)
        return runs[0] if len(runs) == 1 else self.join(*runs)

    def number(self, operand: str) -> tuple[Value, int]:
        """A register and a constant, of which the operand is one and the other is 0."""
        value = self.instruction.values.get(operand, 0)
        return (ZERO, value) if isinstance(value, int) else (self.read(operand), 0)

    def join(self, *values: Value) -> Value:
        """Copies values into the frame, end to end, each in its own cycle."""
        joined = self.builder.allocate(
            sum(value.size for value in values), max(value.delay for value in values)
        )
        at = joined.at
        for value in values:
            copy = self._operation(Op.COPY, value.delay, at, [value], size=value.size)
            self.builder.operations.append(copy)
            at += value.size
        return joined

    def held(self, value: Value) -> Value:
        """In the frame, where no write to a register changes it."""
        return self.join(value) if value.at < FRAMES else value

    def compute(
        self,
        op: Op,
        result_size: int,
        *operands: Value,
        constant: int = 0,
        size: int = 0,
        mode: int = 0,
        delay: int = 0,
    ) -> Value:
        """Runs when its last operand is read, but no sooner than `delay` cycles after issue."""
        delay = max([delay, *(operand.delay for operand in operands)])
        ready = [
            self.held(each) if each.delay < delay and each.at > ONE.at else each
            for each in operands
        ]
        result = self.builder.allocate(result_size, delay)
        operation = self._operation(op, delay, result.at, ready, constant, size, mode)
        self.builder.operations.append(operation)
        return result

    def scalar(
        self, function: Scalar, a: Value, b: Value = ZERO, c: Value = ZERO, constant: int = 0
    ) -> Value:
        return self.compute(Op.SCALAR, 4, a, b, c, constant=constant, mode=function)

    def constant(self, value: int) -> Value:
        return self.scalar(Scalar.ADD, ZERO, constant=value)

    def update(self, op: Op, *operands: Value, constant: int = 0) -> None:
        self.builder.updates.append(self._operation(op, 0, 0, operands, constant))

    def write(self, operand: str, value: Value) -> None:
        """A value that is shorter than its register is filled up with zeros."""
        access = self._writes[operand]
        layout, name = self.builder.layout, self.register(operand)
        missing = self.size(operand) - value.size
        value = self.join(value, ZERO.part(0, missing)) if missing > 0 else self.held(value)
        assert value.delay < access.stage, self.instruction
        source, bypass = value.at, _BYPASSES.index(access.bypass)
        for at, size in layout.runs[name]:
            write = (at, source, size, bypass, access.stage - 1, layout.masks[name])
            self.builder.writes.append(write)
            source += size

    def _operation(
        self,
        op: Op,
        delay: int,
        result: int,
        operands: Sequence[Value],
        constant: int = 0,
        size: int = 0,
        mode: int = 0,
    ) -> Operation:
        a, b, c, d, e, f = [*operands, *[ZERO] * 6][:6]
        assert not c.bypass | d.bypass | e.bypass | f.bypass
        return Operation(
            *(op, delay, result, a.at, b.at, c.at, d.at, e.at, f.at),
            bypass=a.bypass | b.bypass,
            a_bypassed=a.size if a.bypass else 0,
            b_bypassed=b.size if b.bypass else 0,
            length=size,
            constant=(constant + (1 << 31) & WORD_MASK) - (1 << 31),
            mode=mode,
        )


Rule = Callable[[Lowering], None]
