"""Cases as tests: their names, and running them one at a time in a single run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from npubench.errors import InputError, UnavailableError
from npubench.matrix.case import Case
from npubench.matrix.keys import as_text, cells
from npubench.matrix.plan import Group, plan
from npubench.matrix.reading import MatrixSource
from npubench.run.execute import Executor
from npubench.run.record import Recorder
from npubench.store.row import to_frame, to_table


@dataclass(frozen=True)
class Bench:
    _recorder: Recorder
    _executor: Executor

    def run(self, group: Group) -> "pd.Series[Any]":
        """`group` has one case. If it leaves the NPU dead, its row says so."""
        self._executor.require(group.cases)
        rows = self._recorder.rows([group])
        row = next(rows)
        try:
            next(rows, None)
        except UnavailableError as error:
            row = replace(row, detail=f"{row.detail}\n{error}")
        return to_frame(to_table([row.cells()])).iloc[0]

    def run_keys(self, keys: Mapping[str, object]) -> "pd.Series[Any]":
        groups = plan({"workload": [keys]}, {}, default_device=self._executor.default_device)
        if (count := sum(len(group.cases) for group in groups)) > 1:
            raise InputError(f"npu_run takes one case, not {count}: sweep with npu_matrix")
        return self.run(groups[0])


def named_cases(
    matrix: MatrixSource, overrides: Mapping[str, object], folder: Path, executor: Executor
) -> dict[str, Group]:
    """A group of one for each case. A file's name is relative to `folder`."""
    if not isinstance(matrix, Mapping) and (folder / matrix).is_file():
        matrix = folder / matrix
    groups = plan(matrix, overrides, default_device=executor.default_device)
    has_devices = len({group.cases[0].keys["device"] for group in groups}) > 1
    named = {}
    for group in groups:
        for case in group.cases:
            name = _name(case, group.swept | {"device"} if has_devices else group.swept)
            named[f"{name}-{case.case_id}" if name in named else name] = replace(
                group, cases=[case]
            )
    return named


def _name(case: Case, varied: frozenset[str]) -> str:
    """Such as `pack-256x512-i32-inner_tiles-32x16-subsumption:true`, in what `-k` can match."""
    words = case.title.replace(", ", " ").replace(": ", " ").split()
    words += [f"{key}:{as_text(cell)}" for key, cell in cells(case.keys).items() if key in varied]
    return "-".join(words)
