"""The hazard checker: each rule at its limit, others' code, and ours with planted faults."""

import json
import os
import random
from collections import Counter
from itertools import cycle, product
from pathlib import Path

import pytest

from npubench.compiler.cores import program
from npubench.compiler.cores.hazards import HazardError, Order, Rule, check
from npubench.compiler.cores.kernel import MULTIPLIERS
from npubench.compiler.cores.linker import link
from npubench.npu import cdo, pdi, xclbin
from npubench.npu.core import PROGRAM_BYTES
from npubench.npu.device import DEVICES, L1_BYTES, WORD
from npubench.npu.dtypes import DType
from npubench.npu.isa import DecodeError, assemble, instruction_set, reach
from npubench.npu.kernels import block_shape
from npubench.npu.parameters import MAX_DEPTH
from npubench.report.core_programs import decode, images
from tests.core.dataflow import trace
from tests.core.placement import KINDS, placed

AIE2 = instruction_set(DEVICES["npu1"])
PUBLIC = Path(os.environ.get("NPUBENCH_PUBLIC_BINARIES", ""))
FULL = ".align\nnop\n.align\n"


def nops(count):
    return "nop\n" * count


def refusal(text, places=None):
    """`places` has the instructions' order, as they stand in the text."""
    code = assemble(AIE2, f"{text}\n{nops(12)}ret lr\n{nops(5)}").code
    order = None
    if places:
        remaining = iter([*places, len(places)])
        by_address = {
            address: {each.form.slot: next(remaining) for each in bundle.instructions}
            for address, bundle in reach(AIE2, code).bundles.items()
        }
        order = Order(by_address, {}, {})
    try:
        check(AIE2, code, order)
    except HazardError as error:
        return error.rule
    return None


@pytest.mark.parametrize(
    ("first", "second", "refused", "rule"),
    [
        ("vst wl0, [p0, #0]", "rel #48, r0", [1, 2, 3], Rule.LOCK_SPACING),
        ("vst.srs.s16.s32 bml0, s0, [p0, #0]", "rel #48, r0", [1, 2, 3, 4, 5], Rule.LOCK_SPACING),
        ("acq #48, r0", "vlda wl0, [p0, #0]", [1, 2, 3], Rule.LOCK_SPACING),
        ("acq #48, r0", "acq #49, r0", [1, 2, 3], Rule.RESOURCE),
        ("mul r0, r1, r2", "add r3, r4, r5", [1], Rule.RESOURCE),
        ("lda r0, [p0, #0]", "mov r0, r1", [6], Rule.TWO_WRITES),
    ],
)
def test_the_distances_that_the_bytes_alone_rule_out(first, second, refused, rule):
    found = {gap: refusal(f"{first}\n{nops(gap - 1)}{second}") for gap in range(1, 10)}
    assert {gap: each for gap, each in found.items() if each} == dict.fromkeys(refused, rule)


@pytest.mark.parametrize(
    ("first", "second", "places", "refused", "rule"),
    [
        ("vlda wl0, [p0, #0]", "vst wl0, [p1, #0]", [0, 1], range(1, 7), Rule.READ_TOO_EARLY),
        ("vlda wl0, [p0, #0]", "vst wl0, [p1, #0]", [1, 0], range(7, 10), Rule.OVERWRITTEN),
        ("vlda wh0, [p0, #0]", "vbcst.32 x0, r0", [0, 1], range(1, 5), Rule.WRITE_ORDER),
        (*["vmac cm0, cm0, x0, x1, r0"] * 2, [0, 1], [1], Rule.READ_TOO_EARLY),  # with a bypass
        (*["vmac.f bml0, bml0, x0, x1, r0"] * 2, [0, 1], [1, 2, 3], Rule.READ_TOO_EARLY),
        ("add r0, r1, r2", "adc r3, r4, r5", [0, 1], range(1, 10), Rule.STATUS),
    ],
)
def test_the_distances_that_the_order_rules_out(first, second, places, refused, rule):
    found = {gap: refusal(f"{first}\n{nops(gap - 1)}{second}", places) for gap in range(1, 10)}
    assert [gap for gap, each in found.items() if each is rule] == list(refused)


