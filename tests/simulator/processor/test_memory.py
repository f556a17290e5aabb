import numpy as np
import pytest

from npubench.npu.isa import assemble
from npubench.simulator.processor.core import CoreFault
from npubench.simulator.processor.state import Fault
from tests.simulator.processor.rig import AIE2, AIE2P, OWN, SOUTH, WEST, Rig, both, nops, run

WORDS = np.arange(1024, dtype=np.int32)
BYTES = np.random.default_rng(0).integers(0, 256, 1024, np.uint8)


def on(isa, source, data, **registers):
    rig = Rig(isa, source).set(**registers)
    rig.put(OWN, data)
    return rig.finish()


@both
@pytest.mark.parametrize(
    ("address", "loaded", "moved"),
    [("[p0, #-8]", 14, 0), ("[p0, dj1]", 19, 0), ("[p0], #12", 16, 12), ("[p0], m2", 16, -20)],
)
def test_offsets_and_steps(isa, address, loaded, moved):
    rig = on(isa, f"lda r0, {address}", WORDS, p0=OWN + 64, dj1=12, m2=-20)
    assert (rig["r0"], rig["p0"]) == (loaded, OWN + 64 + moved)


@both
def test_two_dimensions_walk_a_transposed_matrix(isa):
    source = "\n".join(f"lda.2d r{i}, [p0], d1" for i in range(12))
    rig = on(isa, source, WORDS, p0=OWN, dn1=2, dj1=16, m1=4 - 32)
    assert [rig[f"r{i}"] for i in range(12)] == list(WORDS[:12].reshape(3, 4).T.ravel())


@both
def test_three_dimensions_walk_any_strides(isa):
    expected = np.lib.stride_tricks.as_strided(WORDS, (2, 3, 2), (400, 40, 8))
    source = "\n".join(f"lda.3d r{i}, [p0], d1" for i in range(12))
    rig = on(isa, source, WORDS, p0=OWN, dn1=1, dj1=8, dn5=2, dj5=40 - 8, m1=400 - 80 - 8)
    assert [rig[f"r{i}"] for i in range(12)] == list(expected.ravel())


@both
def test_parts_of_words(isa):
    source = f"""lda.s8 r0, [p0, #1]\n lda.u8 r1, [p0, #1]\n lda.s16 r2, [p0, #2]
        lda.u16 r3, [p0, #2]\n st.s8 r4, [p0], #2{nops(7)} st.s16 r4, [p0, #0]"""
    rig = on(isa, source, np.uint32(0x8001_F211), p0=OWN, r4=0x1234_5678)
    assert [rig[f"r{i}"] for i in range(4)] == [-14, 0xF2, -0x7FFF, 0x8001]
    assert rig.get(OWN, "u4", 2).tolist() == [0x5678_F278, 0]


