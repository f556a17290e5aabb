"""A matmul is found however a file spells it, or else the total says that it lacks one."""

import pytest

from npubench.errors import InputError
from npubench.workloads.reader import from_text
from tests.workloads.mlir_text import matmuls
from tests.workloads.test_model import counts, left_out

SIZES = {"m": 8, "n": 16, "k": 32}
ONE = "8x16x32 f32 to f32"


def generic(formula, body, dtype="f32", sums="f32"):
    """The inputs' elements are %a, %b and so on, and the outputs' %x and %y."""
    inputs, outputs = (side.split(",") for side in formula.split("->"))
    operands = [
        (name, indices, element)
        for names, side, element in (("abcd", inputs, dtype), ("xy", outputs, sums))
        for name, indices in zip(names, side, strict=False)
    ]
    types = [f"tensor<{''.join(f'{SIZES[i]}x' for i in own)}{e}>" for _, own, e in operands]
    names = [f"%{name}s" for name, _, _ in operands]
    ins, outs = (
        f"{', '.join(names[part])} : {', '.join(types[part])}"
        for part in (slice(len(inputs)), slice(len(inputs), None))
    )
    maps = ", ".join(f"affine_map<(m, n, k) -> ({', '.join(own)})>" for _, own, _ in operands)
    results = ", ".join(types[len(inputs) :])
    values = ", ".join(f"%result{number}" for number in range(len(outputs)))
    arguments = ", ".join(map(": ".join, zip(names, types, strict=True)))
    return f"""func.func @f({arguments}) -> ({results}) {{
      {values} = linalg.generic {{indexing_maps = [{maps}],
          iterator_types = ["parallel", "parallel", "reduction"]}} ins({ins}) outs({outs}) {{
        ^bb0({", ".join(f"%{name}: {element}" for name, _, element in operands)}):
        {body.replace(";", chr(10))}
      }} -> ({results})
      return {values} : {results} }}"""


def steps(*lines, yields="%s"):
    typed = [f"{line} : f32" if ":" not in line else line for line in lines]
    return ";".join([*typed, f"linalg.yield {yields} : {', '.join(['f32'] * yields.count('%'))}"])


