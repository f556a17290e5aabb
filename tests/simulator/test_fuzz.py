"""Whatever happens to a binary, the simulator gives a result or a clear error."""

import os
from collections import Counter

import pytest

from npubench.npu.errors import FormatError
from npubench.simulator.errors import DeadlockError, SimulationError, UnboundError
from tests.simulator.mutation import run_damaged

RUNS = int(os.environ.get("NPUBENCH_FUZZ_RUNS", "300"))


@pytest.mark.slow
def test_damaged_fields_give_a_result_or_a_clear_error():
    endings = Counter()
    for seed in range(RUNS):
        try:
            run_damaged(seed)
            endings["result"] += 1
        except (FormatError, SimulationError) as error:
            endings[type(error)] += 1
        except Exception as error:
            error.add_note(f"in run_damaged({seed})")
            raise
    # The damage must reach the engine, and not all be refused on the way.
    assert endings["result"] > RUNS // 10
    assert endings[DeadlockError] > RUNS // 20
    assert endings[SimulationError] > RUNS // 10
    assert endings[UnboundError]
