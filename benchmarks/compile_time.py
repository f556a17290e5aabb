"""How long subsumed matmuls take to compile, with their core code and its check.

Each is the first compile of a process that has imported the instruction sets.

Usage: python benchmarks/compile_time.py [--repeats N]. It exits with 1 if a case is too slow.
"""

import argparse
import gc
import multiprocessing
import sys
import time
from functools import partial
from itertools import product
from statistics import median
from typing import Any

from npubench.compiler.cores.program import native_program
from npubench.compiler.errors import IllegalError
from npubench.compiler.options import Options
from npubench.npu.device import DEVICES, WORD
from npubench.npu.dtypes import DType
from npubench.npu.isa import instruction_set
from npubench.toolchains.defaults.choice import compile_with_defaults
from npubench.workloads.operations import Matmul

LIMIT_S = 0.1
SHAPES = [(13, 19, 17), (1031, 2053, 3079), (4093, 4091, 4079), (4096, 4096, 4096)]
AUTO = {"pack_transpose": "auto", "unpack_transpose": "auto"}
KEYS: list[dict[str, Any]] = [
    {},
    {"pack_transpose": "source", "unpack_transpose": "target"},
    {"pack_transpose": "source", "unpack_transpose": "target", "stride_transfer": True},
    AUTO,
    {"fold_waits": False},
    {"chain_bds": True},
    {"depth_ab": 1, "depth_c": 1},
    {"depth_ab": 4, "depth_c": 4},
    {"l2_m": 512, "l2_n": 512},
    {"l2_m": 512, "l2_n": 512, "distribution": "blocked"},
    {"l2_k": 1024},
    {"l2_layout": "padded"},
    {"l2_layout": "xor"},
    {"a_layout": "col", "b_layout": "col"},
    {"a_layout": "tiled", "b_layout": "tiled", "c_layout": "tiled"},
    {"grid": (1, 1)},
    {"tile": (32, 32, 32)},
    {"tile": (32, 32, 32), **AUTO},
    {"tile": (16, 16, 16)},
    {"tile": (16, 16, 16), **AUTO},
    {"tile": (8, 8, 8)},
]


def measure(shape: tuple[int, int, int], keys: dict[str, Any]) -> tuple[float, str]:
    """Processor seconds, which other work on the machine disturbs least, and the outcome."""
    transposed = [keys.get(layout) == "col" for layout in ("a_layout", "b_layout")]
    matmul = Matmul(*shape, DType.BF16, DType.F32, None, *transposed)
    code = partial(native_program, DEVICES[keys["device"]])
    gc.disable()  # as the toolchain does
    start = time.process_time()
    try:
        outcome = f"{len(compile_with_defaults(matmul, Options(**keys), code).insts) // WORD} words"
    except IllegalError:
        outcome = "illegal"
    return time.process_time() - start, outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="runs a case; the fastest counts")
    repeats = parser.parse_args().repeats
    for device in DEVICES.values():
        instruction_set(device)
    times = []
    # The parent compiles nothing, so each forked worker starts with empty caches.
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for keys in KEYS:
            cases = [
                (min(pool.apply(measure, (s, {**keys, "device": d})) for _ in range(repeats)), d, s)
                for d, s in product(DEVICES, SHAPES)
            ]
            times += [seconds for (seconds, _), _, _ in cases]
            (seconds, outcome), name, shape = max(cases)
            where = f"{name} {'x'.join(map(str, shape))}"
            print(f"{1000 * seconds:5.0f} ms  {where:20} {outcome:14} {keys or 'defaults'}")
    slow = sum(seconds > LIMIT_S for seconds in times)
    print(f"median {1000 * median(times):.0f} ms, slowest {1000 * max(times):.0f} ms")
    print(f"{slow} of {len(times)} cases take over {1000 * LIMIT_S:.0f} ms")
    return int(slow > 0)


if __name__ == "__main__":
    sys.exit(main())
