"""One workload, compiled one way."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from npubench.cases.keys import Keys, cells, default_keys
from npubench.cases.operations import describe, keys_of
from npubench.workloads.workload import Workload


@dataclass(frozen=True, eq=False)
class Case:
    """`asked` has the keys that the user gave and that mean something to the workload.

    It always has `op`. With `mlir`, it also has every key that the file settles.
    """

    workload: Workload
    asked: Keys

    @cached_property
    def case_id(self) -> str:
        """Free of defaults and of paths, so that it outlasts releases and moves between hosts."""
        spelled = cells(self.asked)
        spelled.pop("mlir", None)
        digest = hashlib.sha256(json.dumps(spelled, sort_keys=True).encode()).hexdigest()
        return f"{spelled['op']}-{spelled['shape']}-{digest[:12]}"

    @cached_property
    def keys(self) -> Keys:
        """The keys asked for, and the defaults that are known without compiling."""
        operation = self.workload.operation
        return {**default_keys(operation.op), **keys_of(operation), **self.asked}

    @cached_property
    def title(self) -> str:
        """What the variants of a workload have in common."""
        label = self.asked.get("name") or Path(str(self.asked.get("mlir", ""))).name
        description = describe(self.workload.operation)
        return f"{label}: {description}" if label else description

    def without(self, names: frozenset[str]) -> "Case":
        return replace(self, asked={k: v for k, v in self.asked.items() if k not in names})
