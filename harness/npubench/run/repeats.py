"""The further checked launches that `--repeat-check` asks for."""

from itertools import cycle, islice

from npubench.errors import InputError
from npubench.workloads.trials import Trial, make_trials
from npubench.workloads.workload import Workload

_MOST = 1_000_000
# References are computed before the first launch. Beyond this size, the inputs come round again.
_MOST_BYTES = 2**29
_TRIALS_A_SEED = 2
_SEED_STEP = 2**40  # far from the seeds that people choose


def require_valid(repeats: int) -> None:
    if not 0 <= repeats <= _MOST:
        raise InputError(f"--repeat-check must be from 0 to {_MOST:,}, not {repeats}")


def repeat_bytes(workload: Workload, repeats: int) -> int:
    return _seeds(workload, repeats) * _bytes_a_seed(workload)


def repeat_trials(workload: Workload, seed: int, repeats: int) -> list[Trial]:
    seeds = (seed + _SEED_STEP * (i + 1) for i in range(_seeds(workload, repeats)))
    fresh = [trial for other in seeds for trial in make_trials(workload, other)]
    return list(islice(cycle(fresh), repeats))


def _seeds(workload: Workload, repeats: int) -> int:
    return min(-(-repeats // _TRIALS_A_SEED), max(1, _MOST_BYTES // _bytes_a_seed(workload)))


def _bytes_a_seed(workload: Workload) -> int:
    return _TRIALS_A_SEED * sum(workload.operation.tensor_bytes)