def hardware_loop(before=5, inside=1, last="nop", after=".align"):
    setup = "movxm ls, #first\nmovxm le, #last\n.align\nmova lc, #8\n"
    body = f"first:\n{FULL * inside}last: {last}\n{after}"
    return f"{setup}.align\n{FULL * (before - 1)}{body}"


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (hardware_loop(), None),
        (hardware_loop(before=4), Rule.LOOP_SETUP),
        (hardware_loop(after=""), Rule.LOOP_END),
        (hardware_loop(last="st.s8 r0, [p0, #0]"), Rule.LOOP_STORE),
        (hardware_loop(last="jz r0, #0"), Rule.DELAY_SLOT),
        (hardware_loop(last="acq #48, r0"), Rule.RESOURCE),  # with itself, one trip later
        (f"jz r0, #0\n{nops(4)}jz r1, #0", Rule.DELAY_SLOT),
        (f"jz r0, #0\n{nops(5)}jz r1, #0", None),
        (f"j #next\n{nops(5)}.align\nnop\nnext:", Rule.ALIGNMENT),
        (f"jl #f\n{nops(5)}.align\nnop\n.align\nf:", None),
        (f"jl #f\n{nops(4)}acq #48, r0\n.align\n{nops(3)}.align\nf: rel #48, r0", Rule.RESOURCE),
        (f"top: rel #48, r0\n{nops(3)}jz r0, #top\n{nops(4)}acq #48, r0", Rule.RESOURCE),
        (f"j p0\n{nops(5)}", Rule.KNOWN_PATH),
        (f"j #4096\n{nops(5)}", Rule.KNOWN_PATH),
        (f"jl #0\n{nops(5)}.align", Rule.KNOWN_PATH),
    ],
)
def test_jumps_and_loops(text, rule):
    assert refusal(text) is rule


@pytest.mark.parametrize(
    ("text", "instructions", "rule"),
    [
        (f"vst wl0, [p0, #0]\n{nops(2)}acq #48, r0", 2, Rule.LOCK_SPACING),
        (hardware_loop(before=3, inside=3), 3, Rule.LOOP_SETUP),
    ],
)
def test_ours_must_keep_two_rules_that_peano_does_not(text, instructions, rule):
    assert refusal(text) is None
    assert refusal(text, range(instructions)) is rule


def test_a_return_address_is_aligned_and_what_is_in_flight_comes_back_to_it():
    def calling(last_slot, alignment):
        function = f".align\nf: ret lr\n{nops(4)}{last_slot}"
        return f"nop\njl #f\n{nops(5)}{alignment}\nrel #48, r0\nret lr\n{nops(5)}{function}"

    assert refusal(calling("nop", ".align")) is None
    assert refusal(calling("nop", "")) is Rule.ALIGNMENT
    assert refusal(calling("vst wl0, [p0, #0]", ".align")) is Rule.LOCK_SPACING


def test_a_refusal_names_addresses_instructions_and_rule():
    with pytest.raises(HazardError) as raised:
        check(AIE2, assemble(AIE2, "vst wl0, [p0, #0]\nrel #48, r0").code)
    assert str(raised.value) == (
        "the core program has a hazard on memory, in `vst wl0, [p0, #0]` at 0x0000 and "
        "`rel #48, r0` at 0x0004: memory must be idle while a lock can stall the core"
    )


def test_a_fault_in_the_scheduler_stops_the_compile(monkeypatch):
    monkeypatch.setattr("npubench.compiler.cores.dependences.distance", lambda write, read: 1)
    device, kernel, dtype = KINDS[0]
    core = placed(device, kernel, dtype, dtype, (4, 4, 1000))  # which no other test has cached
    with pytest.raises(HazardError):
        program.native_program(DEVICES[device], core)


@pytest.mark.skipif(not PUBLIC.name, reason="NPUBENCH_PUBLIC_BINARIES names no folder of binaries")
def test_the_public_matmuls_are_accepted():
    pairs = json.loads((PUBLIC / "public-binaries.json").read_text())["pairs"]
    paths = [PUBLIC / each["id"] / Path(each["xclbin"]["path"]).name for each in pairs]
    paths = [path for path in paths if "gem" in path.parent.name]
    assert paths
    for path in paths + sorted(PUBLIC.glob("kernels/*.xclbin")):
        for image in images(cdo.decode(pdi.unwrap(xclbin.decode(path.read_bytes()).pdi))):
            check(decode(image)[0], image.code)


def out_dtypes(dtype):
    return [each for each in DType if each.is_float == dtype.is_float]


