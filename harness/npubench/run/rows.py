"""From what became of a case to its result row."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from math import prod

import numpy as np

from npubench.backends.interface import Outcome
from npubench.matrix.case import Case
from npubench.matrix.keys import as_text, cells
from npubench.matrix.reading import NO_MATRIX
from npubench.status import Status
from npubench.store.row import REWRITE_COLUMNS, Row
from npubench.toolchains.building import Built, Variant
from npubench.toolchains.interface import Artifact
from npubench.workloads.operations import Computation

REPRODUCE = "Reproduce with: "


@dataclass(frozen=True)
class RowMaker:
    """`shared` holds the columns that are the same for a whole run."""

    shared: Row
    flags: Sequence[str] = ()  # further ones that reproducing a case needs

    def __call__(self, variant: Variant, outcome: Outcome, columns: Row) -> Row:
        """`columns` are the back end's for this case, unless the outcome names another."""
        build, case = variant.build, variant.build.case
        backend = outcome.figures.get("backend", columns["backend"])
        if backend != columns["backend"]:
            columns = {}
        command = self._command(case, str(backend))
        row = {
            **self.shared,
            "timestamp": datetime.now(UTC),
            "case_id": case.case_id,
            "compiler": case.label,
            "workload": case.title,
            **cells(build.keys),
            "is_default": variant.is_default,
            "status": outcome.status,
            "detail": outcome.detail,
            "cached": False,
            "checks": 0,
            "failures": 0,
            **columns,
            **outcome.figures,
            "command": command,
        }
        if isinstance(build, Built):
            row |= _compile_columns(build)
        if outcome.status == Status.OK:
            row |= _timing_columns(case.workload.operation, outcome.samples_us)
        if outcome.status == Status.MISMATCH:
            row["detail"] = f"{outcome.detail}\n{REPRODUCE}{command}"
        return row

    def _command(self, case: Case, backend: str) -> str:
        """It spells the case out, so it needs no matrix file, which may change or never exist."""
        words = ["npubench", "run", NO_MATRIX]
        for name, cell in cells(case.asked).items():
            words += ["--set", f"{name}={as_text(cell)}"]
        if case.compiler:
            words += ["--compiler", f"{case.compiler.label}={case.compiler.root}"]
        words += ["--seed", str(self.shared["seed"]), "--backend", backend]
        return shlex.join([*words, *self.flags])


def geometry(artifact: Artifact) -> Row:
    """The shape that the binary computes, spelled as in a matrix."""
    return {"padded_shape": "x".join(map(str, artifact.padded_shape))}


def _compile_columns(build: Built) -> Row:
    artifact = build.artifact
    return {
        **geometry(artifact),
        **asdict(build.counts),
        **{
            column: artifact.rewrites.get(key, 0)
            for key, column in REWRITE_COLUMNS.items()
            if key in artifact.keys and artifact.rewrites is not None
        },
        "binary_hash": artifact.binary_hash,
        "compile_s": artifact.compile_s,
    }


def _timing_columns(operation: Computation, samples_us: tuple[float, ...]) -> Row:
    lower, median, upper = np.percentile(samples_us, (25, 50, 75)).tolist()
    nanoseconds = median * 1000
    return {
        "latency_us": median,
        "samples_us": list(samples_us),
        "spread_us": upper - lower,
        "gops": 2 * prod(operation.shape) / nanoseconds if operation.op == "matmul" else None,
        "gb_per_s": sum(operation.tensor_bytes) / nanoseconds,
    }
