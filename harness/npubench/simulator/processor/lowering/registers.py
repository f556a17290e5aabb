"""Where each register of an instruction set lies in the file."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npubench.npu.isa import InstructionSet
from npubench.simulator.processor.state import FRAMES, LC, LE, LS, ONE, REGISTERS, SP, VECTOR

_KNOWN_TO_THE_INTERPRETER = {"sp": SP, "ls": LS, "le": LE, "lc": LC}
_SET_AT_RESET = ("crscden", "crmcden", "sign1")
# The control registers that have fewer bits than a word, by their names.
_FEWER_BITS = {r"s\d": 6, "crrnd": 4, "crsat": 2, r".*(sign\d?|mode|size|den|carry)": 1}


class Run(NamedTuple):
    at: int
    size: int


class Layout:
    """Names are in lower case. A register of like parts is one run of bytes."""

    def __init__(self, isa: InstructionSet) -> None:
        registers = isa.registers
        sizes = {name: max(4, register.bits // 8) for name, register in registers.items()}
        places, end = dict(_KNOWN_TO_THE_INTERPRETER), REGISTERS
        uniform = [
            each for each in registers.values() if len({sizes[part] for part in each.parts}) == 1
        ]
        for register in sorted(uniform, key=lambda each: -len(each.parts)):
            for part in (part for part in register.parts if part not in places):
                places[part] = end + -end % min(sizes[part], VECTOR)
                end = places[part] + sizes[part]
        assert end <= FRAMES
        self.runs = {
            name.lower(): _merged([Run(places[part], sizes[part]) for part in register.parts])
            for name, register in registers.items()
        }
        self.masks = {
            name.lower(): _mask(name.lower(), each.bits) for name, each in registers.items()
        }

    def reset(self, words: NDArray[np.uint32]) -> None:
        words[ONE // 4] = 1
        for name, runs in self.runs.items():
            if name.endswith(_SET_AT_RESET):
                words[runs[0].at // 4] = 1


def _mask(name: str, bits: int) -> int:
    fewer = (count for pattern, count in _FEWER_BITS.items() if re.fullmatch(pattern, name))
    return (1 << next(fewer, min(bits, 32))) - 1


def _merged(parts: list[Run]) -> list[Run]:
    runs = parts[:1]
    for part in parts[1:]:
        if part.at == runs[-1].at + runs[-1].size:
            runs[-1] = Run(runs[-1].at, runs[-1].size + part.size)
        else:
            runs.append(part)
    return runs


@cache
def layout_of(isa: InstructionSet) -> Layout:
    return Layout(isa)
