"""Every matmul, pack and unpack in any MLIR."""

import random
import re
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from iree.compiler import compile_str

import npubench
from npubench.errors import InputError
from npubench.npu.dtypes import DType
from npubench.workloads.model import read_model
from npubench.workloads.parsing import parse
from tests.workloads.mlir_text import Function, matmuls

INPUTS = Path(__file__).parent / "inputs"
TILED = {"a_layout": "tiled", "b_layout": "tiled", "c_layout": "tiled", "tile": (32, 32, 32)}
FOR_THE_CPU = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
]


def counts(model):
    titles = (each.workload.operation.title for each in model.occurrences)
    return {
        title.removeprefix("matmul ").replace(" i32 to i32", ""): each.count
        for title, each in zip(titles, model.occurrences, strict=True)
    }


def left_out(model):
    return ", ".join(name for each in model.occurrences for name in each.left_out)


def given(name):
    return (INPUTS / f"{name}.mlir").read_text()


RIGHT = {
    "constant_input_called_fused": ({"32x32x32": 1}, {}, ""),
    "linear_with_bias_and_relu": (
        {"128x512x256 bf16 to f32, b_layout col": 1},
        {},
        "bias (arith.addf), ReLU (arith.maximumf)",
    ),
    "matmul_inside_executable": ({"32x32x32": 1}, {}, ""),
    "matmul_on_tiled_operands": (
        {"64x64x64": 1},
        TILED,
        "the order of B's tiles, the order of C's tiles",
    ),
    "matmul_then_elementwise": ({"32x32x32": 1}, {}, "addition (arith.addi)"),
    "matvec": ({"512x1x2048 bf16 to f32": 1}, {}, ""),
    "mmt4d": ({"128x512x256 bf16 to f32": 1}, TILED, "the order of B's tiles"),
    "pack_with_padding_value": ({"pack 30x20 i32, inner_tiles 8x8": 1}, {}, ""),
    "two_functions_in_one_file": ({"32x32x32": 2}, {}, ""),
}


@pytest.mark.parametrize("path", sorted(INPUTS.iterdir()), ids=lambda path: path.stem)
def test_the_examples(path):
    model = read_model(path)
    assert (counts(model), model.occurrences[0].keys, left_out(model)) == RIGHT[path.stem]


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(INPUTS.iterdir()), ids=lambda path: path.stem)
def test_the_examples_run(path, cli):
    done = cli("run", str(path), "--backend", "sim")
    (row,) = npubench.load_results().fillna({"left_out": ""}).itertuples()
    assert (done.status, row.status, row.left_out) == (0, "ok", RIGHT[path.stem][2])
    assert row.left_out in " ".join(done.out.split())


def random_contraction(rng):
    """As an einsum, with each input perhaps stored in another order and transposed first."""
    loops = ["ab"[: rng.randint(0, 2)], "mp"[: rng.randint(0, 2)], "nq"[: rng.randint(1, 2)]]
    (b, m, n), k = loops, "kl"[: rng.randint(1, 2)]
    sizes = {loop: rng.choice([1, 2, 3, 5]) for loop in b + m + n + k}

    def shuffled(loops):
        return "".join(rng.sample(loops, len(loops))) if rng.random() < 0.3 else loops

    stored = [shuffled(b + rng.choice([m + k, k + m])), shuffled(b + rng.choice([k + n, n + k]))]
    return stored, [shuffled(each) for each in stored], shuffled(b + m + n), sizes


@pytest.mark.slow
def test_memory_holds_the_operands_as_they_were_read_unless_the_row_says_otherwise(read):
    rng, exact = random.Random(0), 0
    for _ in range(60):
        stored, seen, result, sizes = random_contraction(rng)
        function, operands = Function(), []
        for own, other in zip(stored, seen, strict=True):
            value = function.argument(*map(sizes.get, own))
            order = [own.index(loop) for loop in other]
            operands.append(value if own == other else function.transpose(value, order))
        formula = f"{','.join(seen)}->{result}"
        (found,) = read(function.text(function.einsum(formula, *operands))).occurrences
        matmul = found.workload.operation
        assert np.prod(matmul.shape) == np.prod([*sizes.values()]), formula
        if found.left_out or found.keys:
            continue
        arrays = [np.random.default_rng(1).integers(9, size=[*map(sizes.get, s)]) for s in stored]
        expected = np.einsum(f"{','.join(stored)}->{result}", *arrays).ravel().tolist()
        products = []
        for pair in (arrays, arrays[::-1]):
            if [x.size for x in pair] == [np.prod(shape) for shape in matmul.input_shapes]:
                a, b = map(np.reshape, pair, matmul.input_shapes)
                product = (a.mT if matmul.a_transposed else a) @ (
                    b.mT if matmul.b_transposed else b
                )
                products.append(product.ravel().tolist())
        assert expected in products, (stored, formula, sizes)
        exact += 1
    assert exact > 30


