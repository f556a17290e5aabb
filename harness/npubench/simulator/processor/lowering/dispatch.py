"""Chooses the rule that lowers an instruction."""

from npubench.simulator.processor.lowering import (
    control,
    conversions,
    memory,
    multiply,
    scalar,
    vector,
)
from npubench.simulator.processor.lowering.builder import Lowering, UnsupportedError

_BY_NAME = control.RULES | scalar.RULES | conversions.RULES | vector.RULES


def lower(this: Lowering) -> None:
    form = this.form
    if form.flow:
        control.jump(this)
    elif form.slot == "vec":
        multiply.lower(this)
    elif this.has("fifo"):
        memory.through_fifo(this)
    elif form.memory:
        memory.access(this)
    elif form.mode:
        memory.move_pointer(this)
    elif this.has("enable"):
        control.cascade(this)
    elif {"ms", "ss"} & {token.lower().strip(" ,") for token in form.tokens}:
        control.stream(this)
    elif this.name in _BY_NAME:
        _BY_NAME[this.name](this)
    else:
        raise UnsupportedError
