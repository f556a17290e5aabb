"""Distances and clashes, against the figures of LLVM's itineraries."""

import pytest

from npubench.npu.isa import distance, parse
from tests.npu.isa.samples import AIE2, AIE2P

AIE2_MAC, AIE2_FLOAT_MAC = "vmac cm0, cm0, x0, x1, r0", "vmac.f bml0, bml0, x0, x1, r0"
MAC, FLOAT_MAC = "vmac dm0, dm0, x0, x1, r0", "vmac.f dm0, dm0, ex0, ex1, r0"


@pytest.mark.parametrize(
    ("isa", "writer", "reader", "bundles"),
    [
        (AIE2, "add r0, r1, r2", "add r3, r0, r0", 1),
        (AIE2, "mul r0, r1, r2", "add r3, r0, r0", 2),
        (AIE2, "lda r0, [p0, #0]", "add r3, r0, r0", 7),
        (AIE2, "lda r0, [p0, #0]", "st.s8 r0, [p1, #0]", 1),
        (AIE2, "vlda.3d wl0, [p0], d1", "mov r0, dc5", 1),
        (AIE2, "vlda wh1, [p0], #32", AIE2_MAC, 7),
        (AIE2, "vlda amhh0, [p0], #32", AIE2_MAC, 5),
        (AIE2, AIE2_MAC, AIE2_MAC, 2),
        (AIE2, AIE2_MAC, "vst amll0, [p0], #32", 5),
        (AIE2, AIE2_FLOAT_MAC, AIE2_FLOAT_MAC, 4),
        (AIE2, "vshuffle x0, x2, x3, r0", AIE2_MAC, 2),
        (AIE2, "vshuffle x0, x2, x3, r0", "vmov wl4, wl0", 1),
        (AIE2, "vshuffle x0, x2, x3, r0", "vmov wl4, wh0", 2),
        (AIE2, "vups.s32.s8 cm0, wl0, s0", "vsrs.s8.s32 wl0, cm0, s0", 3),
        (AIE2, "vlda.ups.s32.s8 cm0, s0, [p0], m0", "vsrs.s8.s32 wl0, cm0, s0", 9),
        (AIE2, "vsrs.s8.s32 wl0, cm0, s0", "vst wl0, [p0], m0", 4),
        (AIE2, "jl #0", "ret lr", 4),
        (AIE2P, "vldb x1, [p0], #64", MAC, 7),
        (AIE2P, MAC, MAC, 2),
        (AIE2P, FLOAT_MAC, FLOAT_MAC, 3),
        (AIE2P, MAC, "vst bmhh0, [p0], #64", 6),
        (AIE2P, "vconv.bfp16ebs8.fp32 ex1, dm1", FLOAT_MAC, 4),
        (AIE2P, "vbcst.16 x0, r0", "vshuffle x2, x0, x1, r0", 1),
        (AIE2P, "vldb.pop.576 ex0, [p1, lf1, r25]", FLOAT_MAC, 8),
    ],
)
def test_a_result_is_seen_from_a_distance(isa, writer, reader, bundles):
    found = [
        distance(write, read)
        for write in parse(isa, writer).writes
        for read in parse(isa, reader).reads
        if set(isa.registers[write.register].parts) & set(isa.registers[read.register].parts)
    ]
    assert max(found) == bundles


@pytest.mark.parametrize(
    ("isa", "first", "second", "clashes"),
    [
        (AIE2, "lda r0, [p0, #0]", "mova r1, #0", [6]),
        (AIE2, "lda r0, [p0, #0]", "mova p1, #0", []),
        (AIE2, "lda p1, [p0, #0]", "mov p2, r0", [6]),
        (AIE2, "st r0, [p0, #0]", AIE2_MAC, [0]),
        (AIE2, "acq #48, r0", "rel #49, r0", [0, 1, 2, 3]),
        (AIE2P, "st.s8 r0, [p0, #0]", "vldb x0, [p1, #0]", [0, 1, 2, 3, 4, 5, 6]),
        (AIE2P, "vlda x0, [p0, #0]", "vldb x1, [p1, #0]", []),
        (AIE2P, "vlda x0, [p0, #0]", "vconv.bfp16ebs8.fp32 ex1, dm1", [3]),
        (AIE2P, "lda r0, [p0, #0]", "mul r1, r2, r3", [5]),
    ],
)
def test_two_instructions_clash_at_some_distances(isa, first, second, clashes):
    found = {
        early.stage - late.stage
        for early in parse(isa, first).uses
        for late in parse(isa, second).uses
        if early.resource == late.resource and not (early.shared and late.shared)
    }
    assert sorted(gap for gap in found if gap >= 0) == clashes


def test_memory_is_reached_in_stage_five_unless_a_conversion_comes_first():
    assert parse(AIE2, "vlda wl0, [p0], m0").form.memory == (32, 5, None)
    assert parse(AIE2, "vst.conv.bf16.fp32 bml0, [p0], m0").form.memory == (32, None, 7)
    assert parse(AIE2P, "vst.conv.bf16.fp32 cml0, [p0], m0").form.memory == (64, None, 5)
    assert parse(AIE2P, "vst.srs.4x dm0, s0, srssign1, [p0], m0").form.memory == (64, None, 7)
    assert parse(AIE2P, "st.s16 r0, [p0], m0").form.memory == (2, 5, 11)
