"""Runs cases in batches, each in three phases: compile, compute the references, execute.

The phases never overlap, so no time that one of them records includes another's work.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field

from threadpoolctl import threadpool_limits

from npubench.backends.interface import Backend, Outcome, Variants
from npubench.cases.operations import tensor_bytes
from npubench.status import Status
from npubench.sweep.building import Built, Variant, build_group
from npubench.sweep.plan import Group
from npubench.sweep.repeats import repeat_bytes, repeat_trials
from npubench.toolchains.interface import Artifact
from npubench.toolchains.selection import Toolchains
from npubench.workloads.trials import Trial, make_trials
from npubench.workloads.workload import Workload

# A batch ends before the next workload once it has this many cases, so that rows keep arriving.
_BATCH_CASES = 256
# It ends within a workload only at this many, since the references must then be computed again.
_MOST_CASES = 4096
# The same two bounds in bytes: on the tensors and binaries together, and on the binaries alone.
_BATCH_BYTES = 2**30
# Threads are held back where together they would need more than this.
_WORKING_BYTES = 4 * 2**30
# Trials, host buffers and the check's temporaries, as a multiple of a workload's tensors.
_COPIES = 6

Finished = tuple[Variant, Outcome]


@dataclass
class _Batch:
    """Variants by workload and then by launch: those that share a binary are simulated once."""

    repeat_check: int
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
            artifact if is_measured else artifact.identity, []
        )
        if not twins:
            self.artifacts[workload][artifact] = twins
        twins.append(variant)
        self.size += 1
        self.binary_bytes += len(artifact.xclbin) + len(artifact.insts)

    def has_room_for(self, workload: Workload) -> bool:
        if workload in self.variants:
            return self.size < _MOST_CASES and self.binary_bytes < _BATCH_BYTES
        return self.size < _BATCH_CASES and self.workload_bytes + self.binary_bytes < _BATCH_BYTES


def _footprint(workload: Workload) -> int:
    return _COPIES * sum(tensor_bytes(workload.operation))


@dataclass(frozen=True)
class Runner:
    """`announce` is told what is going on, for a progress display."""

    toolchains: Toolchains
    backend: Backend
    seed: int
    repeat_check: int
    jobs: int
    announce: Callable[[str], None]

    def run(self, groups: Sequence[Group]) -> Generator[Finished, None, None]:
        """Yields every case once, as it finishes."""
        batch = _Batch(self.repeat_check)
        with threadpool_limits(1, "blas"):
            for group in groups:
                for variant in build_group(group, self.toolchains):
                    build = variant.build
                    self.announce(f"compiling {build.case.title}")
                    if not isinstance(build, Built):
                        yield variant, build.outcome
                        continue
                    reason = build.artifact.not_simulated
                    if reason and self.backend.columns(build.case)["backend"] == "sim":
                        yield variant, Outcome(Status.SKIPPED, f"not simulated: {reason}")
                        continue
                    if not batch.has_room_for(build.case.workload):
                        yield from self._execute(batch)
                        batch = _Batch(self.repeat_check)
                    batch.add(variant, build, self.backend.measures(build.artifact))
            if batch.size:
                yield from self._execute(batch)

    def _execute(self, batch: _Batch) -> Iterator[Finished]:
        jobs = max(1, min(self.jobs, _WORKING_BYTES // max(map(_footprint, batch.variants))))
        ready = []
        twins: dict[Artifact, list[Variant]] = {}
        for workload, reference in self._references(batch, jobs).items():
            artifacts = batch.artifacts[workload]
            try:
                case_ids = {a: same[0].build.case.case_id for a, same in artifacts.items()}
                ready.append(Variants(reference.result(), case_ids))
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
            pool.shutdown(cancel_futures=True)