def grown(device, dtype, out_dtype, blocks, depths, axis):
    """The tile of these blocks, with as many more along `axis` as L1 holds, four at a time."""
    tile = [size * unit for size, unit in zip(blocks, block_shape(device, dtype), strict=True)]
    while True:
        larger = [*tile]
        larger[axis] += 4 * block_shape(device, dtype)[axis]
        m, n, k = larger
        sizes = m * k * dtype.bytes, k * n * dtype.bytes, m * n * out_dtype.bytes
        used = sum((size + -size % 64) * depth for size, depth in zip(sizes, depths, strict=True))
        if 1024 + used > L1_BYTES:
            return tuple(tile)
        tile = larger


@pytest.mark.slow
@pytest.mark.parametrize(("device", "kernel", "dtype"), KINDS)
def test_all_of_ours_are_accepted_and_fit(device, kernel, dtype):
    chance, outputs = random.Random(0), cycle(out_dtypes(dtype))
    transpositions = cycle(product([False, True], repeat=2))
    deepest = [((1, 1, 1), [MAX_DEPTH] * 3, 2)]
    largest = [((7, 3, 3), (1, 1, 1), axis) for axis in range(3)]
    others = [
        ([chance.randint(1, 6) for _ in "MNK"], [chance.randint(1, 2) for _ in "ABC"], None)
        for _ in range(2)
    ]
    for blocks, depths, axis in deepest + largest + others:
        out_dtype, (a_transposed, b_transposed) = next(outputs), next(transpositions)
        axis = chance.randrange(3) if axis is None else axis
        core = placed(
            *(device, kernel, dtype, out_dtype),
            *(grown(device, dtype, out_dtype, blocks, depths, axis), depths),
            trips=chance.choice([1, 2, 5000]),
            repeats=chance.choice([0, 1, 1, 3]),
            a_transposed=a_transposed,
            b_transposed=b_transposed,
        )
        assert len(program.native_program(DEVICES[device], core).code) * WORD <= PROGRAM_BYTES


def moved_earlier(isa, bundles, chance):
    """One instruction, one bundle, or all from a bundle on. None if the move is not possible."""
    moved = [bundle._replace(issues=[*bundle.issues]) for bundle in bundles]
    index = chance.randrange(3, len(bundles) - 1)
    issues, kind = moved[index].issues, chance.choice(["instruction", "bundle"])
    if not issues:
        return None if moved.pop(index).label else moved
    if kind == "bundle":
        issues[:], moved[index - 1].issues[:] = moved[index - 1].issues, [*issues]
        return moved
    earlier = moved[index - chance.randint(1, 3)].issues
    earlier.append(issues.pop(chance.randrange(len(issues))))
    return moved if isa.sizes(issue.choice.instruction for issue in earlier) else None


def verdicts(device, kernel, dtype, moves, seed=0):
    """Counts the moves by whether they change what is computed, and whether they are refused."""
    isa, chance = instruction_set(DEVICES[device]), random.Random(seed)
    rows, columns = MULTIPLIERS[isa.name, kernel, dtype].group
    m0, n0, k0 = block_shape(device, dtype)
    tile = 5 * rows * m0, columns * n0, k0
    core = placed(device, kernel, dtype, chance.choice(out_dtypes(dtype)), tile, trips=2)
    functions, main = program.functions(isa, core), program.main_loop(isa, core)

    def linked(functions, main):
        (code, _), order = link(isa, main, after=link(isa, functions, then="main"))
        return code, order

    check(isa, *linked(functions, main))
    right, call_cycles = trace(isa, linked(functions, main)[0], locks=10, most_cycles=10**5)
    found = Counter()
    while found.total() < moves:
        parts = [functions, main]
        which = int(chance.random() < 0.2)
        parts[which] = moved_earlier(isa, parts[which], chance)
        if parts[which] is None:
            continue
        code, order = linked(*parts)
        try:
            is_harmful = trace(isa, code, 10, most_cycles=3 * call_cycles + 1000)[0] != right
        except (DecodeError, IndexError):  # it ran off its code, or returned without a call
            is_harmful = True
        try:
            check(isa, code, order)
            found[is_harmful, "accepted"] += 1
        except HazardError:
            found[is_harmful, "refused"] += 1
    return found


@pytest.mark.slow
@pytest.mark.parametrize(("device", "kernel", "dtype"), KINDS)
def test_every_move_that_changes_the_result_is_refused(device, kernel, dtype):
    found = verdicts(device, kernel, dtype, int(os.environ.get("NPUBENCH_MOVES", "8")))
    print(dict(found))
    assert found[True, "refused"]
    assert not found[True, "accepted"]
