"""How fast the simulator is, as ratios taken in one run on one thread."""

import resource
import subprocess
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

from npubench.backends.checking import Checker
from npubench.backends.simulated import Simulator
from npubench.matrix.plan import plan
from npubench.npu.device import DEVICES
from npubench.simulator.machine import warm_up
from npubench.toolchains.builtin import Builtin
from npubench.workloads.trials import make_trials

ROUNDS = 3


def seconds(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def build(device, shape):
    workload = {"shape": shape, "dtype": "bf16", "tile": "64x64x64", "device": device}
    (case,) = plan({"workload": [workload]}, {})[0].cases
    return case, Builtin().build(case)


def simulate(artifact, trial):
    """Loads the design, moves the data, and checks the output."""
    checker = Checker(artifact)
    buffers = checker.buffers(trial)
    launch = Simulator().machine(artifact).launch(buffers)
    checker.judge(trial, buffers.__getitem__)
    assert checker.outcome().status == "ok"
    return launch


def against_numpy(device):
    case, artifact = build(device, "2048x2048x2048")
    trial = make_trials(case.workload, seed=0)[0]
    a, b = (operand.astype(np.float32) for operand in trial.inputs)
    # In turns, so that a busy machine slows both alike.
    rounds = [
        (seconds(np.matmul, a, b)[0], seconds(simulate, artifact, trial)[0]) for _ in range(ROUNDS)
    ]
    product, simulation = map(min, zip(*rounds, strict=True))
    print(
        f"{device}: 2048 cubed, moved and checked, takes {simulation:.2f} s: "
        f"{simulation / product:.1f} times numpy's f32 product"
    )


def scaling(device):
    times = []
    for shape in ("512x1024x2048", "5120x1024x2048"):
        case, artifact = build(device, shape)
        trial = make_trials(case.workload, seed=0)[0]
        times.append(min(seconds(simulate, artifact, trial)[0] for _ in range(ROUNDS)))
    print(f"{device}: ten times the work takes {times[1] / times[0]:.1f} times as long")


def timing_only(device):
    _, artifact = build(device, "4096x4096x4096")
    took, timed = seconds(lambda: Simulator().machine(artifact).time(artifact.argument_bytes))
    buffers = [np.ones(size, np.uint8) * 0x3F for size in artifact.argument_bytes]
    full = Simulator().machine(artifact).launch(buffers)
    beyond = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - 3 * sum(
        artifact.argument_bytes
    )
    print(
        f"{device}: 4096 cubed, timing only, takes {took:.2f} s and differs from the full run by "
        f"{abs(timed.latency_us / full.latency_us - 1):.2%}; "
        f"the full run's peak memory is three times the operands {beyond / 1e6:+.0f} MB"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        warm_up()
        with threadpool_limits(1):
            globals()[sys.argv[1]](sys.argv[2])
    else:
        # Each in a process of its own, so that its peak memory is its own.
        for measure in (against_numpy, scaling, timing_only):
            for name in DEVICES:
                subprocess.run([sys.executable, __file__, measure.__name__, name], check=True)
