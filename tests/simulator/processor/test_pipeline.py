"""Timing. Each distance is the vendor's, written out here and not taken from our tables."""

import numpy as np
import pytest

from npubench.npu.device import Tile
from npubench.npu.isa import assemble
from npubench.simulator.processor.core import Event, Kind
from tests.simulator.processor.rig import AIE2, AIE2P, NORTH, OWN, Rig, both, nops, run

I8, BF16 = 776, 28
ONES = np.ones(64, np.int8)
BF16_ONES = np.full(32, 0x3F80, np.uint16)

# An instruction, one that reads its result, where that leaves it, and the distance between them.
DEPENDENCES = [
    (AIE2, "add r2, r1, #1", "mov r9, r2", "r9", 1),
    (AIE2P, "mul r2, r1, r1", "mov r9, r2", "r9", 2),
    (AIE2, "lda r2, [p0, #0]", "mov r9, r2", "r9", 7),
    (AIE2P, "lda.s8 r2, [p0, #0]", "mov r9, r2", "r9", 7),
    (AIE2, "vlda wl4, [p0, #0]", "vmov wl9, wl4", "wl9", 7),
    (AIE2P, "vldb x4, [p0, #0]", "vmul dm1, x4, x0, r0", "dm1", 7),
    (AIE2, "vbcst.8 x4, r1", "vmov x9, x4", "x9", 1),
    (AIE2, "vbcst.8 x4, r1", "vmov wl9, wh4", "wl9", 2),
    (AIE2, "vbcst.8 x4, r1", "vmul cm1, x4, x0, r0", "cm1", 2),
    (AIE2P, "vshuffle x4, x0, x0, r9", "vadd.8 x9, x4, x4", "x9", 1),
    (AIE2P, "vshuffle x4, x0, x0, r9", "vmul dm1, x4, x0, r0", "dm1", 2),
    (AIE2, "vmov wl4, wl0", "vmov x9, x4", "x9", 1),
    (AIE2, "vmul cm0, x0, x0, r0", "vmac cm1, cm0, x9, x9, r0", "cm1", 2),
    (AIE2, "vmul cm0, x0, x0, r0", "vmov x9, bml0", "x9", 5),
    (AIE2, "vmul.f bml0, x1, x1, r3", "vmac.f bml1, bml0, x9, x9, r3", "bml1", 4),
    (AIE2, "vmul.f bml0, x1, x1, r3", "vmov x9, bml0", "x9", 6),
    (AIE2P, "vmul dm0, x0, x0, r0", "vmov x9, bmll0", "x9", 6),
    (AIE2P, "vlda bmll0, [p0, #0]", "vmac dm1, dm0, x9, x9, r0", "dm1", 4),
    (AIE2, "vups.s32.s8 cm0, wl0, s0", "vmov x9, bml0", "x9", 3),
    (AIE2, "vlda.ups.s32.s8 cm0, s0, [p0, #0]", "vmov x9, bml0", "x9", 9),
    (AIE2, "vsrs.s8.s32 wl4, cm4, s0", "vmov wl9, wl4", "wl9", 4),
    (AIE2P, "vconv.bfp16ebs8.fp32 ex4, dm4", "vmov x9, x4", "x9", 4),
    (AIE2, "st r1, [p1, #0]", "lda r9, [p1, #0]", "r9", 1),
]


@pytest.mark.parametrize(("isa", "writer", "reader", "result", "distance"), DEPENDENCES)
def test_a_read_one_cycle_too_early_sees_the_old_value(isa, writer, reader, result, distance):
    def saw_the_result(apart):
        rig = Rig(isa, f"{writer}{nops(apart - 1) if apart else ';'}{reader}")
        rig.put(OWN, ONES)
        rig.set(p0=OWN, p1=NORTH, r0=I8, r1=3, r3=BF16, x0=ONES, x1=BF16_ONES)
        rig.set(**({"cm4": np.ones(32, "i4")} if isa is AIE2 else {"dm4": np.ones(64, "f4")}))
        return any(rig.finish().core.vector(result))

    assert saw_the_result(distance)
    if distance > 1 or not reader.startswith("v"):  # the others would share a slot
        assert not saw_the_result(distance - 1)


@both
def test_a_bundle_reads_all_its_operands_before_it_writes(isa):
    rig = run(isa, "lda r5, [p0], #4; add r1, r2, #0; mov r2, p0", p0=OWN, r2=7)
    assert (rig["r1"], rig["r2"], rig["p0"]) == (7, OWN, OWN + 4)


@both
@pytest.mark.parametrize(
    ("jump", "taken"),
    [("j #on", True), ("jz r1, #on", False), ("jnz r1, #on", True), ("jz r2, #on", True)],
)
def test_five_bundles_follow_a_jump(isa, jump, taken):
    rig = run(isa, f"{jump}\n" + "add r0, r0, #1\n" * 8 + ".align\n on: nop", r1=1)
    assert rig["r0"] == (5 if taken else 8)


@both
def test_jnzd_jumps_until_its_count_was_zero(isa):
    source = f"movxm p2, #top\n.align\n top: add r0, r0, #1\n jnzd r1, r1, p2{nops(5)}"
    assert run(isa, source, r1=3)["r0"] == 4


