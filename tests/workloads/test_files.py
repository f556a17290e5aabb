"""MLIR as people write it."""

import re
from dataclasses import replace

import numpy as np
import pytest

from npubench.errors import InputError
from npubench.npu.dtypes import DType
from npubench.workloads.operations import Matmul, Pack
from npubench.workloads.reader import from_file, from_text
from npubench.workloads.trials import make_trials
from tests.workloads import models

MATMUL = """\
!A = tensor<8x8xi8>
!B = tensor<8x8xi8>
!C = tensor<8x8xi32>
func.func @f(%a: !A, %b: !B) -> !C {
  %zero = arith.constant 0 : i32
  %empty = tensor.empty() : !C
  %c = linalg.fill ins(%zero : i32) outs(%empty : !C) -> !C
  %r = linalg.matmul ins(%a, %b : !A, !B) outs(%c : !C) -> !C
  return %r : !C
}
"""
PACK = """\
func.func @f(%a: tensor<8x6xi32>) -> tensor<2x6x4xi32> {
  %e = tensor.empty() : tensor<2x6x4xi32>
  %r = linalg.pack %a inner_dims_pos = [0] inner_tiles = [4] into %e
      : tensor<8x6xi32> -> tensor<2x6x4xi32>
  return %r : tensor<2x6x4xi32>
}
"""
SQUARE = Matmul(8, 8, 8, DType.I8, DType.I32)
TILED = Pack("pack", (8, 6), DType.I32, (4,), (0,))


def edit(text, *replacements):
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    return text


def generic(a="m, k", b="k, n", c="m, n"):
    maps = ", ".join(f"affine_map<(k, m, n) -> ({indices})>" for indices in (a, b, c))
    attributes = f'indexing_maps = [{maps}], iterator_types = ["reduction", "parallel", "parallel"]'
    body = """{
    ^bb0(%x: i8, %y: i8, %sum: i32):
      %wx = arith.extsi %x : i8 to i32
      %wy = arith.extsi %y : i8 to i32
      %product = arith.muli %wy, %wx : i32
      %next = arith.addi %product, %sum : i32
      linalg.yield %next : i32
    }"""
    return edit(
        MATMUL,
        ("linalg.matmul", f"linalg.generic {{{attributes}}}"),
        ("outs(%c : !C)", f"outs(%c : !C) {body}"),
    )


def then(lines, result="!C"):
    """The matmul, followed by lines that give %last."""
    return edit(
        MATMUL, ("return %r : !C", f"{lines}\n return %last : {result}"), ("!C {", f"{result} {{")
    )


def elementwise(body):
    same = "affine_map<(i, j) -> (i, j)>"
    lines = f"""%e = tensor.empty() : tensor<8x8xi16>
      %last = linalg.generic
          {{indexing_maps = [{same}, {same}], iterator_types = ["parallel", "parallel"]}}
          ins(%r : !C) outs(%e : tensor<8x8xi16>) {{
        ^bb0(%x: i32, %unused: i16):
          {body}
          linalg.yield %y : i16
      }} -> tensor<8x8xi16>"""
    return then(lines, "tensor<8x8xi16>")


C_FIRST = edit(MATMUL, ("%a: !A, %b: !B", "%given: !C, %b: !B, %a: !A"), ("s(%c", "s(%given"))
ACCEPTED = {
    "arguments in any order": (C_FIRST, SQUARE),
    "uninitialised": (edit(MATMUL, ("outs(%c", "outs(%empty")), SQUARE),
    "constant zeros": (re.sub("linalg.fill.*", "arith.constant dense<0> : !C", MATMUL), SQUARE),
    "generic with B first": (generic("n, k", "m, k"), replace(SQUARE, b_transposed=True)),
    "transposed result": (
        generic(c="n, m"),
        replace(SQUARE, a_transposed=True, b_transposed=True),
    ),
    "old transpose in a named module": (
        edit(
            MATMUL,
            ("matmul", "matmul_transpose_a"),
            ("func.func", "module @mine { func.func"),
            ("\n}", "\n}}"),
        ),
        replace(SQUARE, a_transposed=True),
    ),
    "generic narrowing": (
        elementwise("%y = arith.trunci %x : i32 to i16"),
        replace(SQUARE, out_dtype=DType.I16),
    ),
    "narrow result type": (
        edit(MATMUL, ("i8", "bf16"), ("i32", "bf16"), ("t 0", "t 0.0")),
        replace(SQUARE, dtype=DType.BF16, out_dtype=DType.BF16),
    ),
}


@pytest.mark.parametrize(("text", "operation"), ACCEPTED.values(), ids=ACCEPTED)
@pytest.mark.slow
def test_the_reference_computes_what_the_file_was_read_as(text, operation):
    workload = from_text(text, "mine.mlir")
    assert workload.operation == operation
    for trial in make_trials(workload, seed=1):
        np.testing.assert_array_equal(trial.expected, models.product(operation, trial.inputs))


