"""Both instruction sets, and random instructions of them."""

from npubench.npu.device import DEVICES
from npubench.npu.isa import Registers, instruction_set

AIE2, AIE2P = (instruction_set(DEVICES[name]) for name in ("npu1", "npu4"))


def choices(operand):
    return list(operand.kind.codes) if isinstance(operand.kind, Registers) else operand.kind.values


def draw(form, rng):
    return form(**{name: rng.choice(choices(form.operands[name])) for name in form.layout.pieces})