@pytest.mark.parametrize(
    ("formula", "a", "b", "title", "note"),
    [
        ("k,kn->n", (8,), (8, 4), "1x4x8", ""),
        ("abmk,abnk->abmn", (2, 3, 4, 8), (2, 3, 5, 8), "6x4x5x8, b_layout col", ""),
        ("bmk,kn->bmn", (2, 4, 8), (8, 5), "8x5x8", ""),
        ("bmk,bkn->bmn", (1, 4, 8), (1, 8, 5), "4x5x8", ""),
        ("mbk,bkn->bmn", (4, 2, 8), (2, 8, 5), "2x4x5x8", "the order of A's axes"),
        ("MKmk,KNkn->MNmn", (2, 3, 8, 8), (3, 2, 8, 16), "16x32x24", ""),
        (
            "MKmk,KNkn->MNmn",
            (2, 3, 8, 1),
            (3, 2, 1, 8),
            "16x16x3",
            "the tile of 8x8x1, which does not suit the cores",
        ),
    ],
)
def test_loops_take_their_roles_from_the_maps(read, formula, a, b, title, note):
    f = Function()
    model = read(f.text(f.einsum(formula, f.argument(*a), f.argument(*b))))
    assert (counts(model), left_out(model)) == ({title: 1}, note)


def test_weights_that_are_transposed_and_repeated_for_a_batch_are_one_matrix(read):
    f = Function()
    weights = f.broadcast(f.transpose(f.argument(5, 8), (1, 0)), 3)
    model = read(f.text(f.einsum("bmk,bkn->bmn", f.argument(3, 4, 8), weights)))
    assert (counts(model), left_out(model)) == ({"12x5x8, b_layout col": 1}, "")


@pytest.mark.parametrize(
    ("stored", "order", "title", "note"),
    [
        ((2, 3, 5, 8), (0, 1, 3, 2), "6x4x5x8, b_layout col", ""),
        ((3, 2, 8, 5), (1, 0, 2, 3), "6x4x5x8", "linalg.transpose"),
        ((2, 5, 3, 8), (0, 2, 3, 1), "6x4x5x8", "linalg.transpose"),
    ],
)
def test_a_transpose_behind_a_reshape_is_a_layout_only_if_it_swaps_the_matrix(
    read, stored, order, title, note
):
    f = Function()
    keys = f.collapse(f.transpose(f.argument(*stored), order))
    model = read(f.text(f.einsum("bmk,bkn->bmn", f.argument(6, 4, 8), keys)))
    assert (counts(model), left_out(model)) == ({title: 1}, note)


def test_inputs_that_are_widened_first_have_their_stored_type(read):
    text = re.sub("(%[ab]): tensor<32x32xi32>", r"\g<1>8: tensor<32x32xi8>", given(PLUS))
    casts = "".join(
        f"%{x} = arith.extsi %{x}8 : tensor<32x32xi8> to tensor<32x32xi32>\n" for x in "ab"
    )
    model = read(text.replace("%p = ", f"{casts} %p = "))
    assert (counts(model), left_out(model)) == ({"32x32x32 i8 to i32": 1}, "addition (arith.addi)")


def test_zero_points_are_left_out(read):
    model = read("""
      func.func @f(%a: tensor<4x8xi8>, %b: tensor<8x5xi8>, %z: i32, %c: tensor<4x5xi32>) {
      %r = linalg.quantized_matmul ins(%a, %b, %z, %z : tensor<4x8xi8>, tensor<8x5xi8>, i32, i32)
          outs(%c : tensor<4x5xi32>) -> tensor<4x5xi32>
      return }""")
    assert (counts(model), left_out(model)) == ({"4x5x8 i8 to i32": 1}, "arith.subi")


def test_a_start_other_than_zero_is_left_out(read):
    assert left_out(read(given("matvec").replace("constant 0.0", "constant 1.0"))) == (
        "C's initial value"
    )


