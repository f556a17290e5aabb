"""How the simulator's processor time and memory grow with a matmul, on one thread."""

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

ROUNDS = 2


def seconds(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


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
        warm_up(cores=True)
        with threadpool_limits(1):
            globals()[sys.argv[1]](sys.argv[2])
    else:
        # Each in a process of its own, so that its peak memory is its own.
        for measure in (scaling, timing_only):
            for name in DEVICES:
                subprocess.run([sys.executable, __file__, measure.__name__, name], check=True)
