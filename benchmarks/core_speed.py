"""Bundles a second that the interpreter runs, on matmul loops of our own.

Each loop has the mix of instructions that compilers give such a kernel. The time is CPU time, the
best of a few rounds, and each loop's result is checked against numpy.
"""

import time
from typing import NamedTuple

import numpy as np
from ml_dtypes import bfloat16

from npubench.npu.device import DEVICES
from npubench.npu.isa import assemble, instruction_set
from npubench.simulator.processor.core import Core, Kind, warm_up
from npubench.simulator.processor.program import Program

TRIPS = 100_000
ROUNDS = 5
A, B, WORDS = 0x70000, 0x74000, 0x4000
PREAMBLE = f"""
    movxm p0, #{A}
    movxm p1, #{B}
    movxm ls, #first
    movxm le, #last
    movxm lc, #{TRIPS}
    mova r1, #29
"""


class Loop(NamedTuple):
    """`setup` fills the operands' registers, so that the first trip multiplies what the rest do."""

    name: str
    device: str
    dtype: type
    mode: int
    setup: list[str]
    body: list[str]
    result: tuple[str, type, int]  # an accumulator, its type, and what a trip adds to each lane


def fill(*registers: str) -> list[str]:
    return [f"vlda {register}, [p0, #0]" for register in registers]


LOOPS = [
    Loop(
        "npu1 i16, loads and shuffles",
        "npu1",
        np.int16,
        826,
        fill("wl0", "wl1", "wl2", "wl3"),
        [
            "vlda wl0, [p0], #32; vldb wl2, [p1], #32; vmac cm0, cm0, x0, x2, r0",
            "vlda wl1, [p0], #-32; vldb wl3, [p1], #-32; vmac cm1, cm1, x0, x3, r0",
            "vshuffle x4, x0, x1, r1; vmac cm2, cm2, x1, x2, r0",
            "vshuffle x5, x2, x3, r1; vmac cm3, cm3, x1, x3, r0",
            "add r2, r2, #1",
        ],
        ("cm0", np.int64, 4),
    ),
    Loop(
        "npu1 bf16, a multiply in every bundle",
        "npu1",
        bfloat16,
        28,
        fill("wl0", "wh0", "wl1", "wh1", "wl2", "wh2", "wl3", "wh3"),
        [
            "vlda wl0, [p0], #32; vldb wl2, [p1], #32; vmac.f bml0, bml0, x0, x2, r0",
            "vlda wh0, [p0], #32; vldb wh2, [p1], #32; vmac.f bml1, bml1, x0, x3, r0",
            "vlda wl1, [p0], #32; vldb wl3, [p1], #32; vmac.f bml2, bml2, x1, x2, r0",
            "vlda wh1, [p0], #-96; vldb wh3, [p1], #-96; vmac.f bml3, bml3, x1, x3, r0",
        ],
        ("bml0", np.float32, 8),
    ),
    Loop(
        "npu4 i8, a multiply in every other bundle",
        "npu4",
        np.int8,
        776,
        fill("x0", "x1", "x2", "x3"),
        [
            "vlda x0, [p0], #64; vldb x2, [p1], #64",
            "vlda x1, [p0], #-64; vldb x3, [p1], #-64",
            "add r2, r2, #1",
            "nop",
            "vmac dm0, dm0, x0, x2, r0",
            "vmac dm1, dm1, x0, x3, r0",
            "vmac dm2, dm2, x1, x2, r0",
            "vmac dm3, dm3, x1, x3, r0",
        ],
        ("dm0", np.int32, 8),
    ),
    Loop(
        "npu4 i8, a multiply in every bundle",
        "npu4",
        np.int8,
        776,
        fill("x0", "x1", "x2", "x3"),
        [
            "vlda x0, [p0], #64; vmac dm0, dm0, x0, x2, r0",
            "vldb x2, [p1], #64; vmac dm1, dm1, x0, x3, r0",
            "vlda x1, [p0], #-64; vmac dm2, dm2, x1, x2, r0",
            "vldb x3, [p1], #-64; vmac dm3, dm3, x1, x3, r0",
        ],
        ("dm0", np.int32, 8),
    ),
    Loop(
        "npu4 bf16, lane by lane with broadcasts",
        "npu4",
        bfloat16,
        60,
        fill("x0", "x1", "x2", "x3", "x4", "x5"),
        [
            "vlda x0, [p0], #64; vextbcst.128 x2, x0, #1; vmac.f dm0, dm0, x2, x4, r0",
            "vldb x1, [p1], #64; vextbcstshfl.64 x4, x1, r2, r29; vmac.f dm1, dm1, x2, x5, r0",
            "padda [p0], #-64; vextbcst.128 x3, x0, #2; vmac.f dm2, dm2, x3, x4, r0",
            "paddb [p1], #-64; vextbcstshfl.64 x5, x1, r2, r29; vmac.f dm3, dm3, x3, x5, r0",
        ],
        ("cml0", np.float32, 1),
    ),
]


def source(loop: Loop) -> str:
    first, *middle, last = loop.body
    lines = [PREAMBLE, f"movxm r0, #{loop.mode}", "mova r29, #28", *loop.setup, *["nop"] * 8]
    lines += [".align", f"first: {first}", *middle, ".align", f"last: {last}", ".align", "done"]
    return "\n".join(lines)


def bundles_a_second(loop: Loop) -> float:
    isa = instruction_set(DEVICES[loop.device])
    program = Program(isa, assemble(isa, source(loop)).code)
    memory = np.ones(4 * WORDS // np.dtype(loop.dtype).itemsize, loop.dtype).view(np.uint32)
    accumulator, dtype, gain = loop.result
    rates = []
    for _ in range(ROUNDS):
        core = Core(program, memory, np.ones(WORDS, np.uint8), (-1, -1, -1, 0))
        start = time.process_time()
        event = core.run(100 * TRIPS)
        rates.append(core.bundles / (time.process_time() - start))
        assert event.kind is Kind.DONE
        assert (np.frombuffer(core.vector(accumulator), dtype) == gain * TRIPS).all()
    return max(rates)


def main() -> None:
    start = time.process_time()
    warm_up()
    print(f"compiling or loading the interpreter: {time.process_time() - start:.1f} s")
    for loop in LOOPS:
        print(f"{loop.name:44} {bundles_a_second(loop) / 1e6:5.1f} million bundles a second")


if __name__ == "__main__":
    main()
