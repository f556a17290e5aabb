"""Whole programs: the assembler, what is reached, and what `inspect` shows."""

import random
import struct

import pytest

from npubench.npu import cdo, pdi
from npubench.npu.access import BlockWrite
from npubench.npu.core import PROGRAM_OFFSET
from npubench.npu.device import Tile
from npubench.npu.isa import AssemblyError, assemble, reach
from tests.npu.isa.samples import AIE2, AIE2P, draw

DELAY = "nop\n" * 5
COPY = f"""
        movxm ls, #first; mova lc, #8
        movxm le, #last
        movxm p0, #0x70400
        .align
first:  vlda wl0, [p0], #32   // a comment
        .align
last:   vst wl0, [p1], #32; add r0, r0, #-1
        .align
        j #first
        {DELAY}
"""
SHOWN = """\
0000  mova lc, #8; movxm ls, #.L0
000a  movxm le, #.L1
0010  movxm p0, #0x70400
.L0:
0020  vlda wl0, [p0], #32
.L1:
0030  vst wl0, [p1], #32; add r0, r0, #-1
0040  j #.L0
0046  nop
"""


def test_a_loop_is_aligned_without_a_further_bundle(isa):
    code, labels = assemble(isa, COPY)
    bundles = reach(isa, code).bundles
    assert labels == {"first": 32, "last": 48}
    assert [bundle.size for bundle in bundles.values()] == [10, 6, 16, 16, 16, 6, 2, 2, 2, 2, 2]


def test_aligning_keeps_every_instruction(isa):
    rng = random.Random(4)
    forms = [form for form in isa.forms if not form.flow and not form.is_nop]
    for count in range(1, 12):
        instructions = [draw(rng.choice(forms), rng) for _ in range(count)]
        code = assemble(isa, "\n".join([*map(str, instructions), ".align"])).code
        bundles = reach(isa, code).bundles.values()
        assert len(code) % 16 == 0
        assert [each for bundle in bundles for each in bundle.instructions] == instructions


def test_case_spacing_and_line_ends_do_not_matter(isa):
    clean = assemble(isa, "vlda wl0, [p0], #32; mov crRnd, r1\nmovxm r0, #-1")
    typed = assemble(
        isa, "\r\n\tMOV crrnd,R1 ;VLDA\twl0,[ p0 ],#0x20;\r\nmovxm r0, #0xFFFFFFFF\r\n"
    )
    assert typed == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nop\nfrob r0", "line 2: AIE2P has no operation frob"),
        ("add r0, r1", "it is written `add dst, a, b` or `add dst, a, #b`"),
        ("add r0, r1, #64", "b is -64 to 63, not 64"),
        ("vldb.128 wl0, [p0], #8", "step is -128 to 112 in steps of 16, not 8"),
        ("vbcst.8 x12, r0", "dst is x0 to x11, not x12"),
        ("mac r0, r1, r2, r3", "dst does not go with r1"),
        ("add r0, r0, r0; sub r1, r1, r1", "no AIE2P bundle has the slots alu"),
        ("movxm r0, #1; mov r1, r2", "no AIE2P bundle has the slots lng"),
        ("j #nowhere", "there is no label nowhere"),
        ("here: nop\nhere: nop", "line 2: the label here is defined twice"),
        (f"mova r0, #{'9' * 5000}", "line 1"),
        ("nop\n.align\n" * 1025, "the code takes 16400 bytes, and a core holds 16384"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(AssemblyError) as refusal:
        assemble(AIE2P, text)
    assert message in str(refusal.value)


def test_junk_between_functions_is_not_decoded(isa):
    code, labels = assemble(
        isa,
        f"jl #work\n{DELAY} stop: j #stop\n{DELAY} .align\ngap: nop\n.align\nwork: ret lr\n{DELAY}",
    )
    gap, work = labels["gap"], labels["work"]
    reached = reach(isa, code[:gap] + b"\xff" * (work - gap) + code[work:])
    assert not reached.refused
    assert (len(reached.bundles), reached.targets) == (18, {labels["stop"], work})


def test_jumps_through_pointers_follow_constants_and_tables(isa):
    code, labels = assemble(
        isa,
        f"""movxm p2, #next\n j p2\n{DELAY} .align
        next: movxm p0, #0x70100\n lda p1, [p0, #4]\n{DELAY} nop\n leap: j p1\n{DELAY} .align
        case: ret lr\n{DELAY}""",
    )
    blind = reach(isa, code)
    assert (blind.targets, blind.unresolved) == ({labels["next"]}, {labels["leap"]})
    table = {0x70100: labels["next"], 0x70104: labels["case"]}
    assert labels["case"] in reach(isa, code, data=table).bundles.keys() - blind.bundles.keys()


def test_random_code_ends_in_refusals_at_its_addresses(isa):
    rng = random.Random(5)
    for _ in range(200):
        reached = reach(isa, rng.randbytes(64))
        assert reached.refused
        assert all(error.address == address for address, error in reached.refused.items())


def configuration(path, programs):
    commands = []
    for tile, code in programs.items():
        code += bytes(-len(code) % 4)
        words = struct.unpack(f"<{len(code) // 4}I", code)
        commands.append(BlockWrite(tile.address(PROGRAM_OFFSET), words))
    path.write_bytes(pdi.wrap(cdo.encode(commands)))
    return path.name


def test_inspect_shows_each_program_once(isa, cli, tmp_path):
    code, cut = assemble(isa, COPY).code, assemble(isa, "movxm r0, #1\n.align\nj #4096").code
    programs = {Tile(0, 2): code, Tile(0, 3): cut, Tile(1, 2): code}
    shown = cli("inspect", configuration(tmp_path / "design", programs)).out
    assert f"{isa.name} program in (0,2) (1,2): 80 bytes, 80 reached\n{SHOWN}" in shown
    assert shown.count("vlda") == 1
    assert ".L0:\n1000  // refused: there is no code" in shown


def test_inspect_compares_programs_without_their_addresses(cli, tmp_path):
    old, new = (
        configuration(tmp_path / name, {Tile(0, 2): assemble(AIE2, text).code})
        for name, text in (("old", COPY), ("new", "movxm r5, #7\n" * 3 + COPY))
    )
    changed = [line for line in cli("inspect", old, new).out.splitlines() if line[1:3] == "  "]
    assert [line for line in changed if line[0] in "+-"] == ["+      movxm r5, #7"] * 3
