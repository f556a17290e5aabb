"""Scores a design: compiles it, which prunes the illegal, and times it without data."""

import time
from collections.abc import Iterable
from concurrent.futures import Executor, Future
from dataclasses import asdict, dataclass, fields
from math import inf, prod
from typing import Any

from npubench.backends.simulated import Simulator
from npubench.matrix.case import Case
from npubench.matrix.keys import Keys
from npubench.npu.counts import Counts
from npubench.simulator.errors import SimulationError
from npubench.simulator.machine import FirstLaunch, Machine
from npubench.toolchains.building import Built, Toolchains, build

COUNTED = tuple(field.name for field in fields(Counts))
SIMULATED = ("latency_us", "bytes_read", "bytes_written", "bank_conflicts")

# Effort is counted, not timed, so that a search is the same on every machine. Its unit is the
# work of compiling and loading a small design.
_REFUSAL = 0.05
_TRIPS_PER_UNIT = 25_000
_OPERATIONS_PER_UNIT = 3_000  # for compiling, and again for timing
_MOST_EFFORT = 8  # times that of a listed case: so many more trips never win


@dataclass(frozen=True)
class Scored:
    case: Case
    keys: Keys  # with every default resolved
    launch_hash: str
    score: tuple[float, ...]  # the column, and then what breaks its ties


class Scorer:
    def __init__(self, column: str, toolchains: Toolchains, simulator: Simulator, pool: Executor):
        self._column, self._toolchains = column, toolchains
        self._simulator, self._pool = simulator, pool
        self.by_case: dict[str, Scored | None] = {}
        self._by_launch: dict[str, tuple[float, ...] | None] = {}
        self.effort = 0.0
        self._effort_limit = inf
        self.deadline = inf  # on the monotonic clock; after it, no further design is scored
        self.was_cut_short = False

    def score(self, cases: Iterable[Case]) -> list[Scored | None]:
        """None for a case that is illegal, fails, or would cost far more than the first."""
        cases = list(cases)
        new = {case.case_id: case for case in cases if case.case_id not in self.by_case}
        self.by_case |= dict.fromkeys(new)
        pending, timings = [], {}
        for result in (build(case, self._toolchains) for case in new.values() if self.has_time()):
            if not isinstance(result, Built):
                self.effort += _REFUSAL
                continue
            compiling, timing = _efforts(result)
            self.effort += compiling
            launch = result.artifact.launch_hash
            if timing <= self._effort_limit:
                pending.append((result.case, result.keys, launch))
                if launch not in self._by_launch and launch not in timings:
                    self.effort += timing
                    timings[launch] = self._start_timing(result)
        self._by_launch |= {key: each.result() if each else None for key, each in timings.items()}
        for case, keys, launch in pending:
            if score := self._by_launch[launch]:
                self.by_case[case.case_id] = Scored(case, keys, launch, score)
        return [self.by_case[case.case_id] for case in cases]

    def has_time(self) -> bool:
        is_late = time.monotonic() > self.deadline
        self.was_cut_short |= is_late
        return not is_late

    def limit_effort(self) -> None:
        """To be called once the listed cases are scored, none of which is ever passed over."""
        self._effort_limit = _MOST_EFFORT * max(1.0, self.effort / len(self.by_case))

    def _start_timing(self, built: Built) -> Future[tuple[float, ...] | None] | None:
        """Only the engine runs without the GIL, so only its part is left to another thread."""
        if not self.has_time():
            return None
        try:
            machine = self._simulator.machine(built.artifact, only_counts=True)
            first = machine.interpret(built.artifact.argument_bytes)
        except SimulationError:
            return None
        return self._pool.submit(self._figures, built, machine, first)

    def _figures(
        self, built: Built, machine: Machine, first: FirstLaunch
    ) -> tuple[float, ...] | None:
        try:
            launch = machine.time_under(first, machine.profile)
        except SimulationError:
            return None
        figures = asdict(built.counts) | {name: getattr(launch, name) for name in SIMULATED}
        return figures[self._column], launch.latency_us, built.counts.control_words


def _efforts(built: Built) -> tuple[float, float]:
    """Of compiling a design, and of timing it."""
    tile: Any = built.keys.get("tile")
    trips = prod(built.artifact.padded_shape) / prod(tile) if tile else 0
    control = 0.5 + built.counts.instructions / _OPERATIONS_PER_UNIT
    return control, control + trips / _TRIPS_PER_UNIT
