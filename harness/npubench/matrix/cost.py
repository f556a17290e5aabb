"""What a sweep will cost, roughly, from the sizes of its workloads and without compiling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from npubench.matrix.plan import Group
from npubench.workloads.operations import Computation

# Rounded from the built-in matrices, on one core of an x86 server with an empty cache.
_START_S = 3.0
_COMPILE_S = {"builtin": 0.03, "prebuilt": 0.0}
_OTHER_COMPILE_S = 30.0  # a guess, for iree-amd-aie
_REFERENCE_S = 0.8
_LOAD_S = 0.03
_LAUNCH_S_A_BYTE = 5e-9
_LAUNCH_S_A_PRODUCT = 1.5e-10
_TRIALS = 2

_ROW_BYTES = 300
_RUN_BYTES = 30_000
_UNMERGED_ROW_BYTES = 20_000
_REFERENCE_BYTES = 16_000
_SIMULATION_BYTES = 4096


@dataclass(frozen=True)
class SweepCost:
    cases: int
    workloads: int
    seconds: float
    result_bytes: int
    peak_bytes: int  # until the run ends, each row is a file
    cache_bytes: int


def estimate(
    groups: Sequence[Group],
    jobs: int,
    repeat_check: int | None,
    measures: Callable[[str], bool],
    warm_up_s: float,
    sample_s: float,
) -> SweepCost:
    """`repeat_check` is None if nothing is checked."""
    operations = {group.cases[0].workload.operation for group in groups}
    launches = 0 if repeat_check is None else _TRIALS + repeat_check
    measured = sum(
        len(group.cases) for group in groups if measures(str(group.cases[0].keys["device"]))
    )
    cases = sum(len(group.cases) for group in groups)
    serial = _START_S + sum(map(_compile_seconds, groups))
    serial += warm_up_s * bool(measured) + sample_s * measured
    parallel = sum(_launch_seconds(group, launches) for group in groups)
    references = len(operations) if launches else 0
    parallel += sum(map(_reference_seconds, operations)) if launches else 0
    return SweepCost(
        cases=cases,
        workloads=len(operations),
        seconds=serial + parallel / max(1, min(jobs, cases)),
        result_bytes=_RUN_BYTES * bool(cases) + _ROW_BYTES * cases,
        peak_bytes=_RUN_BYTES * bool(cases) + _UNMERGED_ROW_BYTES * cases,
        cache_bytes=_REFERENCE_BYTES * references
        + _SIMULATION_BYTES * (cases - measured) * bool(launches),
    )


def simulated_seconds(group: Group) -> float:
    """On one core."""
    reference = _reference_seconds(group.cases[0].workload.operation)
    return _compile_seconds(group) + reference + _launch_seconds(group, _TRIALS)


def _compile_seconds(group: Group) -> float:
    toolchains = (str(case.keys["toolchain"]) for case in group.cases)
    return sum(_COMPILE_S.get(toolchain, _OTHER_COMPILE_S) for toolchain in toolchains)


def _reference_seconds(operation: Computation) -> float:
    return _REFERENCE_S + _TRIALS * _one_pass_seconds(operation)


def _launch_seconds(group: Group, launches: int) -> float:
    operation = group.cases[0].workload.operation
    return len(group.cases) * (_LOAD_S + launches * _one_pass_seconds(operation))


def _one_pass_seconds(operation: Computation) -> float:
    products = (operation.operation_count or 0) // 2
    return _LAUNCH_S_A_BYTE * sum(operation.tensor_bytes) + _LAUNCH_S_A_PRODUCT * products
