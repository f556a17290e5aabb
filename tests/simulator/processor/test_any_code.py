"""No code may lead the interpreter astray. `make test-bounds` runs this with indices checked."""

import random

import numpy as np
import pytest

from npubench.npu.isa import assemble
from npubench.simulator.processor.core import CoreFault, Kind
from npubench.simulator.processor.state import Fault
from tests.simulator.processor.rig import OWN, Rig, both, nops

MODES = [8, 28, 60, 776, 780, 826]
RUN_AT_LEAST_ONCE = (
    "vlda.ups",
    "vst.srs",
    "vsrs",
    "vups",
    "vadd.8",
    "lda.s",
    "padd",
    "vmax",
    "vext",
)


def with_any_operands(form, chance):
    while True:
        free_bits = chance.getrandbits(form.layout.bits) & ~form.layout.mask
        if instruction := form.decode(form.layout.fixed | free_bits):
            return instruction


@both
@pytest.mark.slow
def test_every_form_runs_or_is_refused_whatever_its_registers_hold(isa):
    chance = random.Random(0)
    done = assemble(isa, f"done{nops(5)}").code
    finished = set()
    for form in isa.forms:
        instruction = with_any_operands(form, chance)
        rig = Rig(isa, isa.encode(isa.bundle([instruction])) + done)
        for access in instruction.reads:
            name = access.register.lower()
            value = chance.randbytes(len(rig.core.vector(name)))
            if len(value) == 4:
                usual = {"ptr": OWN + 0x8000, "offset": 64, "mode": chance.choice(MODES)}
                value = usual.get(access.operand, chance.getrandbits(chance.choice((2, 32))))
            rig.core.set_register(name, value)
        try:
            if Kind.DONE in [rig.core.run(10).kind for _ in range(3)]:  # a jump may loop
                finished.add(form.operation)
        except CoreFault as fault:
            assert str(instruction) in str(fault)
            assert fault.fault is not Fault.UNDECODABLE
        assert np.count_nonzero(rig.memory) <= 19  # one access, of 72 bytes at most
    assert all(any(name.startswith(start) for name in finished) for start in RUN_AT_LEAST_ONCE)
