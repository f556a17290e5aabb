"""Spreads a run over a cluster. Workers get whole cases, and so need none of the user's files."""

import logging
import platform
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from npubench.compiler.options import Options
from npubench.errors import UnavailableError
from npubench.matrix.case import Case
from npubench.matrix.plan import Group
from npubench.run.cluster import Cluster, Task
from npubench.run.places import Announce, Here, Result
from npubench.run.settings import Settings
from npubench.run.terms import code_contents
from npubench.toolchains.building import Built, Toolchains

# Each task computes its workload's references again, so it should not be much smaller.
_SIMULATIONS_A_TASK = 16

_log = logging.getLogger(__name__)


class Remote:
    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        self._settings, self._selection, self._cluster = settings, settings.selection, cluster
        self.toolchains = Toolchains()

    def default_device(self) -> str:
        return Options().device if self._selection.shuns_npu else self._first_npu()

    def measures(self, device: str) -> bool:
        if self._selection.needs_npu or self._selection.shuns_npu:
            return self._selection.needs_npu
        return device in self._cluster.devices

    def require(self, cases: Sequence[Case]) -> None:
        self.toolchains.require(cases)
        devices = {str(case.keys["device"]) for case in cases}
        self._cluster.await_workers({d if self.measures(d) else None for d in devices})
        if not self._selection.shuns_npu:
            for device in sorted(d for d in devices if not self.measures(d)):
                _log.warning("Simulating %s, as no worker has one. Latencies are modelled.", device)

    def results(self, groups: Sequence[Group], announce: Announce) -> Generator[Result, None, None]:
        announce("running on the cluster")
        tasks = [task for group in groups for task in self._tasks(group)]
        with closing(self._cluster.run(tasks)) as answers:
            for results in answers:
                yield from results

    def _first_npu(self) -> str:
        return next(iter(self._cluster.devices), Options().device)

    def _tasks(self, group: Group) -> Iterator[Task[list[Result]]]:
        title, device = group.cases[0].title, str(group.cases[0].keys["device"])
        contents = code_contents(group.cases, self.toolchains)
        # A worker runs as many tasks at once as it has threads.
        settings = replace(self._settings, overrides={}, jobs=self._settings.jobs or 1)
        profile = self._selection.simulator.profile_for(device)
        if self.measures(device):
            settings = replace(settings, profile=profile if settings.profile else None)
            yield Task(title, partial(_work, group, settings, contents), device)
            return
        # Were each worker to choose its own profile, a latency would depend on who took the task.
        settings = replace(settings, backend="sim", profile=profile)
        for start in range(0, len(group.cases), _SIMULATIONS_A_TASK):
            part = replace(group, cases=group.cases[start : start + _SIMULATIONS_A_TASK])
            yield Task(title, partial(_work, part, settings, contents), None)


def _work(group: Group, settings: Settings, contents: Mapping[str, str]) -> list[Result]:
    """Runs on a worker."""
    here = Here(settings, settings.selection)
    try:
        for name, content in code_contents(group.cases, here.toolchains).items():
            if content != contents.get(name):
                raise UnavailableError(f"{name} differs from the client's: install the same")
        settings.selection.backend.require(group.cases)
        device = group.cases[0].keys["device"]
        if settings.selection.needs_npu and (present := here.default_device()) != device:
            raise UnavailableError(f"it is tagged {device}, but its NPU is an {present}")
        return [_for_the_client(result) for result in here.results([group], lambda activity: None)]
    except UnavailableError as error:
        raise UnavailableError(f"the worker on {platform.node()}: {error}") from None


def _for_the_client(result: Result) -> Result:
    """No row or evidence needs the programs between the passes, which are large."""
    if not isinstance(build := result.variant.build, Built):
        return result
    build = replace(build, artifact=replace(build.artifact, stages=()))
    return replace(result, variant=replace(result.variant, build=build))