@pytest.mark.parametrize(("written", "value"), [("-3", -3), ("0", 0)])
def test_a_pack_has_its_padding_value(read, written, value):
    text = given("pack_with_padding_value").replace("constant 0", f"constant {written}")
    assert read(text).occurrences[0].workload.operation.padding_value == value


def test_a_padding_value_that_is_an_argument_is_left_out(read):
    text = given("pack_with_padding_value").replace("(%fill", "(%v").replace("(%x", "(%v: i32, %x")
    assert left_out(read(text)) == "the padding value, which is no constant"


def calling(body):
    layer = Function("layer")
    layer.einsum("mk,kn->mn", *[layer.op("tensor.empty() : tensor<4x4xi32>", (4, 4))] * 2)
    bounds = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (1, 2, 8))
    body = body.replace("CALL", "func.call @layer() : () -> ()\n")
    return f"{layer.text()}func.func @main(%n: index) {{ {bounds} {body} return }}"


@pytest.mark.parametrize(
    ("body", "count", "is_noted"),
    [
        ("", 1, False),
        ("CALL CALL CALL", 3, False),
        ("scf.for %i = %c1 to %c8 step %c2 { CALL CALL }", 8, False),
        ("scf.forall (%i, %j) in (2, 3) { CALL } CALL", 7, False),
        ("scf.for %i = %c1 to %n step %c1 { CALL }", 1, True),
    ],
)
def test_calls_and_loops_multiply(read, body, count, is_noted):
    model = read(calling(body))
    assert counts(model) == {"4x4x4": count}
    assert ("how often the body of scf.for runs" in left_out(model)) == is_noted


def test_of_an_executables_variants_one_counts(read):
    target = '#hal.executable.target<"llvm-cpu", "embedded-elf-x86_64">'
    module = f"builtin.module {{ {matmuls((4, 5, 6))} }}"
    variants = "".join(f"hal.executable.variant @{v} target({target}) {{ {module} }}" for v in "ab")
    assert counts(read(f"hal.executable @both {{ {variants} }}")) == {"4x5x6": 1}


def test_sections_may_repeat_names_and_function_picks_one(read):
    parts = [matmuls((4, 5, 6)), matmuls((4, 5, 6), (7, 8, 9)), matmuls((2, 3, 4), name="last")]
    text = "// -----\n".join(parts)
    assert counts(read(text)) == {"4x5x6": 2, "7x8x9": 1, "2x3x4": 1}
    assert counts(read(text, function="@last")) == {"2x3x4": 1}
    with pytest.raises(InputError, match="no function 'lost': it has main, last"):
        read(text, function="lost")
    with pytest.raises(InputError, match=f"line {text.count(chr(10)) + 1}, column 1"):
        read(text + "nonsense")


def test_what_cannot_run_is_counted_and_named_beside_what_can(read, caplog):
    model = read(matmuls((4, 5, 6)) + matmuls((4, 5, 6), name="g", dtype="f16", sums="f32"))
    assert (counts(model), model.refused) == ({"4x5x6": 1}, 1)
    assert left_out(model) == "elsewhere in the file: linalg.contract (line 8)"
    assert "f16 is not supported" in caplog.text


@pytest.mark.parametrize(("retype", "types"), [("bf16", "bf16 to f32"), ("i8", "i8 to i32")])
def test_retype_gives_every_workload_one_type(read, retype, types):
    text = "".join(matmuls((4, 5, 6), name=t, dtype=t, sums="f32") for t in ("f16", "f32"))
    assert counts(read(text, retype=DType(retype))) == {f"4x5x6 {types}": 2}


