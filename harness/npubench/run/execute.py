"""The way of a case on this machine: it gets its back end, and is built, launched and checked.

Cases go in batches, each in three phases: compile, compute the references, launch. The phases
never overlap, so no time that one of them records includes another's work.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from os import fspath

from rich.filesize import decimal
from threadpoolctl import threadpool_limits

from npubench.backends.choice import Backends, Destination
from npubench.backends.interface import Lineup, Outcome
from npubench.backends.simulated import Simulator
from npubench.cache import cache_limit
from npubench.errors import blame
from npubench.host import Provenance, free_memory, provenance, usable_cores
from npubench.matrix.case import Case
from npubench.matrix.keys import KEYS
from npubench.matrix.memory import footprint
from npubench.matrix.plan import Group, plan
from npubench.run.settings import Settings
from npubench.source import source_digest, was_edited
from npubench.status import Status
from npubench.toolchains.building import (
    Built,
    Refused,
    Toolchains,
    build,
    build_and_remember,
    default_variant,
    recall_build,
)
from npubench.toolchains.interface import Artifact
from npubench.workloads.trials import Trial, make_trials
from npubench.workloads.workload import Workload

# So that rows keep arriving, a batch ends before the next workload once it has a workload for each
# job, or this many cases.
_BATCH_CASES = 256
# It ends within a workload only at this many, since the references must then be computed again.
_MOST_CASES = 4096
# Or after this much compiling, unless its variants are to be timed in turns on an NPU.
_MOST_SECONDS = 20
# The two bounds on cases, in bytes: on the tensors and binaries together, and the binaries alone.
_BATCH_BYTES = 2**30
_ALWAYS_TRIED_BYTES = 2**28  # free memory is not known more exactly

Announce = Callable[[str], None]  # is told what is going on, for a progress display

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finished:
    """`is_default`: every key that its group sweeps has the value it gets when left out."""

    build: Built | Refused
    is_default: bool
    outcome: Outcome
    simulated_because: str | None
    provenance: Provenance  # of the machine that did the work


@dataclass(frozen=True)
class _Variant:
    build: Built | Refused
    is_default: bool
    destination: Destination

    def finished(self, outcome: Outcome) -> Finished:
        outcome = outcome.adding(self.destination.backend.figures)
        because = self.destination.simulated_because
        return Finished(self.build, self.is_default, outcome, because, provenance())


@dataclass
class _Batch:
    """Variants by workload and by launch.

    Equal launches are simulated once. An NPU times each for itself, which shows its noise.
    """

    jobs: int
    started: float = field(default_factory=time.monotonic)
    launches: dict[Workload, dict[Hashable, Artifact]] = field(default_factory=dict)
    twins: dict[Artifact, list[_Variant]] = field(default_factory=lambda: defaultdict(list))
    size: int = 0
    workload_bytes: int = 0
    largest_bytes: int = 0  # of one case
    binary_bytes: int = 0

    def add(self, variant: _Variant, built: Built, memory: int) -> None:
        workload, artifact = built.case.workload, built.artifact
        if workload not in self.launches:
            self.launches[workload] = {}
            self.workload_bytes += memory
        self.largest_bytes = max(self.largest_bytes, memory)
        launch = artifact if variant.destination.is_npu else artifact.launch_hash
        self.twins[self.launches[workload].setdefault(launch, artifact)].append(variant)
        self.size += 1
        self.binary_bytes += len(artifact.xclbin) + len(artifact.insts)

    def has_room_for(self, workload: Workload, is_npu: bool, memory: int) -> bool:
        if not self.size:
            return True
        is_overdue = time.monotonic() - self.started > _MOST_SECONDS
        if is_overdue and not (is_npu and workload in self.launches):
            return False
        if workload in self.launches:
            return self.size < _MOST_CASES and self.binary_bytes < _BATCH_BYTES
        return (
            len(self.launches) < self.jobs
            and self.size < _BATCH_CASES
            and self.workload_bytes + memory + self.binary_bytes < _BATCH_BYTES
        )

    def case_ids(self, workload: Workload, is_npu: bool) -> dict[Artifact, str]:
        firsts = {a: self.twins[a][0] for a in self.launches[workload].values()}
        return {
            artifact: first.build.case.case_id
            for artifact, first in firsts.items()
            if first.destination.is_npu == is_npu
        }


class Executor:
    def __init__(self, settings: Settings, backends: Backends | None = None) -> None:
        cache_limit()  # found later, a bad one would fail every row
        profile = None if settings.profile is None else fspath(settings.profile)
        simulator = Simulator(
            profile, settings.jitter, not settings.timing_only, settings.execute_cores
        )
        self.settings, self.toolchains = settings, Toolchains()
        self.backends = backends or Backends(settings.backend, simulator, settings.xrt)
        self._foreseen: dict[Workload, Future[list[Trial]]] = {}
        with blame("--device"):
            self._device = settings.device and KEYS["device"].kind.parse(settings.device)

    @cached_property
    def jobs(self) -> int:
        return self.settings.jobs or usable_cores()

    def default_device(self) -> str:
        return str(self._device or self.backends.default_device())

    def plan(self) -> list[Group]:
        settings = self.settings
        return plan(
            settings.matrix,
            settings.set or {},
            settings.case_ids,
            self.default_device,
            settings.compilers,
        )

    def require(self, cases: Sequence[Case]) -> None:
        """Raises UnavailableError, before any work, if something that they need is missing."""
        self._require_workable(cases)
        if (hardware := self.backends.hardware) and self.backends.needs_npu:
            for case in cases:
                if case.keys["device"] == hardware.npu.device:
                    self.toolchains.require_for_npu(case)

    def _require_workable(self, cases: Sequence[Case]) -> None:
        if not self.settings.timing_only:
            for workload in {case.workload for case in cases}:
                with blame(workload.origin):
                    workload.operation.require_checkable()
        self.toolchains.require(cases)

    def run(self, groups: Sequence[Group], announce: Announce) -> Generator[Finished, None, None]:
        """Yields every case once, as it finishes."""
        batch = _Batch(self.jobs)
        with threadpool_limits(1, "blas"):
            for variant in (each for group in groups for each in self._variants(group, announce)):
                if isinstance(built := variant.build, Refused):
                    yield variant.finished(Outcome(built.status, built.detail))
                elif outcome := self._without_launch(built, variant.destination):
                    yield variant.finished(outcome)
                else:
                    workload, memory = built.case.workload, self._memory(built)
                    if not batch.has_room_for(workload, variant.destination.is_npu, memory):
                        yield from self._launch(batch, announce)
                        batch = _Batch(self.jobs)
                    batch.add(variant, built, memory)
            if batch.size:
                yield from self._launch(batch, announce)

    @contextmanager
    def foreseeing(self, workload: Workload) -> Iterator[None]:
        """While the block does work that nobody times, computes references for the next `run`."""
        pool, self._foreseen = ThreadPoolExecutor(1), {}
        if footprint(workload, 0, self.settings.repeat_check).total < free_memory() // 2:
            self._foreseen[workload] = pool.submit(self._trials, workload)
        pool.shutdown(wait=False)
        yield
        wait(self._foreseen.values())

    def _variants(self, group: Group, announce: Announce) -> Iterator[_Variant]:
        defaults = default_variant(group, self.toolchains, self._uses_cache)
        for case in group.cases:
            announce(f"compiling {case.title}")
            why_not_runnable = partial(self.toolchains.for_case(case).why_not_runnable, case)
            destination = self.backends.choose(str(case.keys["device"]), why_not_runnable)
            if not self._uses_cache or destination.is_npu:
                result = build(case, self.toolchains)
            else:
                result = self._simulated_before(case) or build_and_remember(case, self.toolchains)
            is_default = all(result.keys.get(key) == defaults.get(key) for key in group.swept)
            yield _Variant(result, is_default, destination)

    def _simulated_before(self, case: Case) -> Built | None:
        """A design that has to be launched is compiled anew."""
        built = recall_build(case, self.toolchains)
        return built if built and self._recall(built) else None

    def _recall(self, built: Built) -> Outcome | None:
        key = self._trials_key(built.case.workload)
        return self.backends.simulator.recall(built.artifact, key) if key else None

    def _without_launch(self, built: Built, destination: Destination) -> Outcome | None:
        if refusal := destination.refusal():
            return refusal
        if not destination.is_npu and (outcome := self._recall(built)):
            return outcome
        needed = self._memory(built)
        if needed > _ALWAYS_TRIED_BYTES and needed > (free := free_memory()):
            return Outcome(
                Status.ERROR,
                f"not run: checking it takes about {decimal(needed)} of memory, and "
                f"{decimal(free)} is free. --timing-only takes next to none",
            )
        return None

    def _memory(self, built: Built) -> int:
        if self.settings.timing_only:
            return 0
        buffer_bytes = sum(built.artifact.argument_bytes)
        return footprint(built.case.workload, buffer_bytes, self.settings.repeat_check).total

    @cached_property
    def _uses_cache(self) -> bool:
        """For designs and simulations, whose keys rest on the source as it is on disk."""
        if self.settings.timing_only or not self.settings.cache:
            return False
        if is_edited := was_edited():
            _log.warning("npubench was edited after Python loaded it, so the cache is not used.")
        return not is_edited

    def _trials_key(self, workload: Workload) -> list[str]:
        if not self._uses_cache:
            return []
        drawn = workload.operation, self.settings.seed, self.settings.repeat_check
        return [workload.mlir, repr(drawn), source_digest("run")]

    def _launch(self, batch: _Batch, announce: Announce) -> Iterator[Finished]:
        # Half of the free memory is left for the references and for other programs.
        jobs = max(1, min(self.jobs, free_memory() // 2 // max(1, batch.largest_bytes)))
        trials = {}
        for workload, reference in self._references(batch, jobs, announce).items():
            try:
                trials[workload] = reference.result()
            except Exception as fault:
                for artifact in batch.launches[workload].values():
                    yield from (v.finished(Outcome.of_fault(fault)) for v in batch.twins[artifact])
        announce("running and checking")
        # All simulation ends before any timing starts, since the two would share DRAM.
        for backend, is_npu in ((self.backends.simulator, False), (self.backends.hardware, True)):
            lineups = [
                Lineup(trials[workload], case_ids, self._trials_key(workload))
                for workload in trials
                if (case_ids := batch.case_ids(workload, is_npu))
            ]
            if backend and lineups:
                with closing(backend.execute(lineups, jobs)) as launched:
                    for artifact, outcome in launched:
                        yield from (variant.finished(outcome) for variant in batch.twins[artifact])

    def _trials(self, workload: Workload) -> list[Trial]:
        if self.settings.timing_only:
            return []
        return make_trials(workload, self.settings.seed, self.settings.repeat_check)

    def _references(
        self, batch: _Batch, jobs: int, announce: Announce
    ) -> dict[Workload, Future[list[Trial]]]:
        pool = ThreadPoolExecutor(jobs)
        try:
            futures = {
                workload: self._foreseen.get(workload) or pool.submit(self._trials, workload)
                for workload in batch.launches
            }
            if simulated := [each for each in futures if batch.case_ids(each, is_npu=False)]:
                announce(self.backends.simulator.preparation)
                self.backends.simulator.prepare(any(w.operation.uses_cores for w in simulated))
            announce("computing references with IREE")
            pool.shutdown()
            return futures
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C waits for no reference
