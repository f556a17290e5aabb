"""One workload, compiled one way."""

import hashlib
import json
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from npubench.matrix.binaries import Binaries
from npubench.matrix.compilers import Compiler
from npubench.matrix.keys import FILE_KEYS, Keys, cells, default_keys
from npubench.npu.device import DEFAULT_DEVICE
from npubench.workloads.workload import Workload


@dataclass(frozen=True)
class ModelPart:
    """A workload's place in a model: it is one of `total`, some of which may not run."""

    model: str
    number: int  # from 1
    total: int


@dataclass(frozen=True, eq=False)
class Case:
    """`asked` has the keys that the user gave and that mean something to the workload.

    With `mlir` or `xclbin`, it also has every key that the file settles.
    Only a dispatch and an unchecked binary have no `op` and `shape` in it.
    """

    workload: Workload
    asked: Keys
    binaries: Binaries | None = None
    folder: Path = Path()  # of the matrix
    compiler: Compiler | None = None  # the build of iree-amd-aie; no part of the id
    default_device: str = DEFAULT_DEVICE  # no part of the id either
    count: int = 1  # the key, times how often its file holds the workload
    left_out: tuple[str, ...] = ()  # of its file
    part: ModelPart | None = None

    @cached_property
    def case_id(self) -> str:
        """Free of defaults and of absolute paths, so that it outlasts releases and hosts."""
        spelled = {**cells(self.asked), **self._binary_names, **self.workload.operation.identity}
        for name in (*FILE_KEYS, "count"):
            spelled.pop(name, None)
        if str(spelled.get("padding_value")) == "0.0":  # files had their ids before this key came
            del spelled["padding_value"]
        digest = hashlib.sha256(json.dumps(spelled, sort_keys=True).encode()).hexdigest()
        return f"{spelled['op']}-{spelled['shape']}-{digest[:12]}"

    @property
    def id_and_build(self) -> str:
        """The builds of iree-amd-aie share each id."""
        return f"{self.case_id}  {self.label}" if self.compiler else self.case_id

    @property
    def label(self) -> str:
        """The column `compiler`. With `case_id`, it tells apart the rows of a run."""
        return self.compiler.label if self.compiler else str(self.keys["toolchain"])

    @cached_property
    def keys(self) -> Keys:
        """The keys asked for, and the defaults that are known without compiling."""
        operation = self.workload.operation
        defaults = default_keys(operation.op, self.asked.get("toolchain", "builtin"))
        return {**defaults, "device": self.default_device, **operation.keys, **self.asked}

    @cached_property
    def title(self) -> str:
        """What the variants of a workload have in common."""
        file = self._binary_names.get("xclbin") or Path(str(self.asked.get("mlir", ""))).name
        label = self.asked.get("name") or file
        description = self.workload.operation.title
        return f"{label}: {description}" if label else description

    @property
    def _binary_names(self) -> dict[str, str]:
        """A binary is known by its place, so that it keeps its history when it is built again."""
        return {
            key: Path(os.path.relpath(str(self.asked[key]), self.folder)).as_posix()
            for key in ("xclbin", "insts", "pipeline")
            if key in self.asked
        }

    def without(self, names: frozenset[str]) -> "Case":
        return replace(self, asked={k: v for k, v in self.asked.items() if k not in names})
