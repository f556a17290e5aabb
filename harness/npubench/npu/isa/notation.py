"""How the tables declare forms. `layout` explains the patterns of bits."""

import re
from collections.abc import Mapping
from functools import cache

from npubench.npu.isa.forms import Flow, Form, Memory, Mode, Use
from npubench.npu.isa.operands import (
    EMPTY,
    Operand,
    in_order,
    negative,
    numbered,
    read,
    signed,
    tied,
    update,
    write,
)

Operands = Mapping[str, Operand]
Modes = Mapping[Mode, str]  # the bits of each addressing mode

P = in_order(numbered("p", 8))
M = in_order(numbered("m", 8))
DJ = in_order(numbered("dj", 8))

# What moves a pointer. Three dimensions take two `d` registers, four apart.
STEPS: Mapping[Mode, Operands] = {
    Mode.PLAIN: {},
    Mode.POST_REG: {"step": read(M)},
    Mode.POST_2D: {
        "step": read(in_order(numbered("d", 8))),
        "count": tied("step", write(in_order(numbered("dc", 8)))),
    },
    Mode.POST_3D: {
        "step": read(in_order(numbered("d", 4))),
        "count": tied("step", write(in_order(numbered("dc", 4)))),
        "outer_step": tied("step", read(in_order(numbered("d", 4, start=4)))),
        "outer_count": tied("step", write(in_order(numbered("dc", 4, start=4)))),
    },
}
DIMENSIONS = {Mode.POST_2D: ".2d", Mode.POST_3D: ".3d"}


class Slot:
    """Collects the forms of one slot.

    `uses` lists resources with their stages: `store@2`, `lock@2-5`, or `lock?@1` for a shared use.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.forms: list[Form] = []

    def add(
        self,
        text: str,
        bits: str,
        operands: Operands = EMPTY,
        uses: str = "",
        *,
        mode: Mode | None = None,
        memory: Memory | None = None,
        flow: Flow | None = None,
    ) -> None:
        mnemonic, _, syntax = text.partition(" ")
        form = Form(self.name, mnemonic, syntax, bits, operands, _uses(uses), mode, memory, flow)
        self.forms.append(form)

    def addressed(
        self,
        text: str,
        bits: str,
        modes: Modes,
        memory: Memory | None,
        operands: Operands = EMPTY,
        uses: str = "",
        unit: int = 0,
    ) -> None:
        """One form for each mode. `@` stands for the address, and `*` for `.2d` or `.3d`.

        Immediates count in `unit` bytes, which is the size of the access unless it is given.
        """
        unit = unit or (memory.bytes if memory else 1)
        for mode, mode_bits in modes.items():
            syntax, address = _address(mode, mode_bits, unit)
            self.add(
                text.replace("*", DIMENSIONS.get(mode, "")).replace("@", syntax),
                bits.replace("@", mode_bits),
                {**operands, **address},
                uses,
                mode=mode,
                memory=memory,
            )


def binary(number: int, width: int) -> str:
    return f"{number:0{width}b}"


@cache
def _address(mode: Mode, bits: str, unit: int) -> tuple[str, Operands]:
    width = sum(map(int, re.findall(r":(\d+)", bits)))
    match mode:
        case Mode.PLAIN:
            return "[ptr]", {"ptr": read(P)}
        case Mode.OFFSET_IMM:
            return "[ptr, #offset]", {"ptr": read(P), "offset": signed(width, unit)}
        case Mode.OFFSET_REG:
            return "[ptr, offset]", {"ptr": read(P), "offset": read(DJ)}
        case Mode.STACK:
            return "[ptr, #offset]", {"ptr": read("sp"), "offset": negative(width, unit)}
        case Mode.POST_IMM:
            return "[ptr], #step", {"ptr": update(P), "step": signed(width, unit)}
    return "[ptr], step", {"ptr": update(P), **STEPS[mode]}


@cache
def _uses(text: str) -> tuple[Use, ...]:
    uses = []
    for word in text.split():
        name, _, stages = word.partition("@")
        first, _, last = stages.partition("-")
        for stage in range(int(first), int(last or first) + 1):
            uses.append(Use(name.rstrip("?"), stage, shared=name.endswith("?")))
    return tuple(uses)
