"""What it costs to sample a matmul's machine code, as a ratio to assuming its work.

    python benchmarks/sampling_speed.py XCLBIN INSTS shape=MxNxK dtype=i8 tile=MxNxK block=MxNxK

The binary is timed as it is, and with its programs cut out, so that the keys stand in for them.
Each time is that of a case: loading the design, two launches and their checks. No decoded code is
kept from one round to the next.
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
from npubench.toolchains.prebuilt import Prebuilt
from npubench.workloads.trials import make_trials

ROUNDS = 5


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


def main(xclbin_path, insts_path, *assignments):
    keys = dict(assignment.split("=") for assignment in assignments)
    workload = {"xclbin": xclbin_path, "insts": insts_path, **keys}
    (case,) = plan({"workload": [workload]}, {})[0].cases
    artifact, trials = Prebuilt().build(case), make_trials(case.workload, seed=0)
    bare = without_programs(artifact)
    # In turns, so that a busy machine slows both alike.
    rounds = [
        (seconds(artifact, trials, "sampled"), seconds(bare, trials, "assumed"))
        for _ in range(ROUNDS)
    ]
    sampled, assumed = map(min, zip(*rounds, strict=True))
    print(f"{case.title}: sampled {sampled:.2f} s, {sampled / assumed:.2f} times assumed")


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    with threadpool_limits(1):
        main(*sys.argv[1:])
