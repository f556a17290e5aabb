"""The published cases of each rewrite, compared by the addresses that they visit."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from npubench.compiler.descriptors import descriptors_for, fits
from npubench.compiler.errors import IllegalError
from npubench.compiler.matmul.tiling import deal
from npubench.compiler.passes.circular import hoist
from npubench.compiler.passes.stride_transfer import transfer_strides
from npubench.compiler.passes.subsumption import subsume
from npubench.compiler.passes.transposition import transpose
from npubench.compiler.pattern import Pattern, combine, pack_patterns, split, strip_repeat
from npubench.compiler.program import ROLES, Transfer, nest
from npubench.npu.device import Kind
from tests.compiler.helpers import (
    as_hardware_runs,
    one_connection,
    pattern,
    rank,
    same,
    streams,
    unrolled,
    visit,
)
from tests.vectors import load


def cases(name, *kinds):
    chosen = [case for case in load(name)["cases"] if not kinds or case["kind"] in kinds]
    assert chosen
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case["name"])


def assert_as_good(result, expected):
    assert same(result, pattern(expected))
    assert rank(result) <= rank(pattern(expected))


def assert_outcome(case, result):
    if case["expect"] == "refuse":
        assert result is None
    else:
        assert_as_good(result, case["expected"])


def test_no_kind_of_canonicalisation_is_left_out():
    kinds = {case["kind"] for case in load("canonicalize")["cases"]}
    assert kinds == {"fold", "drop_unit", "split", "combine", "strip_repeat", "fit"}


@cases("pack_to_dma")
def test_pack_to_dma(case):
    keys = case["inner_tiles"], case["inner_dims_pos"], case["outer_dims_perm"]
    if case["expect"] == "refuse":
        with pytest.raises(IllegalError, match="does not divide"):
            pack_patterns(pattern(case["plain"]), *keys)
        return
    plain, packed = pack_patterns(pattern(case["plain"]), *keys)
    assert [size for size, _ in packed.dims] == case["packed_shape"]
    ends = (plain, packed) if case["op"] == "pack" else (packed, plain)
    body = [Transfer("link", role, end) for role, end in zip(ROLES, ends, strict=True)]
    for side in ROLES:
        expected = case[f"on_{side}"]
        for transfer in transpose(one_connection(body, op=case["op"]), side, side).body:
            assert same(transfer.pattern, pattern(expected[transfer.role]))
            verdict = expected.get("fits", {}).get(transfer.role, "maybe")
            if verdict != "maybe":
                kind = Kind(case["tiles"][transfer.role])
                assert fits(transfer.pattern, case["elem_bits"] // 8, kind) == (verdict == "yes")


def split_all(original, max_sizes):
    limits = ([*max_sizes[:1]] * len(original.dims) + max_sizes)[-len(original.dims) :]
    parts = [split(dim, limit, 1 << 20) for dim, limit in zip(original.dims, limits, strict=True)]
    if None in parts:
        return None
    assert all(size <= limit for part, limit in zip(parts, limits, strict=True) for size, _ in part)
    return Pattern(original.base, sum(parts, ()))


@cases("canonicalize", "fold", "drop_unit")
def test_fold(case):
    folded = pattern(case["input"]).folded()
    assert_outcome(case, split_all(folded, case["max_sizes"]) if case.get("max_sizes") else folded)


@cases("canonicalize", "split")
def test_split(case):
    assert_outcome(case, split_all(pattern(case["input"]), case["max_sizes"]))


@cases("canonicalize", "strip_repeat")
def test_strip_repeat(case):
    assert_outcome(case, strip_repeat(pattern(case["input"]), case["count"]))


@cases("canonicalize", "combine")
def test_combine(case):
    both = combine(pattern(case["first"]), pattern(case["second"]))
    if both is not None:
        assert np.array_equal(visit(both), visit(pattern(case["first"]), pattern(case["second"])))
    assert_outcome(case, both if both and rank(both) <= case["max_dims"] else None)


@cases("canonicalize", "fit")
def test_fit(case):
    arguments = pattern(case["input"]), case["elem_bits"] // 8, Kind(case["tile"])
    if case["expect"] != "either":
        assert fits(*arguments) == (case["expect"] == "apply")
    if case["expect"] != "refuse":
        words = as_hardware_runs(descriptors_for(*arguments), arguments[2])
        assert np.array_equal(words, visit(pattern(case["expected_words"])))


def triples_and_last_writers(user, l2):
    in_l3, in_l2 = visit(user).tolist(), visit(l2).tolist()
    triples = [(n // len(in_l2), in_l2[n % len(in_l2)], at) for n, at in enumerate(in_l3)]
    return sorted(triples), {triple[2]: triple for triple in triples}


@cases("stride_transfer")
def test_stride_transfer(case):
    writes = case["direction"] == "write"
    l3_role, l2_role = ROLES[::-1] if writes else ROLES
    users, l2 = [pattern(user) for user in case["l3_users"]], pattern(case["l2"])
    program = one_connection(
        [Transfer("link", l3_role, user) for user in users],
        (Kind.MEM, Kind.SHIM) if writes else (Kind.SHIM, Kind.MEM),
        case["elem_bits"] // 8,
    )
    link = program.connections["link"].with_lap(l2_role, (l2,))
    result = transfer_strides(replace(program, connections={"link": link}))
    new_users = [transfer.pattern for transfer in result.body]
    (new_l2,) = result.connections["link"].end(l2_role).lap
    changed = (new_users, new_l2) != (users, l2)
    assert result.rewrites["stride_transfer"] == changed
    assert case["expect"] in ("either", "apply" if changed else "refuse")
    for user, new_user in zip(users, new_users, strict=True):
        before, after = (
            triples_and_last_writers(user, l2),
            triples_and_last_writers(new_user, new_l2),
        )
        assert before[0] == after[0]
        assert before[1] == after[1] or not writes
    if case["expect"] == "apply":
        for new, expected in zip(new_users, case["new_l3_users"], strict=True):
            assert_as_good(new, expected)
        assert_as_good(new_l2, case["new_l2"])


def loop_nest(case):
    loops = [(f"i{n}", range(x["lb"], x["ub"], x["step"])) for n, x in enumerate(case["loops"])]
    steps = []
    for term in case["terms"]:
        variable, values = loops[term["loop"]]
        if "div" in term:  # the compiler's offsets are affine; this one is too, being constant
            assert values[-1] < term["div"]
        else:
            steps.append((variable, term["scale"] * case["pattern"]["strides"][term["dim"]]))
    subject = Transfer("link", "source", pattern(case["pattern"]), tuple(steps), case["circular"])
    other = Transfer("link", "source", Pattern(1 << 24, ((3, 7), (5, 1))))
    others = {
        "plain_before": other,
        "plain_after": other,
        "circular": other._replace(circular=True),
    }
    before = [others[name] for name in case["other_users"] if name == "plain_before"]
    after = [others[name] for name in case["other_users"] if name != "plain_before"]
    return nest(loops, [*before, subject, *after])


@cases("subsumption")
def test_subsumption(case):
    body = loop_nest(case)
    program = one_connection(body, (Kind(case["tile"]), Kind.MEM))
    if case["circular"]:
        result = hoist(body)
    else:
        result = subsume(program).body
        after = streams(replace(program, body=result))
        assert np.array_equal(after["link", "source"], streams(program)["link", "source"])
    left_over = len(result) - 1 - len(case["other_users"])
    absorbed = isinstance(result[0], Transfer) and left_over <= 0
    assert case["expect"] in ("either", "apply" if absorbed else "refuse")
    if absorbed:
        assert same(result[0].pattern, pattern(case["expected"]))
        assert case["circular"] or fits(result[0].pattern, 4, Kind(case["tile"]))
    if "inner_loops_that_fit" in case:
        outer = case["loops"][: len(case["loops"]) - case["inner_loops_that_fit"]]
        trips = np.prod([len(range(x["lb"], x["ub"], x["step"])) for x in outer])
        assert len(list(unrolled(result))) <= trips


@cases("distribution")
def test_distribution(case):
    shape, layout = case["shape"], case["layout"]
    block = case["data"] or [size // count for size, count in zip(shape, layout, strict=True)]
    if case["expect"] == "refuse":
        with pytest.raises(IllegalError, match="cannot be dealt evenly"):
            list(map(deal, shape, layout, block))
        return
    workers = [list(product(*starts)) for starts in product(*map(deal, shape, layout, block))]
    assert (np.array(workers) + case["base"]).tolist() == case["offsets"]
    owners = np.zeros(shape, int)
    for corner in (corner for corners in workers for corner in corners):
        owners[tuple(slice(at, at + size) for at, size in zip(corner, block, strict=True))] += 1
    assert (owners.min(), owners.max()) == (case["min_owners"], case["max_owners"])


@pytest.mark.parametrize(
    ("extent", "workers", "block"), [(2, 4, 2 // 4), (0, 4, 1), (8, 0, 2), (8, 2, -2)]
)
def test_an_empty_share_is_refused(extent, workers, block):
    with pytest.raises(IllegalError, match="cannot be dealt evenly"):
        deal(extent, workers, block)