PRODUCT, SUM = "%p = arith.mulf %a, %b", "%s = arith.addf %x, %p"
WIDENED = ";".join(f"%{v}32 = arith.extf %{v} : bf16 to f32" for v in "abx")
BODIES = {
    "fused": (generic("mk,kn->mn", steps("%s = math.fma %a, %b, %x")), {ONE: 1}, ""),
    "wide sum of a narrow result": (
        generic(
            "mk,kn->mn",
            f"{WIDENED}; %p = arith.mulf %a32, %b32 : f32; %s = arith.addf %p, %x32 : f32;"
            "%t = arith.truncf %s : f32 to bf16; linalg.yield %t : bf16",
            *("bf16", "bf16"),
        ),
        {"8x16x32 bf16 to bf16": 1},
        "",
    ),
    "narrow product": (
        generic(
            "mk,kn->mn",
            steps("%q = arith.mulf %a, %b : bf16", "%p = arith.extf %q : bf16 to f32", SUM),
            "bf16",
        ),
        {"8x16x32 bf16 to f32": 1},
        "the rounding of each product",
    ),
    "subtracted": (
        generic("mk,kn->mn", steps(PRODUCT, "%s = arith.subf %x, %p")),
        {ONE: 1},
        "arith.subf",
    ),
    "scaled last": (
        generic("n,mk,kn->mn", steps("%q = arith.mulf %b, %c", "%p = arith.mulf %q, %a", SUM)),
        {ONE: 1},
        "arith.mulf",
    ),
    "another term": (
        generic("mk,kn,n->mn", steps("%q = arith.mulf %a, %b", "%p = arith.addf %q, %c", SUM)),
        {ONE: 1},
        "arith.addf",
    ),
    "two results, as IREE fuses those that share an input": (
        generic(
            "mk,kn,nk->mn,mn",
            steps(PRODUCT, SUM, "%t = math.fma %a, %c, %y", yields="%s, %t"),
        ),
        {ONE: 1, f"{ONE}, b_layout col": 1},
        "",
    ),
    "two products in one sum": (
        generic("mk,kn,mk,kn->mn", steps(PRODUCT, SUM, "%t = math.fma %c, %d, %s", yields="%t")),
        {ONE: 2},
        "",
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_a_body_may_spell_its_sum_in_any_way(read, name):
    text, workloads, note = BODIES[name]
    model = read(text)
    assert (counts(model), left_out(model)) == (workloads, note)
    if note or sum(workloads.values()) > 1:
        with pytest.raises(InputError, match=r"more than a matmul|and only that"):
            from_text(text, "mine")


@pytest.mark.parametrize(
    "body",
    [
        steps("%q = arith.mulf %a, %b", "%p = arith.mulf %q, %q", SUM),
        steps("%q = arith.mulf %a, %b", "%p = math.exp %q", SUM),
        steps("%q = arith.subf %a, %b", "%p = arith.mulf %q, %q", SUM),
        steps(PRODUCT, "%s = arith.maximumf %x, %p"),
    ],
)
def test_other_reductions_are_no_matmuls(read, body):
    with pytest.raises(InputError, match="found a reduction"):
        read(generic("mk,kn->mn", body))


def test_a_matmul_that_is_not_understood_makes_the_total_incomplete(read):
    others = matmuls((4, 5, 6), (4, 7, 6), name="g", dtype="complex<f32>", sums="complex<f32>")
    model = read(matmuls((4, 5, 6)) + others)
    assert (counts(model), model.refused) == ({"4x5x6": 1}, 2)


@pytest.mark.parametrize(
    ("strides", "layout"), [("[1, 32]", ", b_layout col"), ("[64, 1]", ""), ("[?, 1]", "")]
)
def test_the_strides_of_a_memref_are_its_layout(read, strides, layout):
    a, b, c = "memref<8x32xf32>", f"memref<32x16xf32, strided<{strides}>>", "memref<8x16xf32>"
    model = read(f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) {{
      linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c})
      return }}""")
    assert counts(model) == {ONE + layout: 1}


def casting(more=""):
    shapes, any_size = {"a": "8x32", "b": "32x16", "c": "8x16"}, "tensor<?x?xf32>"
    arguments = ", ".join(f"%{v}: tensor<{shape}xf32>" for v, shape in shapes.items())
    casts = (f"%{v}d = tensor.cast %{v} : tensor<{s}xf32> to {any_size}" for v, s in shapes.items())
    matmul = f"linalg.matmul ins(%ad, %bd : {any_size}, {any_size}) outs(%cd : {any_size})"
    return f"""func.func @f({arguments}) -> {any_size} {{ {" ".join(casts)}
      {more and f"{more} = {matmul} -> {any_size}"}
      %r = {matmul} -> {any_size}
      return %r : {any_size} }}"""


def test_sizes_that_follow_from_casts_are_filled_in_unless_that_loses_a_matmul(read):
    assert counts(read(casting())) == {ONE: 1}
    with pytest.raises(InputError, match="dynamic shape"):
        read(casting("%unused"))


@pytest.mark.parametrize(
    ("op", "note"),
    [
        ("linalg.add", "addition (arith.addi)"),
        ("linalg.max", "arith.maxsi"),
        ("linalg.elementwise kind=#linalg.elementwise_kind<mul>", "arith.muli"),
    ],
)
def test_elementwise_operations_of_older_releases(read, op, note):
    a, b, c = "tensor<4x6xi32>", "tensor<6x5xi32>", "tensor<4x5xi32>"
    model = read(f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %p = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      %r = {op} ins(%p, %c : {c}, {c}) outs(%c : {c}) -> {c}
      return %r : {c} }}""")
    assert (counts(model), left_out(model)) == ({"4x5x6": 1}, note)


@pytest.mark.parametrize("more", ["", ", note = 1"])
def test_attention_of_older_releases(read, more):
    q, k = "tensor<16x8xf32>", "tensor<32x8xf32>"
    maps = (f"affine_map<(m, k, s, n) -> ({i})>" for i in ("m, k", "s, k", "s, n", "", "m, n"))
    model = read(f"""func.func @f(%q: {q}, %k: {k}, %scale: f32) -> {q} {{
      %r = iree_linalg_ext.attention {{indexing_maps = [{", ".join(maps)}]{more}}}
          ins(%q, %k, %k, %scale : {q}, {k}, {k}, f32) outs(%q : {q}) {{
        ^bb0(%score: f32):
        iree_linalg_ext.yield %score : f32
      }} -> {q}
      return %r : {q} }}""")
    assert counts(model) == {"16x32x8 f32 to f32, b_layout col": 1, "16x8x32 f32 to f32": 1}


def test_a_log_of_several_passes_is_not_added_up(read):
    def log(*passes):
        return "".join(
            f"// -----// IR Dump After {p} //----- //\n{matmuls((4, 5, 6))}" for p in passes
        )

    assert counts(read(log("CSE", "CSE"))) == {"4x5x6": 2}  # one for each function
    with pytest.raises(InputError, match="at 2 points of a pipeline"):
        read(log("CSE", "Canonicalizer"))
