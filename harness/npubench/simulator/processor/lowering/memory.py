"""Loads, stores and addressing.

Every access is made four stages early, a plain one in the cycle of its issue. Accesses keep their
order and their conflicts, and compilers keep locks far enough away for the shift not to show.
"""

from npubench.npu.isa import Mode
from npubench.simulator.processor.lowering.builder import (
    ONE,
    ZERO,
    Lowering,
    UnsupportedError,
    Value,
)
from npubench.simulator.processor.lowering.conversions import BFP16_BYTES, converted
from npubench.simulator.processor.lowering.scalar import extended
from npubench.simulator.processor.state import VECTOR, Op
from npubench.simulator.processor.units.scalar import Scalar

_MEMORY_STAGE = 5
_FIFO_BYTES = {"512": VECTOR, "576": BFP16_BYTES}
_ENTRY_BYTES = {"4x16": 2, "4x32": 4, "4x64": 8}


def move_pointer(this: Lowering, pointer: Value | None = None) -> None:
    pointer = pointer or this.read("ptr")
    if this.form.mode in (Mode.POST_IMM, Mode.POST_REG):
        register, constant = this.number("step")
        this.update(Op.ADVANCE, pointer, register, constant=constant)
    elif this.form.mode in (Mode.POST_2D, Mode.POST_3D):
        this.update(Op.ADVANCE_PATTERN, pointer, this.read("step"), this.read("outer_step", ZERO))


def access(this: Lowering) -> None:
    memory, words = this.form.memory, [word for word in this.suffixes if word != "128"]
    assert memory
    if {"tm", "compr", "sparse"} & set(words):
        raise UnsupportedError
    if words and words[0] in _ENTRY_BYTES:
        addresses = this.read("src").part(16 * (words[1] == "hi"), 16)
        this.write("dst", this.compute(Op.LOOK_UP, 32, addresses, size=_ENTRY_BYTES[words[0]]))
        return
    size, delay = memory.bytes, (memory.store or _MEMORY_STAGE) - _MEMORY_STAGE
    value = this.read("src", ZERO)
    if words and this.name == "vst":
        value = converted(this, value, *words)
    # For speed, an access moves its own pointer where nothing could tell the difference.
    steps = this.form.mode in (Mode.POST_IMM, Mode.POST_REG)
    steps = steps and not delay and this.owns_pointer
    offset, constant = this.number("offset")
    step, stride = this.number("step") if steps else (ZERO, 0)
    op, result_size = (Op.STORE, 0) if memory.store else (Op.LOAD, size)
    operands = this.read("ptr"), offset, value, step
    loaded = this.compute(
        op, result_size, *operands, constant=constant, size=size, mode=stride, delay=delay
    )
    if not steps:
        move_pointer(this)
    if op is Op.LOAD:
        if words:
            loaded = extended(this, loaded, *words) if size < 4 else converted(this, loaded, *words)
        this.write("dst", loaded)


def through_fifo(this: Lowering) -> None:
    """The pointer and the FIFO's level add up to a position, and data moves there directly.

    The FIFO's register itself is not kept.
    """
    verb, bits, *conversion = this.suffixes
    if verb not in ("fill", "pop", "push", "flush") or bits not in _FIFO_BYTES:
        raise UnsupportedError
    size = _FIFO_BYTES[bits] if verb in ("pop", "push") else 0
    pointer, level = this.read("ptr"), this.read("level")
    if verb in ("fill", "pop"):
        position = this.scalar(Scalar.SUBTRACT, pointer, level, ONE)
        value = this.compute(Op.LOAD_UNALIGNED, size, position, size=size)
        if size:
            this.write("dst", value)
    else:
        position = this.scalar(Scalar.ADD, pointer, level)
        if size:
            _push(this, position, size, conversion)
    if verb == "flush" or this.form.mode is not Mode.PLAIN:
        pointer, level = this.scalar(Scalar.ADD, position, constant=size), ZERO
        move_pointer(this, pointer)
    elif verb == "fill":
        has_room = this.scalar(Scalar.BELOW, level, constant=VECTOR + 1)
        pointer = this.scalar(Scalar.MULTIPLY_ADD, has_room, c=pointer, constant=VECTOR)
        level = this.scalar(Scalar.MULTIPLY_ADD, has_room, c=level, constant=VECTOR)
    else:
        gained = VECTOR - size if verb == "pop" else size - VECTOR
        pointer = this.scalar(Scalar.ADD, pointer, constant=VECTOR)
        level = this.scalar(Scalar.ADD, level, constant=gained)
    this.write("ptr", pointer)
    this.write("level", level)


def _push(this: Lowering, position: Value, size: int, conversion: list[str]) -> None:
    assert this.form.memory and this.form.memory.store
    value = converted(this, this.read("src"), *conversion) if conversion else this.read("src")
    delay = this.form.memory.store - _MEMORY_STAGE
    this.compute(Op.STORE_UNALIGNED, 0, position, value, size=size, delay=delay)
