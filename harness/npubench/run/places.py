"""Where a run's cases are compiled and launched. This file has the usual place: this machine."""

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

from npubench.backends.choice import Selection
from npubench.backends.interface import Figures, Outcome
from npubench.matrix.case import Case
from npubench.matrix.plan import Group
from npubench.run.execute import Runner
from npubench.run.settings import Settings
from npubench.store.provenance import provenance
from npubench.store.row import Row
from npubench.toolchains.building import Toolchains, Variant

Announce = Callable[[str], None]


@dataclass(frozen=True)
class Result:
    variant: Variant
    outcome: Outcome
    columns: Figures  # the back end's
    provenance: Row  # of the machine that did the work


class Place(Protocol):
    toolchains: Toolchains

    def default_device(self) -> str: ...

    def measures(self, device: str) -> bool:
        """Whether the cases of this device are meant for an NPU."""

    def require(self, cases: Sequence[Case]) -> None:
        """Raises UnavailableError, before any work, if something that they need is missing."""

    def results(self, groups: Sequence[Group], announce: Announce) -> Generator[Result, None, None]:
        """Yields every case once, as it finishes."""


class Here:
    def __init__(self, settings: Settings, selection: Selection) -> None:
        self._settings, self._selection = settings, selection
        self._provenance = provenance()
        self.toolchains = Toolchains()

    def default_device(self) -> str:
        return self._selection.default_device()

    def measures(self, device: str) -> bool:
        selection = self._selection
        if selection.needs_npu or selection.shuns_npu:
            return selection.needs_npu
        return not selection.why_no_npu and device == selection.default_device()

    def require(self, cases: Sequence[Case]) -> None:
        self.toolchains.require(cases)
        self._selection.backend.require(cases)

    def results(self, groups: Sequence[Group], announce: Announce) -> Generator[Result, None, None]:
        settings, backend = self._settings, self._selection.backend
        jobs = settings.jobs or os.cpu_count() or 1
        runner = Runner(
            self.toolchains,
            backend,
            settings.seed,
            settings.repeat_check,
            jobs,
            settings.cache,
            announce,
        )
        with closing(runner.run(groups)) as finished:
            for variant, outcome in finished:
                columns = backend.columns(variant.build.case)
                yield Result(variant, outcome, columns, self._provenance)
