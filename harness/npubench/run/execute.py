"""Runs cases in batches, each in three phases: compile, compute the references, execute.

The phases never overlap, so no time that one of them records includes another's work.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field

from threadpoolctl import threadpool_limits

from npubench.backends.interface import Backend, Outcome, Variants
from npubench.cache import source_digest
from npubench.matrix.plan import Group
from npubench.run.repeats import repeat_bytes, repeat_trials
from npubench.run.resources import jobs_that_fit
from npubench.status import Status
from npubench.toolchains.building import Built, Toolchains, Variant, build_group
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
# Trials, host buffers and the check's temporaries, as a multiple of a workload's tensors.
_COPIES = 6

Finished = tuple[Variant, Outcome]


@dataclass
class _Batch:
    """Variants by workload and then by launch: those that share a binary are simulated once."""

    repeat_check: int
    jobs: int
    started: float = field(default_factory=time.monotonic)
    variants: dict[Workload, dict[Hashable, list[Variant]]] = field(default_factory=dict)
    artifacts: dict[Workload, dict[Artifact, list[Variant]]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    size: int = 0
    workload_bytes: int = 0
    binary_bytes: int = 0

    def add(self, variant: Variant, build: Built, is_measured: bool) -> None:
        workload, artifact = build.case.workload, build.artifact
        if workload not in self.variants:
            self.variants[workload] = {}
            self.workload_bytes += _footprint(workload) + repeat_bytes(workload, self.repeat_check)
        twins = self.variants[workload].setdefault(
            artifact if is_measured else artifact.launch_hash, []
        )
        if not twins:
            self.artifacts[workload][artifact] = twins
        twins.append(variant)
        self.size += 1
        self.binary_bytes += len(artifact.xclbin) + len(artifact.insts)

    def has_room_for(self, workload: Workload, is_measured: bool) -> bool:
        if not self.size:
            return True
        is_overdue = time.monotonic() - self.started > _MOST_SECONDS
        if is_overdue and not (is_measured and workload in self.variants):
            return False
        if workload in self.variants:
            return self.size < _MOST_CASES and self.binary_bytes < _BATCH_BYTES
        return (
            len(self.variants) < self.jobs
            and self.size < _BATCH_CASES
            and self.workload_bytes + self.binary_bytes < _BATCH_BYTES
        )


def _footprint(workload: Workload) -> int:
    return _COPIES * sum(workload.operation.tensor_bytes)


@dataclass(frozen=True)
class Runner:
    """`announce` is told what is going on, for a progress display."""

    toolchains: Toolchains
    backend: Backend
    seed: int
    repeat_check: int
    jobs: int
    remembers: bool
    announce: Callable[[str], None]

    def run(self, groups: Sequence[Group]) -> Generator[Finished, None, None]:
        """Yields every case once, as it finishes."""
        batch = _Batch(self.repeat_check, self.jobs)
        with threadpool_limits(1, "blas"):
            for group in groups:
                for variant in build_group(group, self.toolchains):
                    build = variant.build
                    self.announce(f"compiling {build.case.title}")
                    if not isinstance(build, Built):
                        yield variant, Outcome(build.status, build.detail)
                        continue
                    if outcome := self._without_launch(build):
                        yield variant, outcome
                        continue
                    is_measured = self.backend.measures(build.artifact)
                    if not batch.has_room_for(build.case.workload, is_measured):
                        yield from self._execute(batch)
                        batch = _Batch(self.repeat_check, self.jobs)
                    batch.add(variant, build, is_measured)
            if batch.size:
                yield from self._execute(batch)

    def _without_launch(self, build: Built) -> Outcome | None:
        reason = build.artifact.not_simulated
        if reason and self.backend.columns(build.case)["backend"] == "sim":
            return Outcome(Status.SKIPPED, f"not simulated: {reason}")
        key = self._trials_key(build.case.workload)
        return self.backend.recall(build.artifact, key) if key else None

    def _trials_key(self, workload: Workload) -> list[str]:
        if not (self.remembers and self.backend.checks):
            return []
        return [workload.mlir, str(self.seed), str(self.repeat_check), source_digest("run")]

    def _execute(self, batch: _Batch) -> Iterator[Finished]:
        jobs = jobs_that_fit(self.jobs, max(map(_footprint, batch.variants)))
        ready = []
        twins: dict[Artifact, list[Variant]] = {}
        for workload, reference in self._references(batch, jobs).items():
            artifacts = batch.artifacts[workload]
            try:
                case_ids = {a: same[0].build.case.case_id for a, same in artifacts.items()}
                ready.append(Variants(reference.result(), case_ids, self._trials_key(workload)))
                twins |= artifacts
            except Exception as fault:
                outcome = Outcome.of_fault(fault)
                yield from ((variant, outcome) for same in artifacts.values() for variant in same)
        self.announce("running and checking")
        with closing(self.backend.execute(ready, jobs)) as executions:
            for artifact, outcome in executions:
                yield from ((variant, outcome) for variant in twins[artifact])

    def _trials(self, workload: Workload) -> list[Trial]:
        if not self.backend.checks:
            return []
        repeats = repeat_trials(workload, self.seed, self.repeat_check)
        return make_trials(workload, self.seed) + repeats

    def _references(self, batch: _Batch, jobs: int) -> dict[Workload, Future[list[Trial]]]:
        pool = ThreadPoolExecutor(jobs)
        try:
            futures = {w: pool.submit(self._trials, w) for w in batch.variants}
            self.announce(self.backend.preparation)
            self.backend.prepare()
            self.announce("computing references with IREE")
            pool.shutdown()
            return futures
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C waits for no reference
