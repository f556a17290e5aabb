"""The tables are sound, and bytes, instructions and text lead back to each other."""

import random
from functools import cache
from itertools import combinations

import pytest

from npubench.npu.isa import DecodeError, Registers, assemble, parse
from tests.npu.isa.samples import AIE2, AIE2P, draw


def test_every_form_fills_its_slot_and_names_known_registers(isa):
    for form in isa.forms:
        assert form.layout.bits == isa.slot_bits[form.slot], form
        for name, operand in form.operands.items():
            pieces = form.layout.pieces.get(operand.field or name, [])
            assert sum(width for _, width in pieces) == operand.kind.bits, (form, name)
            if isinstance(operand.kind, Registers):
                assert operand.kind.codes.keys() <= isa.registers.keys(), (form, name)
                assert len(set(operand.kind.codes.values())) == len(operand.kind.codes)


def test_the_slots_and_formats_are_the_documented_ones():
    slots = ("lda", "ldb", "st", "alu", "mv", "lng", "vec")
    assert [AIE2.slot_bits[slot] for slot in slots] == [21, 16, 21, 20, 22, 42, 26]
    assert [AIE2P.slot_bits[slot] for slot in slots] == [20, 17, 20, 20, 22, 42, 26]
    assert (len(AIE2.formats), len(AIE2P.formats)) == (78, 77)


def test_every_form_comes_back_from_its_bytes_and_from_its_text(isa):
    rng = random.Random(1)
    for form in isa.forms:
        for _ in range(2):
            instruction = draw(form, rng)
            assert instruction in isa.decode(isa.encode(isa.bundle([instruction]))).slots
            assert parse(isa, str(instruction)) == instruction


def test_every_format_comes_back_from_its_bytes_and_from_its_text(isa):
    rng = random.Random(2)
    by_slot = {slot: [form for form in isa.forms if form.slot == slot] for slot in isa.slot_bits}
    for layout in isa.formats:
        instructions = [draw(rng.choice(by_slot[slot]), rng) for slot in layout.pieces]
        bundle = isa.bundle(instructions, layout.bits // 8)
        assert isa.decode(b"\xff\xff" + isa.encode(bundle), 2) == bundle
        assert isa.decode(assemble(isa, str(bundle)).code).instructions == bundle.instructions


@cache
def conditions(form):
    """For the fixed bits and for each field with unused codes: the masks and bits that fit."""
    layout = form.layout
    found = [[(layout.mask, layout.fixed)]]
    zeros = dict.fromkeys(layout.pieces, 0)
    for name in layout.pieces:
        kind = form.operands[name].kind
        if isinstance(kind, Registers) and len(kind.codes) < 1 << kind.bits:
            mask = layout.pack(zeros | {name: -1}) ^ layout.fixed
            words = (layout.pack(zeros | {name: code}) for code in kind.codes.values())
            found.append([(mask, word & mask) for word in words])
    return found


def can_all_hold(remaining, mask=0, bits=0):
    fitting = [
        [
            (their_mask, theirs)
            for their_mask, theirs in each
            if not (bits ^ theirs) & mask & their_mask
        ]
        for each in remaining
    ]
    if not fitting:
        return True
    fewest, *rest = sorted(fitting, key=len)
    return any(
        can_all_hold(rest, mask | their_mask, bits | theirs) for their_mask, theirs in fewest
    )


def overlap(one, other):
    return not (one.fixed ^ other.fixed) & one.mask & other.mask


def test_no_word_is_two_forms_or_two_formats(isa):
    for slot in isa.slot_bits:
        for one, other in combinations([form for form in isa.forms if form.slot == slot], 2):
            if overlap(one.layout, other.layout):
                assert not can_all_hold([*conditions(one), *conditions(other)]), (one, other)
    assert not any(overlap(*pair) for pair in combinations(isa.formats, 2))
    assert can_all_hold([*conditions(isa.named("vmac")[0])] * 2)


def test_random_bytes_are_a_bundle_that_encodes_to_them_or_are_refused(isa):
    rng, decoded = random.Random(3), 0
    for _ in range(3000):
        code = rng.randbytes(rng.choice((0, 3, 16, 16, 16)))
        try:
            bundle = isa.decode(code)
        except DecodeError as error:
            assert str(error).startswith("at 0x0000, ")
        else:
            decoded += 1
            assert isa.encode(bundle) == code[: bundle.size]
    assert decoded > 20


def test_a_refusal_names_the_address_the_slot_and_the_bits():
    unused_accumulator = parse(AIE2P, "vclr dm4").encode() | 0b111 << 18
    code = bytes(4) + (unused_accumulator << 6 | 0b1000).to_bytes(4, "little")
    with pytest.raises(
        DecodeError, match=f"at 0x0004, the vec slot holds {unused_accumulator:026b}"
    ):
        AIE2P.decode(code, 4)


def test_a_registers_code_depends_on_the_operand_and_the_architecture():
    def code(isa, text, operand):
        instruction = parse(isa, text)
        return instruction.form.layout.unpack(instruction.encode())[operand]

    assert [code(AIE2P, "mov lc, lc", operand) for operand in ("dst", "src")] == [87, 55]
    assert [code(isa, "vlda wl0, [p0], m0", "dst") for isa in (AIE2, AIE2P)] == [0, 1]


@pytest.mark.parametrize(
    ("isa", "text", "count"),
    [
        (AIE2, "lda r0, [p0, #8]", 2),
        (AIE2, "lda.s16 r0, [p0, #2]", 2),
        (AIE2P, "lda.s16 r0, [p0, #2]", 1),
        (AIE2, "vst.128 wl0, [p0, #64]", 2),
        (AIE2P, "vst.128 wl0, [p0, #64]", 4),
        (AIE2P, "vlda x0, [p0, #-64]", 0b1111),
        (AIE2P, "lda r0, [sp, #-2048]", 0),
    ],
)
def test_offsets_count_in_their_forms_unit(isa, text, count):
    instruction = parse(isa, text)
    assert instruction.form.layout.unpack(instruction.encode())["offset"] == count


def test_wide_registers_are_made_of_narrow_ones():
    assert AIE2.registers["y2"] == ("y2", 1024, ("wl4", "wh4", "wl5", "wh5"))
    assert AIE2.registers["cm8"] == ("cm8", 1024, ("amll8", "amlh8", "amhl8", "amhh8"))
    assert AIE2P.registers["dm4"] == ("dm4", 2048, ("bmll4", "bmlh4", "bmhl4", "bmhh4"))
    assert AIE2P.registers["ex1"] == ("ex1", 576, ("wl1", "wh1", "el1", "eh1"))
    assert AIE2P.registers["r3:r2"].parts == ("r2", "r3")
