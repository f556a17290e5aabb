"""What it costs to sample a matmul's machine code, as a ratio to assuming its work.

A design is timed as it is, and with its programs cut out. Each time is that of a case: loading the
design, two launches and their checks. No decoded code is kept from one round to the next.

The arguments are a workload's keys, as KEY=VALUE. Another compiler's binary needs `xclbin`,
`insts`, and also `tile` and `block`, which stand in for its programs.
"""

import sys
import time
from dataclasses import replace

from threadpoolctl import threadpool_limits

from npubench.backends.interface import Lineup
from npubench.backends.simulated import Simulator
from npubench.matrix.plan import plan
from npubench.npu import cdo, pdi, xclbin
from npubench.npu.device import DEVICES
from npubench.npu.isa import instruction_set
from npubench.npu.registers import Role, locate
from npubench.simulator.load.programs import program_of
from npubench.toolchains.building import Toolchains, build
from npubench.workloads.trials import make_trials

ROUNDS = 5
OURS = [
    {"shape": "1024x1024x1024", "device": device, "dtype": dtype, "kernel": kernel}
    for device, dtype, kernel in (
        ("npu1", "bf16", "native"),
        ("npu1", "i8", "native"),
        ("npu4", "bf16", "native_bfp16"),
        ("npu4", "i8", "native"),
    )
]
OURS.append({**OURS[1], "grid": "1x1"})  # where no other core shares the sample


def without_programs(artifact):
    partition = xclbin.decode(artifact.xclbin)
    commands = cdo.decode(pdi.unwrap(partition.pdi))
    kept = [command for command in commands if locate(command.address).role is not Role.PROGRAM]
    image = pdi.wrap(cdo.encode(kept))
    return replace(artifact, xclbin=xclbin.encode(partition._replace(pdi=image)))


def seconds(artifact, trials, core_check):
    program_of.cache_clear()
    instruction_set(DEVICES[artifact.keys["device"]]).decode_slot.cache_clear()
    start = time.process_time()
    ((_, outcome),) = Simulator().execute([Lineup(trials, {artifact: "case"})], jobs=1)
    took = time.process_time() - start
    assert (outcome.status, outcome.figures["core_check"]) == ("ok", core_check), outcome.detail
    return took


def measure(workload):
    (case,) = plan({"workload": [workload]}, {})[0].cases
    artifact, trials = build(case, Toolchains()).artifact, make_trials(case.workload, seed=0)
    bare = without_programs(artifact)
    # In turns, so that a busy machine slows both alike.
    rounds = [
        (seconds(artifact, trials, "sampled"), seconds(bare, trials, "assumed"))
        for _ in range(ROUNDS)
    ]
    sampled, assumed = map(min, zip(*rounds, strict=True))
    title = f"{artifact.keys['device']}, {case.title}" + " on one core" * ("grid" in workload)
    print(f"{title}: sampled takes {sampled:.2f} s, {sampled / assumed:.2f} times assumed")


if __name__ == "__main__":
    given = dict(assignment.split("=") for assignment in sys.argv[1:])
    with threadpool_limits(1):
        for workload in [given] if given else OURS:
            measure(workload)