PLUS = "matmul_then_elementwise"
REFUSED = {
    "it has no matmul, pack or unpack: found no work": "",
    "found addition": re.sub("linalg.matmul.*", "tensor.empty() : tensor<32x32xi32>", given(PLUS)),
    "(line 3): tensor<?x?xi32> has a dynamic shape; replace each ?": given(PLUS).replace(
        "32x32", "?x?"
    ),
    "or as the key retype": given("matvec").replace("bf16", "f16"),
    "limit of 1,000 `// -----` lines": "nonsense" + "\n// -----" * 1001,
    "call each other": calling("func.call @main(%n) : (index) -> ()"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_file_and_cause(read, cause):
    with pytest.raises(InputError, match=rf"mine\.mlir: .*{re.escape(cause)}"):
        read(REFUSED[cause])


def onnx_model(rows=16):
    """Two equal layers, whose weights are written in the two ways that importers have."""
    x, w = f"!torch.vtensor<[1,{rows},64],f32>", "!torch.vtensor<[64,64],f32>"
    weights = "0000803F00000040" * 2048
    constant = 'torch.operator "onnx.Constant"() {{torch.onnx.value = {} : tensor<64x64xf32>}}'
    return f"""module {{
      func.func @net(%x: {x}) -> {x} attributes {{torch.onnx_meta.opset_version = 17 : si64}} {{
        %w = {constant.format("dense_resource<w.1>")} : () -> {w}
        %v = {constant.format(f'dense<"0x{weights}">')} : () -> {w}
        %0 = torch.operator "onnx.MatMul"(%x, %w) : ({x}, {w}) -> {x}
        %1 = torch.operator "onnx.Relu"(%0) : ({x}) -> {x}
        %2 = torch.operator "onnx.MatMul"(%1, %v) : ({x}, {w}) -> {x}
        return %2 : {x}
      }}
    }}\n{{-#
      dialect_resources: {{ builtin: {{
        small: "0x0400000000000000",
        w.1: "0x04000000{weights}"
      }} }}
    #-}}"""


@pytest.mark.slow
def test_iree_lowers_an_onnx_import(read):
    model = read(onnx_model())
    assert (counts(model), left_out(model)) == ({"16x64x64 f32 to f32": 2}, "ReLU (arith.select)")
    with pytest.raises(InputError, match=r"line 5.*fix the sizes of the model's inputs"):
        read(onnx_model(rows="?"))
    with pytest.raises(InputError, match=r"cannot lower.*line 6.*--opset-version 17"):
        read(onnx_model().replace("onnx.Relu", "onnx.Unheard"))


@pytest.mark.slow
def test_iree_lowers_stablehlo_also_from_bytecode(read):
    a, b, c = "tensor<4x6xi32>", "tensor<6x5xi32>", "tensor<4x5xi32>"
    text = f"""func.func @main(%a: {a}, %b: {b}) -> {c} {{
      %c = stablehlo.dot %a, %b : ({a}, {b}) -> {c}
      return %c : {c} }}"""
    parse(text).operation.write_bytecode(bytecode := BytesIO())
    assert counts(read(text)) == counts(read(bytecode.getvalue())) == {"4x5x6": 1}
    with pytest.raises(InputError, match="IREE cannot lower it"):
        read(bytecode.getvalue()[:60])


@pytest.mark.slow
def test_attention_is_two_matmuls(read):
    q, k = "!torch.vtensor<[1,4,16,8],f32>", "!torch.vtensor<[1,4,32,8],f32>"
    model = read(f"""func.func @main(%q: {q}, %k: {k}, %v: {k}) -> {q} {{
      %n = torch.constant.none
      %f = torch.constant.bool false
      %z = torch.constant.float 0.0
      %0 = torch.aten.scaled_dot_product_attention %q, %k, %v, %n, %z, %f, %n, %f : {q}, {k}, {k},
          !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool -> {q}
      return %0 : {q} }}""")
    assert counts(model) == {"4x16x32x8 f32 to f32, b_layout col": 1, "4x16x8x32 f32 to f32": 1}


@pytest.mark.slow
def test_every_stage_of_iree_gives_the_same_workloads(read, tmp_path):
    f = Function()
    x = f.argument(16, 8)
    for _ in range(3):
        x = f.einsum("mk,nk->mn", x, f.argument(8, 8))
    stages, dumps = tmp_path / "stages", tmp_path / "dumps"
    flags = [
        f"--dump-compilation-phases-to={stages}",
        f"--iree-hal-dump-executable-files-to={dumps}",
    ]
    compile_str(f.text(x, f.matmul(4, 24, 8)), extra_args=[*FOR_THE_CPU, *flags])
    by_stage = {path.suffixes[-2][1:]: path for path in stages.iterdir()}
    right = {"16x8x8, b_layout col": 3, "4x24x8": 1}
    for stage in ("abi", "global-optimization", "flow", "stream", "executable-configurations"):
        model = read_model(by_stage[stage])
        assert (counts(model), left_out(model)) == (right, ""), stage
    assert counts(read_model(by_stage["flow"], function="main")) == right
    dumped = {item for path in dumps.glob("*.mlir") for item in counts(read_model(path)).items()}
    assert dumped == {(title, 1) for title in right}
    with pytest.raises(InputError, match="it holds machine code"):
        read_model(by_stage["hal"])
