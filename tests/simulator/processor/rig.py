"""One core with its neighbours' memories, and nothing else of the array."""

import numpy as np
import pytest

from npubench.npu.device import DEVICES
from npubench.npu.isa import assemble, instruction_set
from npubench.simulator.processor.core import Core, Kind
from npubench.simulator.processor.program import Program

AIE2, AIE2P = instruction_set(DEVICES["npu1"]), instruction_set(DEVICES["npu4"])
SOUTH, WEST, NORTH, OWN = 0x40000, 0x50000, 0x60000, 0x70000
WINDOW_WORDS = 0x4000
both = pytest.mark.parametrize("isa", [AIE2, AIE2P], ids=["AIE2", "AIE2P"])


class Rig:
    """It has no neighbour to the west."""

    def __init__(self, isa, code, **keywords):
        if isinstance(code, str):
            code = assemble(isa, f"{code}\n done").code
        self.memory = np.zeros(4 * WINDOW_WORDS, np.uint32)
        self.written = np.zeros(4 * WINDOW_WORDS, np.uint8)
        windows = (0, -1, 2 * WINDOW_WORDS, 3 * WINDOW_WORDS)
        self.core = Core(Program(isa, code), self.memory, self.written, windows, **keywords)

    def put(self, address, values):
        data = np.frombuffer(values.tobytes(), np.uint8)
        self.memory.view(np.uint8)[address - SOUTH :][: len(data)] = data

    def get(self, address, dtype, count):
        return np.frombuffer(self.memory.tobytes(), dtype, count, address - SOUTH)

    def set(self, **registers):
        for name, value in registers.items():
            self.core.set_register(name, value if isinstance(value, int) else value.tobytes())
        return self

    def finish(self):
        assert self.core.run(100_000).kind is Kind.DONE
        return self

    def __getitem__(self, register):
        """As a signed number."""
        return int(np.uint32(self.core.register(register)).view(np.int32))

    def lanes(self, register, dtype):
        return np.frombuffer(self.core.vector(register), dtype)


def run(isa, source, **registers):
    return Rig(isa, source).set(**registers).finish()


def nops(count):
    return "\n" + "nop\n" * count
