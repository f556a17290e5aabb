"""Jumps, and the instructions that need the world outside the core: locks, streams, cascades."""

from npubench.npu.isa import Flow
from npubench.simulator.processor.lowering.builder import (
    ONE,
    ZERO,
    Lowering,
    Rule,
    UnsupportedError,
    Value,
)
from npubench.simulator.processor.state import VECTOR, Kind, Notice, Op
from npubench.simulator.processor.units.scalar import Scalar

_JUMP_KINDS = {Flow.CALL: Kind.CALL, Flow.RETURN: Kind.RETURN}


def jump(this: Lowering) -> None:
    link = ZERO
    if this.has("link"):
        link = this.constant(this.return_address)
        this.write("link", link)
    test = this.read("test", ZERO)
    if this.name == "jnzd":
        decremented = this.scalar(Scalar.ADD, test, constant=-1)
        this.write("dst", decremented)
        this.write("carry", decremented.part(4, 4))
    register, constant = this.number("target")
    kind = _JUMP_KINDS.get(this.form.flow or Flow.JUMP, 0)
    unless_zero = this.name in ("jnz", "jnzd")
    this.compute(Op.JUMP, 0, test, register, link, constant=constant, size=unless_zero, mode=kind)


def request(
    this: Lowering,
    kind: Kind | Notice,
    value: Value = ZERO,
    target: tuple[Value, int] = (ZERO, 0),
    condition: Value = ONE,
    data: Value = ZERO,
) -> None:
    register, constant = target
    this.compute(Op.REQUEST, 0, value, register, condition, data, constant=constant, mode=kind)


def _lock(this: Lowering) -> None:
    kind = Kind.ACQUIRE if this.name == "acq" else Kind.RELEASE
    request(this, kind, this.read("value"), this.number("id"), this.read("test", ONE))


def stream(this: Lowering) -> None:
    # Whether a transfer that does not wait succeeds depends on timing finer than the streams'.
    if "nb" in this.suffixes or "cph" in this.suffixes:
        raise UnsupportedError
    if this.has("dst"):
        received = this.builder.allocate(8)  # the word, and then the status
        request(this, Kind.GET_STREAM, data=received)
        this.write("dst", received.part(0, 4))
        this.write("status", received.part(4, 4))
        return
    last = (this.read("last", ZERO), int("tlast" in this.suffixes))
    if "ph" in this.suffixes:
        packet_type = this.constant(this.number("type")[1])
        request(this, Notice.PUT_HEADER, this.read("id"), last, data=packet_type)
    else:
        request(this, Kind.PUT_STREAM, this.read("src"), last)


def cascade(this: Lowering) -> None:
    """A word that fills part of an accumulator leaves the rest zero."""
    enabled = this.read("enable")
    if this.has("src"):
        request(this, Kind.PUT_CASCADE, condition=enabled, data=this.held(this.read("src")))
        return
    if this.has("part"):
        raise UnsupportedError
    part = int(this.suffixes[0].replace("lo", "0").replace("hi", "1")) if this.suffixes else 0
    received = this.join(ZERO.part(0, this.size("dst")))
    request(this, Kind.GET_CASCADE, condition=enabled, data=received.part(part * VECTOR, VECTOR))
    this.write("dst", received)


RULES: dict[str, Rule] = {
    "acq": _lock,
    "rel": _lock,
    "done": lambda this: request(this, Kind.DONE),
    "event": lambda this: None,  # it only signals the trace unit
}
