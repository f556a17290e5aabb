"""What a sweep will cost, roughly, from the padded sizes of its cases and without compiling."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from npubench.compiler.errors import IllegalError
from npubench.compiler.matmul.defaults import matmul_plans
from npubench.compiler.options import Options
from npubench.host import LIBRARY_BYTES
from npubench.matrix.case import Case
from npubench.matrix.memory import footprint
from npubench.matrix.plan import Group, cases_of
from npubench.workloads.operations import Computation, Matmul
from npubench.workloads.trials import TRIALS_A_SEED

# Rounded from the built-in matrices, on one core of an x86 server with an empty cache.
_START_S = 1.5
_COMPILE_S = {"builtin": 0.03, "prebuilt": 0.0}
_OTHER_COMPILE_S = 30.0  # a guess, for iree-amd-aie
_REFERENCE_S = 0.8
_LOAD_S = 0.03
_LAUNCH_S_A_BYTE = 5e-9
_LAUNCH_S_A_PRODUCT = 1.5e-10
_LAUNCH_S_A_TILE = 5e-5  # of the output

_ROW_BYTES = 300
_RUN_BYTES = 30_000
_UNMERGED_ROW_BYTES = 20_000
_REFERENCE_BYTES = 16_000
_SIMULATION_BYTES = 32_768  # with its design

_PADDING_KEYS = ("device", "grid", "batch_groups", "tile", "l2_m", "l2_n", "l2_k")


@dataclass(frozen=True)
class SweepCost:
    cases: int
    workloads: int
    seconds: float
    result_bytes: int
    peak_bytes: int  # until the run ends, each row is a file
    cache_bytes: int
    memory_bytes: int  # of the largest case, by itself


class _Work(NamedTuple):
    """Of one launch."""

    bytes: int
    products: int
    tiles: int = 0

    @property
    def seconds(self) -> float:
        moving = _LAUNCH_S_A_BYTE * self.bytes
        return moving + _LAUNCH_S_A_PRODUCT * self.products + _LAUNCH_S_A_TILE * self.tiles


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
    launches = 0 if repeat_check is None else TRIALS_A_SEED + repeat_check
    measured = sum(
        len(group.cases) for group in groups if measures(str(group.cases[0].keys["device"]))
    )
    cases = cases_of(groups)
    works = [_padded_work(case) for case in cases] if launches else []
    serial = _START_S + sum(map(_compile_seconds, cases))
    serial += warm_up_s * bool(measured) + sample_s * measured
    parallel = _LOAD_S * len(cases) + launches * sum(work.seconds for work in works)
    references = len(operations) if launches else 0
    parallel += sum(map(_reference_seconds, operations)) if launches else 0
    sizes = {(case.workload, work.bytes) for case, work in zip(cases, works, strict=False)}
    memory = max((footprint(*size, launches - TRIALS_A_SEED).total for size in sizes), default=0)
    return SweepCost(
        cases=len(cases),
        workloads=len(operations),
        seconds=serial + parallel / max(1, min(jobs, len(cases))),
        result_bytes=_RUN_BYTES * bool(cases) + _ROW_BYTES * len(cases),
        peak_bytes=_RUN_BYTES * bool(cases) + _UNMERGED_ROW_BYTES * len(cases),
        cache_bytes=_REFERENCE_BYTES * references
        + _SIMULATION_BYTES * (len(cases) - measured) * bool(launches),
        memory_bytes=LIBRARY_BYTES["rss"] + memory,
    )


def simulated_seconds(group: Group) -> float:
    """On one core. It leaves out padding, so that no change to the compiler moves a shard."""
    operation = group.cases[0].workload.operation
    launching = len(group.cases) * (_LOAD_S + TRIALS_A_SEED * _work(operation).seconds)
    return sum(map(_compile_seconds, group.cases)) + _reference_seconds(operation) + launching


def _compile_seconds(case: Case) -> float:
    return _COMPILE_S.get(str(case.keys["toolchain"]), _OTHER_COMPILE_S)


def _reference_seconds(operation: Computation) -> float:
    return _REFERENCE_S + TRIALS_A_SEED * _work(operation).seconds


def _work(operation: Computation) -> _Work:
    return _Work(sum(operation.tensor_bytes), (operation.operation_count or 0) // 2)


def _padded_work(case: Case) -> _Work:
    operation = case.workload.operation
    if case.keys["toolchain"] == "builtin" and (padded := _PADDED_WORK.get(operation.op)):
        return padded(operation, tuple(map(case.keys.get, _PADDING_KEYS)))
    return _work(operation)


@lru_cache(maxsize=1024)  # the variants of a sweep over strategies share it
def _matmul_work(matmul: Matmul, values: tuple[Any, ...]) -> _Work:
    """By the compiler's plain plan. Where it may choose another, that pads little more."""
    with suppress(IllegalError):
        plan = next(matmul_plans(matmul, Options(**dict(zip(_PADDING_KEYS, values, strict=True)))))
        tiles = prod(plan.padded.output_shape) // prod(plan.tile[:2])
        return _work(plan.padded)._replace(tiles=tiles)
    return _Work(0, 0)


_PADDED_WORK: dict[str, Callable[[Any, tuple[Any, ...]], _Work]] = {"matmul": _matmul_work}