@both
@pytest.mark.parametrize("trips", [1, 2, 9])
def test_a_hardware_loop_costs_no_bundle(isa, trips):
    source = f"""movxm ls, #first\n movxm le, #last\n movxm lc, #{trips}{nops(7)}.align
        first: add r0, r0, #1\n .align\n last: add r1, r1, #2\n .align"""
    rig = run(isa, source)
    assert (rig["r0"], rig["r1"]) == (trips, 2 * trips)
    assert rig.core.bundles == 10 + 2 * trips + 1


CALLS = f"""
    jl #outer{nops(4)} mova r1, #5
    back: done
    .align
    outer: mov r8, lr\n movxm p1, #inner\n jl p1{nops(5)} mov lr, r8\n nop\n ret lr{nops(5)}
    .align
    inner: ret lr\n add r0, r1, #1{nops(4)}
"""


@both
def test_calls_and_returns_are_reported_after_their_delay_slots(isa):
    rig, labels = Rig(isa, CALLS), assemble(isa, CALLS).labels
    rig.core.watch_calls = True
    seen = [(rig.core.run(100), rig.core.bundles, rig.core.depth) for _ in range(5)]
    assert seen[0][0] == Event(Kind.CALL, labels["outer"], labels["back"])
    assert [(event.kind, bundles, depth) for event, bundles, depth in seen] == [
        (Kind.CALL, 6, 1),
        (Kind.CALL, 14, 2),
        (Kind.RETURN, 20, 1),
        (Kind.RETURN, 28, 0),
        (Kind.DONE, 29, 0),
    ]
    assert rig["r0"] == 6


@both
def test_a_call_can_be_skipped_and_a_copy_can_run_it(isa):
    rig = Rig(isa, CALLS)
    core = rig.core
    core.watch_calls, core.watch_depth = True, 1
    assert core.run(100).kind is Kind.CALL
    other = core.copy(rig.memory.copy(), rig.written.copy())
    core.skip_call()
    assert (core.run(100).kind, core.bundles, core.register("r0")) == (Kind.DONE, 7, 0)
    assert (other.run(100).kind, other.bundles, other.register("r0")) == (Kind.RETURN, 28, 6)


@both
def test_a_pending_load_survives_a_lock_and_the_end_of_a_budget(isa):
    source = f"lda r2, [p0, #0]\n acq #49, r1{nops(4)} mov r3, r2\n mov r4, r2\n rel r5, r4"
    rig = Rig(isa, source).set(p0=OWN, r1=-1, r5=16)
    rig.put(OWN, np.int32(2))
    assert rig.core.run(100) == Event(Kind.ACQUIRE, 49, -1)
    assert (rig.core.run(2).kind, rig.core.bundles) == (Kind.BUDGET, 4)
    assert rig.core.run(100) == Event(Kind.RELEASE, 16, 2)
    assert (rig["r3"], rig["r4"]) == (0, 2)


@both
@pytest.mark.parametrize(("r26", "kind"), [(0, Kind.DONE), (2, Kind.DONE), (3, Kind.ACQUIRE)])
def test_a_conditional_lock_tests_one_bit(isa, r26, kind):
    assert Rig(isa, "acq.cond #48, r1, r26").set(r26=r26).core.run(10).kind is kind


@both
def test_streams(isa):
    source = f"mov r1, ss{nops(7)} mov.ph ms, r2, #3\n mov ms, r1\n mov.tlast ms, r2"
    rig = Rig(isa, source, tile=Tile(1, 2)).set(r2=5)
    assert rig.core.run(100).kind is Kind.GET_STREAM
    rig.core.give((0xFEDC_BA98).to_bytes(4, "little"))
    header = 1 << 31 | 1 << 21 | 2 << 16 | 3 << 12 | 5  # odd parity, column, row, type and id
    words = [(0, header), (0, 0xFEDC_BA98), (1, 5)]
    assert [rig.core.run(100) for _ in words] == [Event(Kind.PUT_STREAM, *each) for each in words]


@both
def test_cascades(isa):
    rig, word = Rig(isa, f"vmov x1, scd{nops(6)} vmov mcd, x1"), bytes(range(64))
    assert rig.core.run(100).kind is Kind.GET_CASCADE
    rig.core.give(word)
    assert rig.core.run(100) == Event(Kind.PUT_CASCADE, data=word)


@pytest.mark.parametrize(
    ("pointers", "stalls"),
    [
        ((OWN, OWN + 0x4000, OWN + 0x8000), 0),
        ((OWN, NORTH, OWN + 0x8000), 0),
        ((OWN, OWN + 0x3FC0, OWN + 0x8000), 1),
        ((OWN, OWN + 0x4000, OWN + 0x5000), 1),
        ((OWN, OWN + 64, OWN + 128), 2),
    ],
)
@both
def test_accesses_of_one_bundle_to_one_bank_take_a_cycle_each(isa, pointers, stalls):
    source = "vlda wl0, [p0, #0]; vldb wl1, [p1, #0]; vst wl2, [p2, #0]\n vlda wl0, [p0, #0]"
    core = run(isa, source, **dict(zip(("p0", "p1", "p2"), pointers, strict=True))).core
    assert (core.bundles, core.stalls, core.bank_accesses.sum()) == (3, stalls, 4)


@pytest.mark.parametrize(("isa", "offset", "stalls"), [(AIE2, 16, 0), (AIE2, 4, 1), (AIE2P, 16, 1)])
def test_only_aie2_splits_a_bank_in_two(isa, offset, stalls):
    assert run(isa, f"lda r0, [p0, #0]; st r1, [p0, #{offset}]", p0=OWN).core.stalls == stalls