@pytest.mark.parametrize(
    ("text", "operation"),
    [
        (edit(PACK, ("linalg.pack", "tensor.pack")), TILED),
        (edit(PACK, ("i32>) ->", "i32>, %e: tensor<2x6x4xi32>) ->"), ("%e =", "%spare =")), TILED),
        (edit(MATMUL, ("func.func", "util.func public"), ("return", "util.return")), SQUARE),
        (
            edit(MATMUL, ("matmul", "batch_matmul_transpose_b"), ("<8x", "<2x8x")),
            replace(SQUARE, batch=2, b_transposed=True),
        ),
    ],
)
def test_other_spellings(text, operation):
    assert from_text(text, "mine.mlir").operation == operation


def test_a_pack_into_a_constant_has_a_reference():
    workload = from_text(edit(PACK, ("tensor.empty()", "arith.constant dense<0>")), "mine.mlir")
    trial = make_trials(workload, seed=0)[0]
    np.testing.assert_array_equal(trial.expected, models.packed(TILED, *trial.inputs))


REFUSED = [
    ("", "found nothing"),
    (edit(MATMUL, ("%c = linalg.fill", "%c = linalg.fil")), "line 7, column 8: custom op"),
    (edit(MATMUL, ("!B = tensor<8", "!B = tensor<4")), "line 8, column 8"),
    (edit(MATMUL, ("!A = tensor<8", "!A = tensor<${M}")), "replace ${M}"),
    (edit(PACK, ("linalg.pack", "iree_linalg_ext.pack")), "Write `linalg.pack %source"),
    (edit(MATMUL, ("!A = tensor<8", "!A = tensor<?")), "tensor<?x8xi8> has a dynamic shape"),
    (edit(MATMUL, ("i8", "f32")), "a matmul of f32 cannot give i32"),
    (edit(MATMUL, ("i8", "i4")), "i4 is not supported"),
    (edit(MATMUL, ("!B = tensor<8x8xi8", "!B = tensor<8x8xi16")), "A is i8 and B is i16"),
    ("func.func @f(%a: memref<4xi8>) { return }", "memref<4xi8> is not supported"),
    ("func.func private @f()", "must have a body"),
    (edit(MATMUL, ("func.func", "func.func private")), "must be public"),
    (MATMUL + edit(PACK, ("@f", "@g")), "func.func (line 4), func.func (line 11)"),
    (re.sub("linalg.matmul.*", "arith.addi %c, %c : !C", MATMUL), "found arith.addi (line 8)"),
    (then("%last = linalg.matmul ins(%a, %b : !A, !B) outs(%r : !C) -> !C"), "more than one"),
    (then("%last = arith.addi %r, %r : !C"), "arith.addi (line 9) is fused with linalg.matmul"),
    (elementwise("%s = arith.muli %x, %x : i32 %y = arith.trunci %s : i32 to i16"), "is fused"),
    (edit(MATMUL, ("return %r", "return %c")), "must return the result"),
    (edit(MATMUL, ("constant 0", "constant 1")), "the NPU starts from zero"),
    (edit(MATMUL, ("ins(%a, %b", "ins(%a, %a")), "a function argument of its own"),
    (edit(MATMUL, ("%b: !B", "%b: !B, %extra: !B")), "argument 3 is not used"),
    (edit(MATMUL, ("matmul", "matmul {cast = #linalg.type_fn<cast_unsigned>}")), "unsigned inputs"),
    (edit(generic(), ("addi", "subi")), "found linalg.generic (line 8)"),
    (edit(generic(), ("%wy, %wx", "%wx, %wx")), "found linalg.generic (line 8)"),
    (edit(generic(), ("%product, %sum", "%product, %wx")), "found linalg.generic (line 8)"),
    (generic(b="m, n"), "found linalg.generic (line 8)"),
    (generic(c="m, k"), "found linalg.generic (line 8)"),
    (generic(a="m, 7 - k"), "found linalg.generic (line 8)"),
    (edit(PACK, ("<8x", "<1x1x1x8x"), ("<2x", "<1x1x1x2x"), ("[0]", "[3]")), "rank 5"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_a_refusal_names_file_and_cause(text, cause):
    with pytest.raises(InputError, match=rf"(?s)^mine\.mlir: .*{re.escape(cause)}"):
        from_text(text, "mine.mlir")


def test_a_file_saved_on_windows_is_the_same_workload(tmp_path):
    path = tmp_path / "mon modèle.mlir"
    path.write_text(MATMUL, encoding="utf-8-sig", newline="\r\n")
    assert from_file(path) == from_text(MATMUL, "clean")


def test_unreadable_files_are_named(tmp_path):
    (tmp_path / "wide.mlir").write_text(MATMUL, encoding="utf-16")
    for path in (tmp_path / "missing.mlir", tmp_path, tmp_path / "wide.mlir"):
        with pytest.raises(InputError, match=re.escape(str(path))):
            from_file(path)
