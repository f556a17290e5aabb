"""Functions that are no single operation."""

import numpy as np
import pytest

from npubench.errors import InputError
from npubench.workloads.check import Arithmetic, check, poison
from npubench.workloads.reader import from_text
from npubench.workloads.trials import make_trials

BIASED = """func.func @f(%a: tensor<8x512xbf16>, %b: tensor<512x8xbf16>, %c: tensor<8x8xf32>)
    -> tensor<8x8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8x8xf32>
  %p = linalg.matmul ins(%a, %b : tensor<8x512xbf16>, tensor<512x8xbf16>)
      outs(%zeros : tensor<8x8xf32>) -> tensor<8x8xf32>
  %r = arith.addf %p, %c : tensor<8x8xf32>
  return %r : tensor<8x8xf32>
}"""
LOGARITHM = """func.func @f(%a: tensor<64xf32>) -> tensor<64xf32> {
  %r = math.log %a : tensor<64xf32>
  return %r : tensor<64xf32>
}"""


def load(text):
    return from_text(text, "mine.mlir", any_dispatch=True)


def test_a_right_result_passes_and_a_forgotten_bias_does_not():
    for trial in make_trials(load(BIASED), seed=0):
        a, b, c = (x.astype(np.float64) for x in trial.inputs)
        assert check(trial, (a @ b + c).astype(np.float32), Arithmetic()).ok
        assert not check(trial, (a @ b).astype(np.float32), Arithmetic()).ok
        assert check(trial, poison(trial), Arithmetic()).wrong == 64


def test_a_functions_own_nans_pass_and_the_poison_does_not():
    for trial in make_trials(load(LOGARITHM), seed=0):
        with np.errstate(invalid="ignore"):
            actual = np.log(trial.inputs[0])
        assert np.isnan(actual).any() and check(trial, actual, Arithmetic()).ok
        assert check(trial, poison(trial), Arithmetic()).wrong == 64


def test_it_is_known_by_its_text_without_comments_and_spacing():
    def digest(text):
        return load(text).operation.digest

    assert digest(BIASED) == digest("// note\n" + BIASED.replace("  ", "\t"))
    assert digest(BIASED) != digest(BIASED.replace("addf", "subf"))


def test_a_function_may_call_private_ones_whose_floats_then_count():
    helper = LOGARITHM.replace("@f", "private @helper")
    caller = LOGARITHM.replace("math.log %a :", "call @helper(%a) : (tensor<64xf32>) ->")
    workload = load(helper + caller)
    assert workload.function_name == "f"
    assert workload.operation.precision == load(LOGARITHM).operation.precision == "bf16"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LOGARITHM.replace("64x", "?x"), "dynamic shape"),
        (LOGARITHM.replace("f32", "f64"), "f64 is not supported"),
        (LOGARITHM.replace("math.log", "math.nothing"), "line 2"),
        ("func.func @f(%a: tensor<4xi8>) { return }", "must return a result"),
    ],
)
def test_what_cannot_be_launched_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        load(text)