@both
def test_a_store_reaches_a_neighbour_and_marks_its_words(isa):
    rig = Rig(isa, "lda r0, [p0, #4]\n vst wl0, [p1, #32]\n lda r0, [p2, #0]")
    rig.set(p0=OWN, p1=SOUTH, p2=SOUTH + 32, wl0=WORDS[1:9]).core.tracing = True
    rig.finish()
    assert rig.memory[8:16].tolist() == WORDS[1:9].tolist()
    assert np.flatnonzero(rig.written).tolist() == list(range(8, 16))
    touched = {int(i): rig.core.touched[i] for i in np.flatnonzero(rig.core.touched)}
    assert touched == dict.fromkeys(range(8, 16), 2) | {(OWN - SOUTH) // 4 + 1: 1}


@both
def test_a_load_of_128_bits_clears_the_rest(isa):
    rig = on(isa, "vldb.128 wl0, [p0, dj0]", BYTES, p0=OWN + 16, wl0=BYTES[:32])
    assert rig.core.vector("wl0") == BYTES[16:32].tobytes() + bytes(16)


@both
@pytest.mark.parametrize(("bits", "dtype"), [(16, "u2"), (32, "u4"), (64, "u8")])
def test_four_table_entries_at_once(isa, bits, dtype):
    table, indices = BYTES[:256].view(dtype), np.array([3, 9, 30, 0])
    doubled = np.repeat(table.view("V16"), 2)
    addresses = np.tile(OWN + indices * bits // 4, 2).astype("u4")
    rig = on(isa, f"vldb.4x{bits}.hi wl1, wl0", doubled, wl0=addresses)
    assert rig.lanes("wl1", dtype)[:: 64 // bits].tolist() == table[indices].tolist()


def test_the_fifos_need_no_alignment():
    source = f"""vldb.fill.512 [p0, lf0, r24]
        vldb.pop.576 ex0, [p0, lf0, r24]
        vldb.pop.576 ex1, [p0, lf0, r24, m0]
        vlda.fill.512 [p0, lf0, r24]
        vlda.pop.512 x2, [p0, lf0, r24]{nops(7)}
        vst.push.576 ex1, [p2, sf, r26]
        vst.push.512 x2, [p2, sf, r26]
        vst.flush.512 [p2, sf, r26]"""
    rig = on(AIE2P, source, BYTES, p0=OWN + 8, m0=72, p2=OWN + 2048)
    groups = BYTES[8:80].reshape(8, 9)
    assert rig.core.vector("ex0") == groups[:, 1:].tobytes() + groups[:, 0].tobytes()
    assert rig.get(OWN + 2048, "u1", 136).tolist() == [*BYTES[80:152], *BYTES[224:288]]
    assert rig["p2"] == OWN + 2048 + 136


@both
@pytest.mark.parametrize(
    ("text", "p0", "fault"),
    [
        ("lda r0, [p0, #0]", OWN + 2, Fault.MISALIGNED),
        ("st.s16 r0, [p0, #0]", OWN + 1, Fault.MISALIGNED),
        ("vlda wl0, [p0, #0]", OWN + 16, Fault.MISALIGNED),
        ("vst wl0, [p0, #0]", OWN + 4, Fault.MISALIGNED),
        ("lda r0, [p0, #0]", WEST, Fault.OUT_OF_BOUNDS),
        ("st r0, [p0, #0]", 0x400, Fault.OUT_OF_BOUNDS),
        ("vldb wl0, [p0, #0]", OWN + 0x10000, Fault.OUT_OF_BOUNDS),
    ],
)
def test_a_bad_access_names_its_instruction_and_address(isa, text, p0, fault):
    with pytest.raises(CoreFault) as raised:
        run(isa, f"nop\n {text}", p0=p0)
    assert (raised.value.fault, raised.value.pc, raised.value.address) == (fault, 2, p0)
    assert str(raised.value).startswith(f"at 0x0002, `{text}` accesses {p0:#x}, which")


@both
def test_a_program_that_realigns_vectors_may_load_them_misaligned(isa):
    source = f"vlda wl0, [p0, #0]\n vlda wh0, [p0, #32]{nops(6)} vshift x1, x0, x0, r0"
    assert on(isa, source, BYTES, p0=OWN + 5, r0=5).core.vector("wl1") == BYTES[5:37].tobytes()


@both
def test_a_store_may_merge_shifted_lanes_into_misaligned_vectors(isa):
    source = f"""vlda wl0, [p0, #0]\n vshift x1, x2, x2, r0{nops(6)} vmov x3, x0{nops(2)}
        vsel.32 x3, x3, x1, r16{nops(2)} vst wl3, [p0, #0]"""
    rig = on(isa, source, BYTES, p0=OWN + 4, r0=60, r16=0b10, wl2=np.full(32, 255, "u1"))
    assert rig.get(OWN, "u1", 10).tolist() == [*BYTES[:4], *[255] * 4, *BYTES[8:10]]


@both
def test_a_load_may_be_shifted_in_the_next_trip_of_its_loop(isa):
    source = f"""again: vshift x1, x0, x0, r0\n add r1, r1, #-1\n jnz r1, #again
        vlda wl0, [p0, #0]\n vlda wh0, [p0, #32]{nops(3)}"""
    source = source.replace("again:", f"again: nop{nops(3)}")
    rig = on(isa, source, BYTES, p0=OWN + 5, r0=5, r1=2)
    assert rig.core.vector("wl1") == BYTES[5:37].tobytes()


@both
@pytest.mark.parametrize(
    "access",
    [
        "vlda wl2, [p0, #0]",  # is never shifted
        f"vlda wl0, [p0, #0]{nops(8)} vmov wl0, wl2",  # is overwritten first
        f"vlda wl2, [p0, #0]{nops(8)} vsel.32 x3, x2, x4, r16",  # is merged with nothing shifted
        "vst wl0, [p0, #0]",
    ],
)
def test_a_shift_excuses_no_other_misaligned_access(isa, access):
    source = f"vlda wh0, [p0, #32]\n {access}{nops(8)} vshift x1, x0, x0, r0"
    with pytest.raises(CoreFault, match=r"not a multiple of 32, so an NPU would use 0x70000$"):
        run(isa, source, p0=OWN + 4)


@pytest.mark.parametrize(("isa", "grow"), [(AIE2, "padda"), (AIE2P, "paddxm")])
def test_a_stack_that_grows_into_a_buffer(isa, grow):
    def run_with_a_frame_of(size):
        rig = Rig(
            isa, f"movxm sp, #{OWN}\n {grow} [sp], #{size}\n st r0, [sp, #-4]\n st r0, [p0, #0]"
        )
        rig.set(p0=OWN + 1024).core.guard_stack([SOUTH, OWN + 4096, OWN + 1024])
        rig.finish()

    run_with_a_frame_of(1024)
    with pytest.raises(CoreFault, match="writes 0x7043c, where the stack has grown"):
        run_with_a_frame_of(1088)


@both
@pytest.mark.parametrize(
    ("source", "fault", "message"),
    [
        ("nop\n mov.nb r0, ss", Fault.UNSUPPORTED, "at 0x0002, `mov.nb r0, .*` is not one that"),
        ("mov r0, srfpflags", Fault.UNSUPPORTED, "is not one that"),
        ("mova r0, #63\n vshuffle x0, x0, x0, r0", Fault.UNSUPPORTED, "vshuffle.* the mode 63,"),
        (f"j #4096{nops(5)}", Fault.OFF_PROGRAM, "followed by 0x1000"),
        ("mova r0, #1", Fault.OFF_PROGRAM, "`mova r0, #1` is followed by 0x0004"),
        ("", Fault.OFF_PROGRAM, "there is no program"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(isa, source, fault, message):
    with pytest.raises(CoreFault, match=message) as raised:
        run(isa, assemble(isa, source).code)
    assert raised.value.fault is fault


@both
def test_junk_matters_only_where_it_is_reached(isa):
    junk = bytes([0xFF, 0xFE]) * 3
    run(isa, assemble(isa, "done").code + junk)
    with pytest.raises(CoreFault) as raised:
        run(isa, assemble(isa, "nop").code + junk)
    assert (raised.value.fault, raised.value.pc) == (Fault.UNDECODABLE, 2)
