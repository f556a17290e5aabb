"""How good the default designs are, over the shapes of the shipped models. All times are modelled.

    python benchmarks/defaults.py [EVERY]

It times every default, and tunes every case, or with EVERY a random one in EVERY.
It exits with 1 if a bound is missed.
"""

import sys
import tomllib
from importlib.resources import files
from itertools import permutations, product
from operator import le
from random import Random
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import npubench
from npubench.run.settings import Settings
from npubench.tuning.tune import tune

MODELS = ("llama_3_2_1b_decode", "llama_3_2_1b_prefill", "bert_base", "vit_base")
MEAN_BOUND, WORST_BOUND, ORDER_BOUND = 1.10, 1.25, 1.15


def cases():
    shapes = {}
    for model in MODELS:
        matrix = tomllib.loads((files("npubench.matrix_configs") / f"{model}.toml").read_text())
        shapes |= {each["shape"]: each.get("b_layout", "row") for each in matrix["workload"]}
    return [
        {"shape": shape, "b_layout": layout, "dtype": dtype, "device": device}
        for (shape, layout), dtype, device in product(
            shapes.items(), ("bf16", "i8"), ("npu1", "npu4")
        )
    ]


def flags(device, results):
    return {"backend": "sim", "timing_only": True, "profile": device, "results": results}


def sizes(shape):
    return [1, *map(int, shape.split("x"))][-4:]


def worst_inversion(cases, results):
    """The largest ratio of a shape's time to that of one at least as large in every size."""
    pairs = []
    for device in dict.fromkeys(case["device"] for case in cases):
        matrix = {"workload": [case for case in cases if case["device"] == device]}
        rows = npubench.run(matrix, **flags(device, results))
        assert (rows.status == "ok").all(), list(rows.detail)
        pairs += [
            (small.latency_us / large.latency_us, f"{small.workload} to {large.shape} on {device}")
            for small, large in permutations(rows.itertuples(), 2)
            if small.dtype == large.dtype and all(map(le, sizes(small.shape), sizes(large.shape)))
        ]
    return max(pairs)


def against_tune(case, results):
    (tuned,) = tune(Settings({"workload": [case]}, **flags(case["device"], results)), "latency_us")
    ratio = tuned.default.latency_us / tuned.best.latency_us
    print(f"{ratio:.3f}  {tuned.best.workload} on {case['device']}", flush=True)
    return ratio


def main(every=1):
    all_cases = cases()
    with TemporaryDirectory() as results:
        inversion, where = worst_inversion(all_cases, results)
        print(
            f"A smaller shape takes at most {inversion:.3f} of a larger one's time: {where}",
            flush=True,
        )
        # A fixed step through the cases could meet only one device or type.
        chosen = Random(0).sample(all_cases, -(-len(all_cases) // every))
        ratios = [against_tune(case, results) for case in chosen]
    mean, worst = geometric_mean(ratios), max(ratios)
    print(
        f"Default over tuned, in {len(ratios)} of {len(all_cases)} cases: "
        f"{mean:.3f} in geometric mean, and {worst:.3f} at worst"
    )
    return mean > MEAN_BOUND or worst > WORST_BOUND or inversion > ORDER_BOUND


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
